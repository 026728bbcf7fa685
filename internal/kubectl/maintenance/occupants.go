package maintenance

import (
	"slices"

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

// Tolerates reports whether a drain leaves the claim's pods alone, for good or for a time.
func (o Occupant) Tolerates() bool {
	taint := resourceapi.DeviceTaint{Key: taintrule.CordonKey, Effect: resourceapi.DeviceTaintEffectNoExecute}
	return slices.ContainsFunc(o.Tolerations, func(toleration resourceapi.DeviceToleration) bool {
		return resourceclaim.ToleratesTaint(toleration, taint)
	})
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
