package maintenance

import (
	"slices"
	"time"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/dynamic-resource-allocation/resourceclaim"

	"github.com/slicekeeper/slicekeeper/internal/kubectl/census"
	"github.com/slicekeeper/slicekeeper/internal/kubectl/taintrule"
)

// Occupant is a claim on a device that is to go out of service.
type Occupant struct {
	census.Holder
	// Device is its pool and its name.
	Device string
}

// Occupants returns the claims on the devices of some targets, each claim and device once.
func Occupants(targets []*Target, usage census.Usage) []Occupant {
	var found []Occupant
	for _, t := range targets {
		for _, device := range t.Devices {
			for _, holder := range usage[t.Pool.ID][device] {
				o := Occupant{Holder: holder, Device: t.Pool.ID.Name + "/" + device}
				if !slices.ContainsFunc(found, func(other Occupant) bool { return other.Claim == o.Claim && other.Device == o.Device }) {
					found = append(found, o)
				}
			}
		}
	}
	return found
}

// Evicted reports whether a drain evicts the claim's pods, and after how long. It follows the eviction
// controller, which unlike the scheduler heeds only a toleration that states the effect NoExecute.
func (o Occupant) Evicted() (after time.Duration, evicted bool) {
	taint := resourceapi.DeviceTaint{Key: taintrule.CordonKey, Effect: resourceapi.DeviceTaintEffectNoExecute}
	var periods []int64
	for _, toleration := range o.Tolerations {
		if toleration.Effect != taint.Effect || !resourceclaim.ToleratesTaint(toleration, taint) {
			continue
		}
		if toleration.TolerationSeconds == nil {
			return 0, false
		}
		periods = append(periods, *toleration.TolerationSeconds)
	}
	if len(periods) > 0 {
		after = time.Duration(max(slices.Min(periods), 0)) * time.Second
	}
	return after, len(o.Pods) > 0
}

// Awaited reports whether a drain waits for the claim to go. One with admin access takes
// the device from nobody, so it may stay, but a pod that is on its way out still has the hardware open.
func (o Occupant) Awaited() bool {
	_, evicted := o.Evicted()
	return evicted || !o.AdminAccess
}

// Strangers returns the allocated devices of the target's pool that are not published.
// Nothing says whether they overlap it.
func (t *Target) Strangers() []string {
	var names []string
	for _, d := range t.Pool.Unpublished {
		if !slices.Contains(t.Devices, d.Name) {
			names = append(names, d.Name)
		}
	}
	return names
}
