package layout

import (
	"cmp"
	"slices"

	resourceapi "k8s.io/api/resource/v1"

	"github.com/slicekeeper/slicekeeper/internal/pool/body"
)

// prior says where things are published.
type prior struct {
	slices        []*body.Body
	devices, sets map[string]seat
}

type seat struct{ slice, position int }

func index(published []*body.Body) prior {
	p := prior{slices: published, devices: map[string]seat{}, sets: map[string]seat{}}
	for i, b := range published {
		if b == nil {
			continue
		}
		for j, device := range b.Devices() {
			p.devices[device.Name] = seat{i, j}
		}
		for j, name := range b.CounterSets() {
			p.sets[name] = seat{i, j}
		}
	}
	return p
}

// agrees reports whether a placement leaves the devices of existing slices as they are.
func (p prior) agrees(all Inventory, other placement) bool {
	if other.count != len(p.slices) {
		return false
	}
	for i, home := range other.devices {
		s, published := p.devices[all.Devices[i].Name]
		if published && s.slice != home || !published && p.slices[home] != nil {
			return false
		}
	}
	return true
}

// keeper finds room for newcomers around what is published.
type keeper struct {
	placement
	all    Inventory
	before prior
	inline bool
	// devicesIn and setsIn count what each slice holds so far.
	devicesIn, setsIn []int
}

// keep returns a placement that moves nothing, if it finds one. The caller has
// to check it against the server's limits.
func keep(all Inventory, before prior, inline, inOrder bool) (placement, bool) {
	count := len(before.slices)
	k := keeper{
		placement: newPlacement(all, count), all: all, before: before, inline: inline,
		devicesIn: make([]int, count), setsIn: make([]int, count),
	}
	for i, set := range all.SharedCounters {
		if s, ok := before.sets[set.Name]; ok {
			k.placeSet(i, s.slice)
		}
	}
	for i, device := range all.Devices {
		if s, ok := before.devices[device.Name]; ok {
			k.placeDevice(i, s.slice)
		} else if inline && device.IsPartition() {
			if s, ok := before.sets[device.CounterSets()[0]]; ok {
				k.placeDevice(i, s.slice)
			}
		}
	}

	if !inline && !k.placeSetsApart() || !k.placeDevices(inOrder) {
		return placement{}, false
	}
	if inline {
		k.placeSetsInline()
	}
	return k.placement, !inOrder || slices.IsSorted(k.devices)
}

func (k *keeper) placeDevice(i, slice int) { k.devices[i] = slice; k.devicesIn[slice]++ }
func (k *keeper) placeSet(i, slice int)    { k.sets[i] = slice; k.setsIn[slice]++ }

func (k *keeper) placeSetsApart() bool {
	for i, home := range k.sets {
		if home != homeless {
			continue
		}
		candidates := k.candidates(0, k.count-1, func(slice int) bool {
			return k.devicesIn[slice] == 0 && k.setsIn[slice] < resourceapi.ResourceSliceMaxCounterSets
		})
		if len(candidates) == 0 {
			return false
		}
		k.placeSet(i, candidates[0])
	}
	return true
}

// placeSetsInline sends each new counter set after its first consumer, and one
// without any to the slice that has the fewest.
func (k *keeper) placeSetsInline() {
	consumer := map[string]int{}
	for i, device := range slices.Backward(k.all.Devices) {
		for _, set := range device.CounterSets() {
			consumer[set] = k.devices[i]
		}
	}
	for i, set := range k.all.SharedCounters {
		if k.sets[i] != homeless {
			continue
		}
		slice, ok := consumer[set.Name]
		if !ok {
			slice = slices.Index(k.setsIn, slices.Min(k.setsIn))
		}
		k.placeSet(i, slice)
	}
}

// placeDevices houses each run of newcomers. If order matters, a run has to go
// between the slices of its neighbours.
func (k *keeper) placeDevices(inOrder bool) bool {
	for start := 0; start < len(k.devices); start++ {
		if k.devices[start] != homeless {
			continue
		}
		end := start
		for end < len(k.devices) && k.devices[end] == homeless {
			end++
		}
		low, high := 0, k.count-1
		if inOrder && start > 0 {
			low = k.devices[start-1]
		}
		if inOrder && end < len(k.devices) {
			high = k.devices[end]
		}
		if !k.placeRun(start, end, k.candidates(low, high, func(slice int) bool { return k.room(slice) > 0 })) {
			return false
		}
	}
	return true
}

// placeRun uses as few of the candidates as it can, the best ones first.
func (k *keeper) placeRun(start, end int, candidates []int) bool {
	if i := slices.IndexFunc(candidates, func(slice int) bool { return k.room(slice) >= end-start }); i >= 0 {
		candidates = candidates[i:]
	}
	used, room := 0, 0
	for ; room < end-start; used++ {
		if used == len(candidates) {
			return false
		}
		room += k.room(candidates[used])
	}
	for _, slice := range slices.Sorted(slices.Values(candidates[:used])) {
		for ; start < end && k.room(slice) > 0; start++ {
			k.placeDevice(start, slice)
		}
	}
	return true
}

// candidates lists the usable slices in a range. Those that have to be written
// anyway come first: missing ones, then ones that lost a device.
func (k *keeper) candidates(low, high int, usable func(slice int) bool) []int {
	var result []int
	for slice := low; slice <= high; slice++ {
		if usable(slice) {
			result = append(result, slice)
		}
	}
	rank := func(slice int) int {
		switch b := k.before.slices[slice]; {
		case b == nil:
			return 0
		case len(b.Devices()) > k.devicesIn[slice]:
			return 1
		default:
			return 2
		}
	}
	slices.SortStableFunc(result, func(a, b int) int { return cmp.Compare(rank(a), rank(b)) })
	return result
}

func (k *keeper) room(slice int) int {
	switch b := k.before.slices[slice]; {
	case !k.inline && k.setsIn[slice] > 0:
		return 0
	case k.inline || b != nil && len(b.Devices()) > roomy: // Someone else's cut.
		return body.MaxDevices - k.devicesIn[slice]
	default:
		return roomy - k.devicesIn[slice]
	}
}
