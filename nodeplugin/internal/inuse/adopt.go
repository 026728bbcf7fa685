package inuse

import (
	"cmp"
	"context"
	"slices"

	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"

	"github.com/slicekeeper/slicekeeper/resourceslice"
)

// adopt takes snapshots from what an earlier instance has published. A kubelet
// that has waited for the plugin may call before the driver's first scan, and
// that scan will then miss the devices.
func (p *Publisher) adopt(ctx context.Context) {
	p.mu.Lock()
	submitted := len(p.pools) > 0
	p.mu.Unlock()
	if submitted {
		return
	}
	selector := fields.Set{resourceapi.ResourceSliceSelectorDriver: p.driver, resourceapi.ResourceSliceSelectorNodeName: p.node}
	list, err := p.client.ResourceSlices().List(ctx, metav1.ListOptions{FieldSelector: selector.String()})
	if err != nil {
		// Without the library, the pod would start all the same.
		klog.FromContext(ctx).Error(err, "A device that is prepared before the first submission may not stay published")
		return
	}
	p.begin()
	defer p.end()
	for name, published := range p.asSubmissions(list.Items) {
		p.file.Apply(func(l ledger) (ledger, bool) { return l.complete(name, published) })
	}
}

func (p *Publisher) asSubmissions(items []resourceapi.ResourceSlice) map[string]Submission {
	// The newest generation comes last, so that its devices count.
	slices.SortFunc(items, func(a, b resourceapi.ResourceSlice) int {
		return cmp.Or(cmp.Compare(a.Spec.Pool.Generation, b.Spec.Pool.Generation), cmp.Compare(a.Name, b.Name))
	})
	pools := map[string]Submission{}
	for _, item := range items {
		spec := item.Spec
		if spec.Driver != p.driver || ptr.Deref(spec.NodeName, "") != p.node {
			continue
		}
		for i := range spec.Devices {
			spec.Devices[i].Taints = nil // They need not be the driver's, and nothing would lift them.
		}
		s := pools[spec.Pool.Name]
		s.Pool.Slices = append(s.Pool.Slices, resourceslice.Slice{Devices: spec.Devices, SharedCounters: spec.SharedCounters})
		pools[spec.Pool.Name] = s
	}
	return pools
}
