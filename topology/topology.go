// Package topology groups nodes by a label, for central drivers that publish one
// pool for each rack or fabric.
package topology

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/selection"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/tools/cache"

	"github.com/slicekeeper/slicekeeper/internal/kube/listwatch"
)

// Options configures a [Watcher]. All but Selector are required.
type Options struct {
	// MetadataClient needs to list and watch nodes. Only their metadata is transferred.
	MetadataClient metadata.Interface

	// Label is the key of the node label whose values name the groups.
	Label string

	// Selector is a label selector, such as "accelerator=gpu", that limits the
	// nodes further. The default is all nodes that have Label.
	Selector string

	// OnChange receives all groups, sorted by value: first when the nodes have
	// been listed completely, even if there are none, and then whenever a node
	// joins or leaves a group. Calls come one at a time, and changes during one
	// are merged into the next. The groups are the receiver's to keep.
	OnChange func(ctx context.Context, groups []Group)
}

// Watcher follows the groups of nodes.
type Watcher struct {
	options Options
	// extra is Options.Selector, and selector also asks for the label.
	extra    labels.Requirements
	selector labels.Selector
}

// New checks the options. It does no I/O.
func New(options Options) (*Watcher, error) {
	if options.MetadataClient == nil || options.OnChange == nil {
		return nil, errors.New("invalid options: Options.MetadataClient and Options.OnChange are required")
	}
	labelled, err := labels.NewRequirement(options.Label, selection.Exists, nil)
	if err != nil {
		return nil, fmt.Errorf("invalid options: Options.Label: %w", err)
	}
	extra, err := labels.ParseToRequirements(options.Selector)
	if err != nil {
		return nil, fmt.Errorf("invalid options: Options.Selector: %w", err)
	}
	return &Watcher{options: options, extra: extra, selector: labels.NewSelector().Add(*labelled).Add(extra...)}, nil
}

// Start runs until ctx ends, and then returns nil. It fails at once if it may
// not list nodes.
func (w *Watcher) Start(ctx context.Context) error {
	running, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)

	var reported map[string]string
	listwatch.Run(running, w.source(), listwatch.Handlers{
		Transform: keepLabels,
		Relevant:  func(before, after any) bool { return !maps.Equal(labelsOf(before), labelsOf(after)) },
		Changed: func(store cache.Store) {
			if members := w.members(store); reported == nil || !maps.Equal(members, reported) {
				reported = members
				w.options.OnChange(running, w.groups(members))
			}
		},
		Failed: func(err error, filled bool) {
			if !filled && apierrors.IsForbidden(err) && listwatch.IsFirmDenial(err) {
				cancel(fmt.Errorf("list nodes: %w", err))
			} else {
				utilruntime.HandleErrorWithContext(running, err, "Watching nodes failed")
			}
		},
	})
	if ctx.Err() != nil {
		return nil
	}
	return context.Cause(running)
}

func (w *Watcher) source() listwatch.Source {
	nodes := w.options.MetadataClient.Resource(corev1.SchemeGroupVersion.WithResource("nodes"))
	return listwatch.Source{
		Type: &metav1.PartialObjectMetadata{},
		List: func(ctx context.Context, fieldSelector string) (runtime.Object, error) {
			// With a resource version, a lagging server could leave out a group,
			// whose pool would then be deleted.
			return nodes.List(ctx, metav1.ListOptions{LabelSelector: w.selector.String(), FieldSelector: fieldSelector})
		},
		Watch: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			options.LabelSelector = w.selector.String()
			return nodes.Watch(ctx, options)
		},
	}
}

// members maps each node to its group. It applies the selector again because
// fake clients do not.
func (w *Watcher) members(store cache.Store) map[string]string {
	members := map[string]string{}
	for _, object := range store.List() {
		if node, ok := object.(metav1.Object); ok && w.selector.Matches(labels.Set(node.GetLabels())) {
			members[node.GetName()] = node.GetLabels()[w.options.Label]
		}
	}
	return members
}

func (w *Watcher) groups(members map[string]string) []Group {
	byValue := map[string][]string{}
	for _, node := range slices.Sorted(maps.Keys(members)) {
		byValue[members[node]] = append(byValue[members[node]], node)
	}
	groups := make([]Group, 0, len(byValue))
	for _, value := range slices.Sorted(maps.Keys(byValue)) {
		groups = append(groups, Group{Value: value, Nodes: byValue[value], NodeSelector: nodeSelector(w.options.Label, value, w.extra)})
	}
	return groups
}

// keepLabels drops annotations and managed fields, which are most of a node's metadata.
func keepLabels(object any) (any, error) {
	if node, ok := object.(*metav1.PartialObjectMetadata); ok {
		node.ObjectMeta = metav1.ObjectMeta{Name: node.Name, UID: node.UID, ResourceVersion: node.ResourceVersion, Labels: node.Labels}
	}
	return object, nil
}

func labelsOf(object any) map[string]string {
	if node, ok := object.(metav1.Object); ok {
		return node.GetLabels()
	}
	return nil
}
