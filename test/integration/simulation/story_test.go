package simulation

import (
	"context"
	"math/rand/v2"
	"testing"
	"time"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	"k8s.io/klog/v2"

	"github.com/slicekeeper/slicekeeper/internal/testcluster/memserver"
	"github.com/slicekeeper/slicekeeper/resourceslice"
)

// publisher is one instance of what publishes a driver's devices.
type publisher interface {
	// submit hands over the driver's state, and keeps no reference to it.
	submit(*driver)
	// run publishes until ctx ends.
	run(ctx context.Context)
	// ready reports whether it has read the stored slices.
	ready() bool
	// status is what it says of a pool, if anything.
	status(pool string) resourceslice.PoolStatus
}

// setup is what a publisher is given.
type setup struct {
	t      *testing.T
	client kubernetes.Interface
	chance chance
	// sharded asks for a watch for each pool.
	sharded bool
}

// witness follows a story.
type witness interface {
	// told follows each change to the driver or the cluster, before the publisher learns of it.
	told()
	// stored follows each write.
	stored(watch.EventType, *resourceapi.ResourceSlice)
	// tick comes at least once a second.
	tick()
}

// action is one step of a story. It must not depend on what the publisher has done.
type action func(*story)

// actions is what can happen in any story. One that is listed twice is twice as likely.
var actions = []action{
	(*story).changeReadings, (*story).toggleSickness, (*story).toggleHealthTaint, (*story).toggleHealthTaint,
	(*story).changeRule, (*story).changeRule, (*story).togglePresence, (*story).togglePresence,
	(*story).toggleDefect, (*story).toggleDefect, (*story).toggleList, (*story).rename, (*story).move,
	(*story).recut, (*story).toggleInventory, (*story).togglePool,
	(*story).wipe, (*story).wipe, (*story).outage, (*story).changeLossRate, (*story).ban, (*story).breakWatch, (*story).restart,
}

// story is one seed's cluster and driver, played with one kind of publisher. It
// lives in a synctest bubble.
type story struct {
	t *testing.T
	// rand decides the story itself, which is the same for any publisher.
	rand   *rand.Rand
	chance chance

	cluster cluster
	server  *memserver.Server
	network *network
	leeway  *leeway
	trace   *trace
	witness witness

	driver               *driver
	rateLimited, sharded bool
	// dropsPartitions lets the driver do what excuses an overcommitment. Without
	// counters it would also change which partitions a new instance chooses.
	dropsPartitions bool
	// moved and renamed hold the hardware that was since the publisher last caught up.
	moved, renamed sets.Set[string]

	newPublisher func(setup) publisher
	publisher    publisher
	stop         func()
}

func newStory(t *testing.T, seed uint64, newPublisher func(setup) publisher) *story {
	s := &story{
		t: t, rand: rand.New(rand.NewPCG(seed, 0)), chance: chance(seed), newPublisher: newPublisher,
		server: memserver.New(), leeway: newLeeway(), trace: newTrace(), moved: sets.New[string](), renamed: sets.New[string](),
	}
	s.network = &network{server: s.server, chance: s.chance, trace: s.trace, leeway: s.leeway}
	s.cluster = newCluster(s.rand)
	s.driver = newDriver(s.rand, s.cluster)
	s.rateLimited, s.sharded = oneIn(s.rand, 2), oneIn(s.rand, 4)
	s.dropsPartitions = oneIn(s.rand, 2) && s.cluster.Enabled(countersGate)
	return s
}

// play runs a publisher for as long as the plot takes.
func (s *story) play(w witness, plot func()) {
	s.witness = w
	s.trace.logf("%s, rate limited: %t, sharded: %t", s.cluster, s.rateLimited, s.sharded)
	s.server.SetRules(s.cluster)
	s.server.Admit(s.network.admit)
	s.server.Observe(func(event watch.EventType, slice *resourceapi.ResourceSlice) {
		s.trace.logf("    %-8s %s", event, summary(slice))
		s.leeway.stored(event, slice)
		w.stored(event, slice)
	})
	s.start()
	plot()
	s.stop()
	time.Sleep(time.Minute) // The clock stops with this function, and some writes are still on their way.
}

// start starts an instance, and does not wait for it.
func (s *story) start() {
	s.network.change(func(c *conditions) {
		c.instance++
		if s.rateLimited {
			c.limiter = &limiter{}
		}
	})
	instance := s.newPublisher(setup{t: s.t, client: newClient(s.server, s.chance, s.rateLimited), chance: s.chance, sharded: s.sharded})
	s.publisher = instance
	s.submitf("the driver starts")

	ctx, cancel := context.WithCancel(klog.NewContext(context.Background(), s.trace.logger()))
	stopped, over := make(chan struct{}), s.leeway.hinder()
	go func() {
		defer close(stopped)
		instance.run(ctx)
	}()
	go func() {
		defer over()
		for ctx.Err() == nil && !instance.ready() {
			time.Sleep(100 * time.Millisecond)
		}
	}()
	s.stop = func() {
		cancel()
		// Its goroutines race to their end, which must not decide when the story goes on.
		time.Sleep(100 * time.Millisecond)
		<-stopped
	}
}

// submitf hands the driver's state to the publisher.
func (s *story) submitf(format string, args ...any) {
	s.trace.logf(format, args...)
	s.witness.told()
	s.publisher.submit(s.driver)
}

// act plays some actions, with pauses.
func (s *story) act(count int, choices []action) {
	for range count {
		s.pass(delay(s.chance.of("pause"), 10*time.Microsecond))
		choices[s.rand.IntN(len(choices))](s)
		s.pass(pick(s.rand, 0, 10*time.Millisecond, 50*time.Millisecond, 300*time.Millisecond, time.Second, 7*time.Second))
	}
}

func (s *story) pass(d time.Duration) {
	for ; d > 0; d -= time.Second {
		time.Sleep(min(d, time.Second))
		s.witness.tick()
	}
}

// caughtUp lets hardware be moved and renamed again.
func (s *story) caughtUp() {
	clear(s.moved)
	clear(s.renamed)
}
