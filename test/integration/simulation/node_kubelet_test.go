package simulation

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/stretchr/testify/require"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/slicekeeper/slicekeeper/internal/testcluster/memserver"
)

const (
	// kubeletPatience is how long a kubelet waits for a plugin before it deletes the slices.
	kubeletPatience = 30 * time.Second
	// callTimeout is far below a kubelet's, because the story waits for each call.
	callTimeout     = 3 * time.Second
	failsAnnotation = "fails"
)

var errHalfway = errors.New("the driver has failed halfway")

// kubelet is what is left of one for a plugin.
type kubelet struct {
	running bool
	// wipeAt is when it gives up on the driver, or zero if it has done so.
	wipeAt time.Time
}

// nodeClaim is a claim for one part.
type nodeClaim struct {
	name string
	part part
	// consumer counts the pods that it has been reserved for, and preparedFor is one of them or zero.
	consumer, preparedFor int
	// deleted is set once the server no longer has it.
	deleted bool
	// failures is how often the driver will yet fail to prepare it. The kubelet's next call is due at callAt.
	failures int
	callAt   time.Time
	// news is set while the plugin is bound to keep the part.
	news *news
}

func (c *nodeClaim) result() resourceapi.DeviceRequestAllocationResult {
	return resourceapi.DeviceRequestAllocationResult{Driver: driverName, Pool: c.part.pool, Device: c.part.name}
}

func (c *nodeClaim) object() *resourceapi.ResourceClaim {
	claim := &resourceapi.ResourceClaim{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: c.name, UID: types.UID(c.name)}}
	claim.Status.ReservedFor = []resourceapi.ResourceClaimConsumerReference{{UID: types.UID(fmt.Sprint("pod-", c.consumer))}}
	claim.Status.Allocation = &resourceapi.AllocationResult{Devices: resourceapi.DeviceAllocationResult{Results: []resourceapi.DeviceRequestAllocationResult{c.result()}}}
	if c.failures > 0 {
		claim.Annotations = map[string]string{failsAnnotation: "true"}
	}
	return claim
}

// startKubelet deletes the node's slices, as a kubelet does first of all. One in four is slow to register its plugins.
func (s *nodeStory) startKubelet() {
	dice := s.chance.of("kubelet")
	lag := delay(dice, pick(dice, time.Second, time.Second, 3*time.Second, 25*time.Second))
	s.trace.logf("the kubelet starts, and registers plugins after %v", lag)
	s.kubelet = kubelet{running: true}
	s.wipeSlices()
	for _, p := range s.processes() {
		p.registerAt = time.Now().Add(lag)
	}
}

func (s *nodeStory) stopKubelet() {
	s.trace.logf("the kubelet stops")
	s.kubelet.running = false
	for _, p := range s.processes() {
		p.connected.Store(false)
	}
}

func (s *nodeStory) wipeSlices() {
	_, err := s.server.Apply(memserver.Request{Verb: "deletecollection"})
	require.NoError(s.t, err)
}

// runKubelet does what is due.
func (s *nodeStory) runKubelet() {
	if !s.kubelet.running {
		return
	}
	var callable []*process
	for _, p := range s.processes() {
		s.register(p)
		if !p.connected.Load() {
			continue
		}
		p.heardAt, s.kubelet.wipeAt = time.Now(), time.Now().Add(kubeletPatience)
		if p.flaw != noRoute { // The Helper could not fetch the claim.
			callable = append(callable, p)
		}
	}
	if !s.kubelet.wipeAt.IsZero() && time.Now().After(s.kubelet.wipeAt) {
		s.trace.logf("the kubelet gives up on the driver")
		s.kubelet.wipeAt = time.Time{}
		s.wipeSlices()
	}

	i := slices.IndexFunc(s.claims, func(c *nodeClaim) bool {
		return (c.deleted || c.preparedFor != c.consumer) && time.Now().After(c.callAt)
	})
	if i >= 0 && len(callable) > 0 {
		s.call(pick(s.chance.of("endpoint"), callable...), s.claims[i])
	}
}

// register drops a plugin whose registration socket is new, and takes it on again.
func (s *nodeStory) register(p *process) {
	if p.newSocket.Swap(false) && p.connected.Swap(false) {
		s.trace.logf("the kubelet drops %s over its new socket", p.name)
		p.registerAt = time.Now().Add(time.Second)
	}
	if !p.connected.Load() && p.flaw != wrongRegistry && time.Now().After(p.registerAt) {
		s.trace.logf("the kubelet registers %s", p.name)
		p.connected.Store(true)
		p.plugin.registered()
	}
}

func (s *nodeStory) call(p *process, c *nodeClaim) {
	ctx, cancel := context.WithTimeout(s.t.Context(), callTimeout)
	defer cancel()
	c.callAt = time.Now().Add(delay(s.chance.of("retry"), 10*time.Second))
	if c.deleted || c.preparedFor != 0 {
		s.unprepare(ctx, p, c)
	} else {
		s.prepare(ctx, p, c)
	}
}

func (s *nodeStory) prepare(ctx context.Context, p *process, c *nodeClaim) {
	// A plugin cannot keep a part that went before it heard of the claim.
	seen := s.judge.published(c.part) && !slices.ContainsFunc(s.processes(), func(p *process) bool { return p.misses(c.part) })
	if err := p.plugin.prepare(ctx, c.object()); err != nil {
		s.trace.logf("%s puts off %s: %v", p.name, c.name, err)
		return
	}
	if seen && c.news == nil {
		c.news = s.newsFor(p)
	}
	s.trace.logf("%s prepares %s of %s: failures left %d, bound to keep it %t", p.name, c.name, c.part, c.failures, c.news != nil)
	if c.part.gpu == "" || s.movesPartitions {
		s.rig.moved.Insert(c.part)
	}
	if c.failures > 0 {
		c.failures--
	} else {
		c.preparedFor = c.consumer
	}
}

func (s *nodeStory) unprepare(ctx context.Context, p *process, c *nodeClaim) {
	s.trace.logf("%s unprepares %s of %s", p.name, c.name, c.part)
	if !p.misses(c.part) {
		c.news = nil
	}
	p.plugin.unprepare(ctx, c.object())
	c.preparedFor = 0
	if c.deleted {
		s.claims = slices.DeleteFunc(s.claims, func(other *nodeClaim) bool { return other == c })
	}
	if !slices.ContainsFunc(s.claims, func(other *nodeClaim) bool { return other.part == c.part && other.preparedFor != 0 }) {
		s.rig.moved.Delete(c.part)
	}
}
