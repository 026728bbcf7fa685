package health

import (
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/slicekeeper/slicekeeper/internal/kubectl/census"
	"github.com/slicekeeper/slicekeeper/internal/kubectl/phrase"
)

// judge counts a pool's devices and names its problems. Said is what its driver warns of.
func judge(pool *census.Pool, said []warning, knowsUsage bool) Pool {
	row := count(pool, knowsUsage)
	add := func(p Problem) { row.Problems = append(row.Problems, p) }
	for _, fault := range pool.Faults {
		add(Problem{Cause: fault.Cause, Message: fault.Message})
	}
	if pool.Unreachable && len(pool.Faults) == 0 {
		add(problem(NoNode, "it is for %s, and there is no such Node", phrase.Some(row.Nodes)))
	}

	if pool.Whole { // Otherwise the other devices may be in a slice that is missing.
		if len(pool.Unpublished) > 0 {
			add(problem(AllocatedDeviceGone, "allocated but no longer published, so no taint evicts its pod "+
				"and no counter is charged for it: %s", describeClaims(pool.Unpublished)))
		}
		if row.Tainted == row.Devices && row.Tainted > row.Cordoned {
			add(problem(AllTainted, "every device is tainted: %s", describeTaints(pool.Devices)))
		}
		for _, cordon := range row.Cordons {
			if missed := uncovered(pool, cordon.Device); len(missed) > 0 {
				add(problem(CordonIncomplete, "the cordon of %s leaves %s on offer; repeat it", cordon.Device, phrase.Some(missed)))
			}
		}
		if row.Slices > 0 && row.Devices == 0 && len(said) == 0 { // The driver's own words say more.
			add(problem(NoDevices, "it has no device: the driver has found none, or withholds them all"))
		}
	}
	for _, w := range said {
		add(w.problem())
	}
	return row
}

func count(pool *census.Pool, knowsUsage bool) Pool {
	row := Pool{
		Driver:         pool.ID.Driver,
		Pool:           pool.ID.Name,
		Nodes:          []string{},
		Generation:     pool.Generation,
		Slices:         pool.Slices,
		SlicesExpected: pool.SlicesExpected,
		Devices:        len(pool.Devices),
		Cordons:        cordonsOf(pool),
		Problems:       []Problem{},
	}
	for _, reach := range pool.Reaches {
		row.Nodes = append(row.Nodes, reach.String())
	}
	slices.Sort(row.Nodes)

	var free int
	inUse := sets.New[string]() // A broken pool may list a device twice.
	for _, d := range pool.Unpublished {
		inUse.Insert(d.Name)
	}
	for _, d := range pool.Devices {
		if len(d.Taints) > 0 {
			row.Tainted++
		} else if len(pool.Faults) == 0 {
			row.Offered++
		}
		if d.Cordoned() {
			row.Cordoned++
		}
		if d.Holders.InUse() {
			inUse.Insert(d.Name)
		}
		if d.Free() {
			free++
		}
	}
	if knowsUsage {
		row.InUse, row.Free = new(len(inUse)), &free
	}
	return row
}

func cordonsOf(pool *census.Pool) []Cordon {
	byDevice := map[string]Cordon{}
	for _, rule := range pool.Cordons {
		c, _ := rule.Cordon()
		byDevice[c.Device] = Cordon{Device: c.Device, Reason: c.Reason, Since: rule.CreationTimestamp.Time}
	}
	cordons := []Cordon{}
	for _, device := range slices.Sorted(maps.Keys(byDevice)) {
		cordons = append(cordons, byDevice[device])
	}
	return cordons
}

// uncovered returns what has no taint although it is, or overlaps, a cordoned device. A
// cordon may have failed halfway, and knows no partition that was published after it.
func uncovered(pool *census.Pool, device string) []string {
	i := slices.IndexFunc(pool.Devices, func(d census.Device) bool { return d.Name == device })
	if i < 0 {
		return nil
	}
	hardware := sets.New(pool.Overlapping(&pool.Devices[i])...).Insert(device)
	var names []string
	for _, d := range pool.Devices {
		if hardware.Has(d.Name) && len(d.Taints) == 0 {
			names = append(names, d.Name)
		}
	}
	return names
}

func describeClaims(devices []census.Device) string {
	var texts []string
	for _, d := range devices {
		texts = append(texts, fmt.Sprintf("%s (claim %s)", d.Name, d.Holders.Taking()[0].Claim))
	}
	return phrase.Some(texts)
}

// describeTaints names the taints of the devices that are not cordoned, the most widespread first.
func describeTaints(devices []census.Device) string {
	carriers := map[string][]string{}
	for _, d := range devices {
		if d.Cordoned() {
			continue
		}
		for _, taint := range d.Taints {
			carriers[taint.String()] = append(carriers[taint.String()], d.Name)
		}
	}
	taints := slices.Sorted(maps.Keys(carriers))
	slices.SortStableFunc(taints, func(a, b string) int { return len(carriers[b]) - len(carriers[a]) })
	for i, taint := range taints {
		taints[i] = fmt.Sprintf("%s (%s)", taint, phrase.Some(carriers[taint]))
	}
	return phrase.Some(taints)
}
