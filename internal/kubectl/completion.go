package kubectl

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/slicekeeper/slicekeeper/internal/kubectl/source"
	"github.com/slicekeeper/slicekeeper/internal/printable"
)

// completionTimeout keeps a cluster that does not answer from hanging the shell.
const completionTimeout = 5 * time.Second

// namer offers the names of some kind of thing.
type namer func(ctx context.Context, from source.Source, driver string, offer func(string)) error

func completeFlag(cmd *cobra.Command, flag string, complete cobra.CompletionFunc) {
	utilruntime.Must(cmd.RegisterFlagCompletionFunc(flag, complete))
}

func (g *globalFlags) complete(names namer) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, prefix string) ([]string, cobra.ShellCompDirective) {
		ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
		defer cancel()
		dump, _ := cmd.Flags().GetString("slices") // Not every command has it.
		if dump == "-" {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		from, err := g.open(cmd, dump)
		if err != nil {
			return nil, cobra.ShellCompDirectiveError
		}
		found := sets.New[string]()
		// What was read before an error is still of use.
		_ = names(ctx, from, g.driver, func(name string) {
			if strings.HasPrefix(name, prefix) {
				found.Insert(printable.Line(name))
			}
		})
		return sets.List(found), cobra.ShellCompDirectiveNoFileComp
	}
}

func nodeNames(ctx context.Context, from source.Source, _ string, offer func(string)) error {
	return from.Nodes(ctx, func(node *corev1.Node) { offer(node.Name) })
}

func driverNames(ctx context.Context, from source.Source, _ string, offer func(string)) error {
	return from.Slices(ctx, "", func(slice *resourceapi.ResourceSlice) { offer(slice.Spec.Driver) })
}

func poolNames(ctx context.Context, from source.Source, driver string, offer func(string)) error {
	return from.Slices(ctx, driver, func(slice *resourceapi.ResourceSlice) { offer(slice.Spec.Pool.Name) })
}

func deviceNames(ctx context.Context, from source.Source, driver string, offer func(string)) error {
	return from.Slices(ctx, driver, func(slice *resourceapi.ResourceSlice) {
		for _, device := range slice.Spec.Devices {
			offer(ptr.Deref(cmp.Or(device.NodeName, slice.Spec.NodeName), slice.Spec.Pool.Name) + "/" + device.Name)
		}
	})
}

func cordonNames(ctx context.Context, from source.Source, driver string, offer func(string)) error {
	rules, err := from.TaintRules(ctx)
	for _, rule := range rules {
		if cordon, ok := rule.Cordon(); ok && (driver == "" || cordon.Driver == driver) {
			offer(cmp.Or(cordon.Node, cordon.Pool) + "/" + cordon.Device)
		}
	}
	return err
}
