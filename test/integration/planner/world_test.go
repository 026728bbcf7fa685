package planner

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"

	resourceapi "k8s.io/api/resource/v1"

	"github.com/slicekeeper/slicekeeper/internal/kube/ownership"
	"github.com/slicekeeper/slicekeeper/internal/pool/body"
	"github.com/slicekeeper/slicekeeper/internal/pool/plan"
	"github.com/slicekeeper/slicekeeper/internal/testcluster/fixture"
	"github.com/slicekeeper/slicekeeper/resourceslice"
	"github.com/slicekeeper/slicekeeper/test/integration/judge"
)

const driver = "d.example"

var renderer = plan.NewRenderer(ownership.NewScope(driver, nil, nil), "p", nil, nil)

// world is the stored slices of one pool, by name. It is never changed in place.
type world map[string]*resourceapi.ResourceSlice

func (w world) pool() judge.Pool { return slices.Collect(maps.Values(w)) }

func (w world) observed() []*plan.Slice {
	var observed []*plan.Slice
	for _, name := range slices.Sorted(maps.Keys(w)) {
		observed = append(observed, plan.Observe(w[name]))
	}
	return observed
}

func (w world) plan(desired resourceslice.Pool) plan.Plan {
	specs, _ := body.FromPool(desired)
	return w.planBodies(body.EncodeAll(specs))
}

func (w world) planBodies(bodies []body.Body) plan.Plan {
	in := plan.Input{Observed: w.observed()}
	for _, b := range bodies {
		in.Targets = append(in.Targets, plan.Target{Body: b})
	}
	return plan.Pool(in)
}

func (w world) after(steps ...plan.Step) world {
	next := world{}
	maps.Copy(next, w)
	for _, step := range steps {
		if step.Verb == plan.Delete {
			delete(next, step.Old.Meta.Name)
			continue
		}
		object := renderer.Object(step)
		if _, exists := next[object.Name]; exists != (step.Verb == plan.Update) {
			panic(fmt.Sprintf("the server would refuse to %s", step))
		}
		next[object.Name] = object
	}
	return next
}

// cut is a state in which a plan can be interrupted.
type cut struct {
	world
	done int
}

// cuts returns every state that some order of the plan's writes passes through.
func (w world) cuts(p plan.Plan) []cut {
	var cuts []cut
	done := 0
	for _, stage := range p.Stages {
		for subset := 1; subset < 1<<len(stage); subset++ {
			var steps []plan.Step
			for i, step := range stage {
				if subset&(1<<i) != 0 {
					steps = append(steps, step)
				}
			}
			cuts = append(cuts, cut{w.after(steps...), done + len(steps)})
		}
		w, done = w.after(stage...), done+len(stage)
	}
	return cuts
}

// randomPool draws from few names, so that two pools often share devices and
// counter sets but have them in different slices.
func randomPool(r *rand.Rand) resourceslice.Pool {
	pool := resourceslice.Pool{AllNodes: true, Slices: make([]resourceslice.Slice, 1+r.IntN(4))}
	setSlices := r.IntN(min(3, len(pool.Slices)))
	var sets []string
	for i := range 3 {
		if setSlices > 0 && r.IntN(3) > 0 {
			sets = append(sets, fmt.Sprint("set-", i))
			slice := &pool.Slices[r.IntN(setSlices)]
			slice.SharedCounters = append(slice.SharedCounters, fixture.CounterSet(sets[len(sets)-1], 1, 4))
		}
	}
	for _, i := range r.Perm(6)[:r.IntN(7)] {
		device := fixture.Device(fmt.Sprint("d", i))
		if len(sets) > 0 && r.IntN(2) == 0 {
			device = fixture.Partition(device.Name, sets[r.IntN(len(sets))], 1, 1)
		}
		slice := &pool.Slices[setSlices+r.IntN(len(pool.Slices)-setSlices)]
		slice.Devices = append(slice.Devices, device)
	}
	return pool
}

// inPlaceChanges are those that must keep the generation, whichever slices they
// hit. Partitions come and go in one slice only: otherwise a part of the change
// could offer one without another that overlaps it.
var inPlaceChanges = map[string]func(*rand.Rand, *resourceslice.Pool){
	"attributes and taints": func(r *rand.Rand, pool *resourceslice.Pool) {
		for _, slice := range pool.Slices {
			for i := range slice.Devices {
				fixture.SetString(&slice.Devices[i], "model", fmt.Sprint(r.IntN(2)))
				slice.Devices[i].Taints = []resourceapi.DeviceTaint{fixture.Unhealthy}[:r.IntN(2)]
			}
		}
	},
	"removals": func(r *rand.Rand, pool *resourceslice.Pool) {
		partitioned, used := r.IntN(len(pool.Slices)), map[string]bool{}
		for i := range pool.Slices {
			slice := &pool.Slices[i]
			slice.Devices = slices.DeleteFunc(slice.Devices, func(d resourceapi.Device) bool {
				return r.IntN(2) == 0 && (len(d.ConsumesCounters) == 0 || i == partitioned)
			})
			for _, d := range slice.Devices {
				for _, consumption := range d.ConsumesCounters {
					used[consumption.CounterSet] = true
				}
			}
		}
		for i := range pool.Slices {
			slice := &pool.Slices[i]
			slice.SharedCounters = slices.DeleteFunc(slice.SharedCounters, func(s resourceapi.CounterSet) bool { return !used[s.Name] })
		}
	},
	"additions": func(r *rand.Rand, pool *resourceslice.Pool) {
		set := fmt.Sprint("set-", r.Uint32())
		home := slices.IndexFunc(pool.Slices, func(s resourceslice.Slice) bool { return len(s.Devices) == 0 })
		for i := range pool.Slices {
			slice, name := &pool.Slices[i], fmt.Sprint("new-", r.Uint32())
			switch {
			case i == home:
				slice.SharedCounters = append(slice.SharedCounters, fixture.CounterSet(set, 1, 4))
			case len(slice.SharedCounters) > 0:
			case home >= 0 && i == len(pool.Slices)-1:
				slice.Devices = slices.Insert(slice.Devices, r.IntN(len(slice.Devices)+1), fixture.Partition(name, set, 1, 1))
			default:
				slice.Devices = append(slice.Devices, fixture.Device(name))
			}
		}
	},
	"anything in one slice": func(r *rand.Rand, pool *resourceslice.Pool) {
		if slice := &pool.Slices[len(pool.Slices)-1]; len(slice.SharedCounters) == 0 {
			slices.Reverse(slice.Devices)
			slice.Devices = append(slice.Devices[min(1, len(slice.Devices)):], fixture.Device(fmt.Sprint("new-", r.Uint32())))
		}
	},
}

// nextPool returns no pool, an unrelated one, or a small change of the given one.
func nextPool(r *rand.Rand, pool resourceslice.Pool) resourceslice.Pool {
	kinds := slices.Sorted(maps.Keys(inPlaceChanges))
	switch n := r.IntN(10); {
	case n == 0:
		return resourceslice.Pool{}
	case n < 6 || len(pool.Slices) == 0:
		return randomPool(r)
	default:
		next := pool.DeepCopy()
		inPlaceChanges[kinds[r.IntN(len(kinds))]](r, next)
		return *next
	}
}
