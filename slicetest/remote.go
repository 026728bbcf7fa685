package slicetest

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/kubernetes"

	"github.com/slicekeeper/slicekeeper/internal/pool/feature"
	"github.com/slicekeeper/slicekeeper/internal/testcluster/release"
	"github.com/slicekeeper/slicekeeper/internal/testcluster/scheduler"
)

// remote reads from a real cluster what its scheduler knows.
type remote struct {
	client  kubernetes.Interface
	options AttachOptions
	version string
	// declared has the gates of the options, and otherwise the version's defaults.
	declared release.Release
}

func newRemote(client kubernetes.Interface, options AttachOptions) (*remote, error) {
	info, err := client.Discovery().ServerVersion()
	if err != nil {
		return nil, fmt.Errorf("ask the cluster for its version: %w", err)
	}
	// Some providers add a plus.
	minor, err := strconv.Atoi(strings.TrimSuffix(cmp.Or(info.EmulationMinor, info.Minor), "+"))
	if err != nil {
		return nil, fmt.Errorf("read the cluster's version: %w", err)
	}
	// A test must not break on the day that its cluster gets a newer version.
	r := &remote{client: client, options: options, version: fmt.Sprint("1.", min(minor, release.Newest))}
	r.declared, err = release.New(r.version, options.FeatureGates)
	return r, err
}

func (r *remote) slices(ctx context.Context) ([]resourceapi.ResourceSlice, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var options metav1.ListOptions
	if r.options.DriverName != "" {
		options.FieldSelector = fields.OneTermEqualSelector(resourceapi.ResourceSliceSelectorDriver, r.options.DriverName).String()
	}
	list, err := r.client.ResourceV1().ResourceSlices().List(ctx, options)
	if err != nil {
		return nil, fmt.Errorf("list ResourceSlices: %w", err)
	}
	slices.SortFunc(list.Items, func(a, b resourceapi.ResourceSlice) int { return cmp.Compare(a.Name, b.Name) })
	return list.Items, nil
}

func (r *remote) snapshot(ctx context.Context, nodeName string) (s scheduler.Scheduler, err error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	s.Node, err = r.client.CoreV1().Nodes().Get(ctx, nodeName, metav1.GetOptions{})
	if err != nil {
		return s, fmt.Errorf("get the Node: %w", err)
	}
	claims, err := r.client.ResourceV1().ResourceClaims(metav1.NamespaceAll).List(ctx, metav1.ListOptions{})
	if err != nil {
		return s, fmt.Errorf("list ResourceClaims: %w", err)
	}
	s.InUse = allocated(claims.Items)

	rules, err := listTaintRules(ctx, r.client)
	if err != nil {
		return s, fmt.Errorf("list DeviceTaintRules: %w", err)
	}
	stored, err := r.slices(ctx)
	if err != nil {
		return s, err
	}
	for i := range stored {
		applyTaintRules(rules, &stored[i].Spec)
		s.Slices = append(s.Slices, &stored[i])
	}
	s.Release, err = r.releaseFor(stored)
	return s, err
}

// releaseFor turns on the gates whose fields are stored, as a server does not tell its gates.
func (r *remote) releaseFor(stored []resourceapi.ResourceSlice) (release.Release, error) {
	var used feature.Set
	for i := range stored {
		used |= feature.OfSlice(&stored[i].Spec)
	}
	gates := map[string]bool{}
	for _, name := range used.All() {
		if r.declared.Knows(name) {
			gates[name] = true
		}
	}
	maps.Copy(gates, r.options.FeatureGates)
	return release.New(r.version, gates)
}
