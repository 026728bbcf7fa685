package claims

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/utils/ptr"

	"github.com/slicekeeper/slicekeeper/internal/pool/body"
	"github.com/slicekeeper/slicekeeper/resourceslice"
)

// A slice holds fewer devices if one has taints, counters or list attributes.
// The API's name for that limit differs between releases.
const maxAdvancedDevices = resourceapi.ResourceSliceMaxDevices / 2

// missing returns the snapshots of devices that the submission lacks, in their order.
func missing(s Submission, snapshots map[string]snapshot) []snapshot {
	if len(snapshots) == 0 {
		return nil
	}
	present := s.positions()
	lacking := slices.DeleteFunc(slices.Collect(maps.Values(snapshots)), func(shot snapshot) bool {
		_, found := present[shot.Device.Name]
		return found
	})
	slices.SortFunc(lacking, func(a, b snapshot) int {
		return cmp.Or(cmp.Compare(a.At.Slice, b.At.Slice), cmp.Compare(a.At.Index, b.At.Index), cmp.Compare(a.Device.Name, b.Device.Name))
	})
	return lacking
}

// restore returns the submission with the devices and their counters put back.
func restore(s Submission, driver string, snapshots []snapshot) Submission {
	if len(snapshots) == 0 {
		return s
	}
	s.Pool = *s.Pool.DeepCopy()
	for _, shot := range snapshots {
		device := *shot.Device.DeepCopy()
		// Any other device is its claim's alone, and needs no write to keep pods away.
		if ptr.Deref(device.AllowMultipleAllocations, false) {
			device.Taints = withTaint(device.Taints, resourceapi.DeviceTaint{Key: strings.ToLower(driver) + "/missing", Effect: resourceapi.DeviceTaintEffectNoSchedule})
		}
		at, found := s.placeFor(shot, device)
		if !found {
			at = position{Slice: s.addSlice(shot.Frame.Pool.Slices[0])}
		}
		slice := &s.Pool.Slices[at.Slice]
		slice.Devices = slices.Insert(slice.Devices, at.Index, device)
		for _, set := range shot.CounterSets {
			s.restoreCounters(shot, set, at.Slice)
		}
	}
	return s
}

// withTaint adds a taint. In a full list it replaces the last of the mildest, since
// one more would make the pool invalid. Only a list in which all evict stays as it is.
func withTaint(taints []resourceapi.DeviceTaint, taint resourceapi.DeviceTaint) []resourceapi.DeviceTaint {
	if len(taints) < resourceapi.DeviceTaintsMaxLength {
		return append(taints, taint)
	}
	for _, needed := range []func(resourceapi.DeviceTaint) bool{body.Blocks, body.Evicts} {
		for i, old := range slices.Backward(taints) {
			if !needed(old) {
				return slices.Concat(taints[:i], taints[i+1:], []resourceapi.DeviceTaint{taint})
			}
		}
	}
	return taints
}

func (s *Submission) addSlice(slice resourceslice.Slice) int {
	s.Pool.Slices = append(s.Pool.Slices, slice)
	return len(s.Pool.Slices) - 1
}

// placeFor prefers the device's old neighbours, then its old place, then any room.
func (s Submission) placeFor(shot snapshot, device resourceapi.Device) (position, bool) {
	var places []position
	present := s.positions()
	if at, found := present[shot.After]; found {
		places = append(places, position{at.Slice, at.Index + 1})
	}
	if at, found := present[shot.Before]; found {
		places = append(places, at)
	}
	if shot.At.Slice < len(s.Pool.Slices) {
		places = append(places, position{shot.At.Slice, min(shot.At.Index, len(s.Pool.Slices[shot.At.Slice].Devices))})
	}
	for i, slice := range s.Pool.Slices {
		places = append(places, position{i, len(slice.Devices)})
	}
	for _, at := range places {
		if s.Inventory != nil || s.fits(shot, device, at.Slice) {
			return at, true
		}
	}
	return position{}, false
}

func (s Submission) fits(shot snapshot, device resourceapi.Device, index int) bool {
	slice := s.Pool.Slices[index]
	if !shot.Inline && len(slice.SharedCounters) > 0 {
		return false
	}
	for _, set := range shot.CounterSets {
		if at, found := s.counterSet(set.Name); shot.Inline && found && at.Slice != index {
			return false
		}
	}
	limit := resourceapi.ResourceSliceMaxDevices
	if !shot.Inline && (advanced(device) || slices.ContainsFunc(slice.Devices, advanced)) {
		limit = maxAdvancedDevices
	}
	return len(slice.Devices) < limit && perDevice(slice) == perDevice(shot.Frame.Pool.Slices[0])
}

func perDevice(slice resourceslice.Slice) bool { return ptr.Deref(slice.PerDeviceNodeSelection, false) }

func advanced(device resourceapi.Device) bool {
	for _, a := range device.Attributes {
		if a.IntValue == nil && a.BoolValue == nil && a.StringValue == nil && a.VersionValue == nil {
			return true // It is a list.
		}
	}
	return len(device.Taints) > 0 || len(device.ConsumesCounters) > 0
}

// restoreCounters adds what is absent. The values that the driver submits stand.
func (s *Submission) restoreCounters(shot snapshot, old counterSet, deviceSlice int) {
	set := *old.DeepCopy()
	if at, found := s.counterSet(set.Name); found {
		submitted := &s.Pool.Slices[at.Slice].SharedCounters[at.Index]
		maps.Copy(set.Counters, submitted.Counters)
		submitted.Counters = set.Counters
		return
	}
	index := deviceSlice
	if s.Inventory == nil && !shot.Inline {
		// An empty slice is one that the driver's counter sets have just left.
		if index = slices.IndexFunc(s.Pool.Slices, func(slice resourceslice.Slice) bool {
			return len(slice.Devices) == 0 && len(slice.SharedCounters) < resourceapi.ResourceSliceMaxCounterSets
		}); index < 0 {
			index = s.addSlice(resourceslice.Slice{PerDeviceNodeSelection: shot.Frame.Pool.Slices[0].PerDeviceNodeSelection})
		}
	}
	slice := &s.Pool.Slices[index]
	slice.SharedCounters = slices.Insert(slice.SharedCounters, min(old.Index, len(slice.SharedCounters)), set)
}
