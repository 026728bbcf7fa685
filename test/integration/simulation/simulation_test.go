package simulation

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr"
	"github.com/go-logr/logr/funcr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"

	"github.com/slicekeeper/slicekeeper/internal/memserver"
	"github.com/slicekeeper/slicekeeper/resourceslice"
)

var (
	wantedStates = flag.Int64("states", 30_000, "how many stored states to judge")
	firstSeed    = flag.Uint64("seed", 1, "the seed of the first run; each further run takes the next")
	verbosity    = flag.Int("log", 0, "the verbosity of the library's log in the trace")
	traceLines   = flag.Int("trace", 120, "how many lines of the trace a failure prints")
)

const (
	rounds          = 4
	actionsPerRound = 12
	maxFailures     = 3
)

var healthTaint = resourceapi.DeviceTaint{Key: "example.com/health", Effect: resourceapi.DeviceTaintEffectNoSchedule}

// TestSimulation runs seeds until it has judged enough states. A seed fixes the
// cluster, the inputs and the faults, though not the library's jitter.
func TestSimulation(t *testing.T) {
	var states, runs, failures atomic.Int64
	var wg sync.WaitGroup
	for range runtime.GOMAXPROCS(0) {
		wg.Go(func() {
			for states.Load() < *wantedStates && failures.Load() < maxFailures {
				seed := *firstSeed + uint64(runs.Add(1)-1)
				judged := simulate(t, seed)
				if states.Add(int64(judged.states)); judged.violation != "" {
					failures.Add(1)
					trace := slices.Concat(judged.trace[:1], judged.trace[max(1, len(judged.trace)-*traceLines):])
					t.Errorf("seed %d: %s\n%s", seed, judged.violation, strings.Join(trace, "\n"))
				}
			}
		})
	}
	wg.Wait()
	t.Logf("%d stored states in %d runs", states.Load(), runs.Load())
}

// run is one seed's cluster and driver.
type run struct {
	*testing.T
	rand    *rand.Rand
	cluster cluster
	server  *memserver.Server
	network *network
	judge   *judge

	driver     *driver
	controller *resourceslice.Controller
	filter     filter
	// dropsPartitions lets the driver do what excuses an overcommitment. Without
	// counters it would also change which partitions a new instance chooses.
	dropsPartitions bool
	// moved and renamed hold the hardware that was since the library last caught up.
	moved, renamed sets.Set[string]
	// tainted holds the devices whose health taint the library has.
	tainted sets.Set[id]
}

func simulate(t *testing.T, seed uint64) (verdict *judge) {
	synctest.Test(t, func(t *testing.T) {
		r := &run{T: t, rand: rand.New(rand.NewPCG(seed, 0)), server: memserver.New(), moved: sets.New[string](), renamed: sets.New[string]()}
		r.cluster, r.judge = newCluster(r.rand), newJudge(rand.New(rand.NewPCG(seed, 1)))
		r.network = &network{cluster: r.cluster, server: r.server, judge: r.judge, rand: rand.New(rand.NewPCG(seed, 2))}
		r.driver = newDriver(r.rand, r.cluster)
		r.dropsPartitions = r.cluster.counters && r.rand.IntN(2) == 0
		r.server.Admit(r.network.admit)
		r.server.Observe(r.judge.stored)
		r.judge.logf("%+v", r.cluster)
		verdict = r.judge

		r.start()
		for round := 0; round < rounds && !r.judge.failed(); round++ {
			for range actionsPerRound {
				pick(r, actions...)(r)
				r.pass(pick(r, 0, 10*time.Millisecond, 50*time.Millisecond, 300*time.Millisecond, time.Second, 7*time.Second))
			}
			r.converge()
		}
		r.controller.Stop()
		r.network.late.Wait()
	})
	return verdict
}

func (r *run) check(err error) { require.NoError(r, err) }

