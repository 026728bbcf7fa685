package claims

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/utils/ptr"

	"github.com/slicekeeper/slicekeeper/resourceslice"
)

// adopt takes snapshots from what an earlier instance has published. A kubelet
// that has waited for the plugin may call before the driver's first scan, and
// that scan will then miss the devices.
func (p *Publisher) adopt(ctx context.Context) error {
	unknown := p.unknownPools()
	if len(unknown) == 0 {
		return nil
	}
	selector := fields.Set{resourceapi.ResourceSliceSelectorDriver: p.driver, resourceapi.ResourceSliceSelectorNodeName: p.node}
	list, err := p.client.ResourceSlices().List(ctx, metav1.ListOptions{FieldSelector: selector.String()})
	if err != nil {
		return fmt.Errorf("look up the published devices, to keep those in use: %w", err)
	}
	published := p.asSubmissions(list.Items)
	p.begin()
	defer p.end()
	for _, name := range unknown {
		if s, found := published[name]; found {
			p.file.Apply(func(l ledger) (ledger, bool) { return l.complete(name, s) })
		} else {
			p.elsewhere.Insert(name)
		}
	}
	return nil
}

// unknownPools returns the pools with a held device that only their slices can describe.
func (p *Publisher) unknownPools() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	var unknown []string
	l := p.ledgerLocked()
	for name, devices := range l.held() {
		if _, submitted := p.pools[name]; !submitted && !p.elsewhere.Has(name) && len(l.Snapshots[name]) < len(devices) {
			unknown = append(unknown, name)
		}
	}
	return unknown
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