func (r *run) start() {
	r.filter = make(filter, 1)
	r.filter <- maps.Clone(r.driver.rules)
	options := resourceslice.Options{DriverName: driverName, KubeClient: r.server.Client(-1, 0), Filter: r.filter, ErrorHandler: func(context.Context, error, string) {}}
	if r.cluster.rateLimited {
		options.KubeClient = r.server.Client(5, 10)
	}
	if r.cluster.sharded {
		options.PoolNames = poolNames
	}
	controller, err := resourceslice.New(options)
	r.check(err)
	r.controller = controller
	r.submitf("the driver starts")
	go func() { assert.NoError(r, controller.Start(klog.NewContext(context.Background(), r.logger()))) }()
	synctest.Wait()
}

// logger puts the library's own log into the trace.
func (r *run) logger() logr.Logger {
	return funcr.New(func(_, args string) { r.judge.logf("  log: %s", args) }, funcr.Options{Verbosity: *verbosity})
}

// submitf hands the driver's state to the library.
func (r *run) submitf(format string, args ...any) {
	r.judge.logf(format, args...)
	r.judge.told(r.driver)
	r.driver.submit(r.controller, r.cluster.inline)
	before := r.tainted
	r.tainted = sets.New[id]()
	for id := range r.driver.tainted {
		// A taint goes with its device, so the driver sets it again when that is back.
		if r.controller.SetDeviceTaint(id.pool, id.device, healthTaint) != nil {
			continue
		}
		if r.tainted.Insert(id); !before.Has(id) {
			r.judge.toldAgain(id)
		}
	}
}

func (r *run) pass(d time.Duration) {
	for ; d > time.Second; d -= time.Second {
		time.Sleep(time.Second)
		r.judge.tick()
	}
	time.Sleep(d)
	r.judge.tick()
}

// converge ends all faults and defects, and expects the last input to be stored for good.
func (r *run) converge() {
	r.judge.logf("faults end")
	r.network.set(func() { r.network.lossRate, r.network.banned = 0, "" })
	r.pass(2 * deadline)
	r.mend()
	r.submitf("all defects are mended")
	r.network.late.Wait()
	r.pass(2 * deadline)
	time.Sleep(5 * time.Minute)

	r.server.TakeRequests()
	time.Sleep(15 * time.Minute)
	synctest.Wait()
	writes := slices.ContainsFunc(r.server.TakeRequests(), memserver.Request.IsWrite)
	status := r.controller.Status()
	r.judge.locked(func() {
		if writes {
			r.judge.failf("the library goes on writing")
		}
		for _, name := range poolNames {
			if problem := r.divergence(name, status.Pools[name]); problem != "" {
				r.judge.failf("pool %s does not converge: %s; its status is %+v", name, problem, status.Pools[name])
			}
		}
	})
	r.judge.caughtUp()
	clear(r.moved)
	clear(r.renamed)
}

func (r *run) divergence(name string, status resourceslice.PoolStatus) string {
	stored, p := r.judge.pool(name), r.driver.pools[name]
	switch {
	case p.removed && len(stored) == 0:
		return ""
	case p.removed || !stored.Complete() || len(stored) != len(stored.Newest()):
		return fmt.Sprintf("it has %d slices", len(stored))
	case status.State != resourceslice.StatePublished && status.State != resourceslice.StateDegraded:
		return "it is not published"
	}

	offerable, offered := r.driver.offerable(), onOffer(stored)
	// A server that lacks a feature can cost healthy partitions their place.
	allPartitions := r.cluster.counters && !slices.ContainsFunc(p.present(), func(d device) bool {
		return len(d.units) > 0 && (d.group != "" && !r.cluster.groups || !r.cluster.taints && !offerable.Has(id{name, d.name}))
	})
	for _, d := range p.present() {
		if offerable.Has(id{name, d.name}) && (allPartitions || len(d.units) == 0) && !slices.Contains(offered, d.name) {
			return d.name + " is not on offer"
		}
	}
	for _, published := range stored.Devices() {
		if !slices.ContainsFunc(p.present(), func(d device) bool {
			return d.name == published.Name && d.reading == *published.Attributes["reading"].IntValue
		}) {
			return published.Name + " is outdated"
		}
	}
	return ""
}
