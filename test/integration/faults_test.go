package integration

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slicekeeper/slicekeeper/internal/testcluster/fixture"
	"github.com/slicekeeper/slicekeeper/resourceslice"
	"github.com/slicekeeper/slicekeeper/test/integration/controlplane"
	"github.com/slicekeeper/slicekeeper/test/integration/wire"
)

var errLost = errors.New("injected loss")

func TestAnInvalidPoolDoesNotHoldUpTheOthers(t *testing.T) {
	s := newScenario(t)
	pools := map[string]resourceslice.Pool{}
	for i := range 10 {
		pools[fmt.Sprint("p", i)] = fixture.SharedPool(1, 2)
	}
	pools["p4"].Slices[0].Devices[1].Name = "s0-0"
	central := s.start(resourceslice.Options{})

	var invalid *resourceslice.InvalidError
	require.ErrorAs(t, central.PublishResources(s.ctx(), resourceslice.DriverResources{Pools: pools}), &invalid)
	assert.Equal(t, "p4", invalid.Pool)
	require.ErrorAs(t, central.Wait(s.ctx()), &invalid)
	for name := range pools {
		assert.Equal(t, name != "p4", s.pool(name).Usable() == nil, name)
	}
}

// spoil makes a device invalid in a way that only the server notices.
func spoil(device *resourceapi.Device) {
	device.AllowMultipleAllocations = new(true)
	device.Capacity["slots"] = resourceapi.DeviceCapacity{Value: resource.MustParse("4"), RequestPolicy: &resourceapi.CapacityRequestPolicy{
		Default: new(resource.MustParse("3")), ValidValues: []resource.Quantity{resource.MustParse("1")},
	}}
}

func (s *scenario) needsRequestPolicies() {
	device := fixture.Device("d")
	spoil(&device)
	if _, err := s.dryRun(resourceapi.ResourceSliceSpec{Devices: []resourceapi.Device{device}}); err == nil {
		s.Skip("the server does not check request policies")
	}
}

func TestABadUpdateLeavesThePoolUsableWithItsRemovalsAndTaints(t *testing.T) {
	t.Parallel()
	for field, spoil := range map[string]func(*resourceapi.Device){
		"attributes[model]": func(d *resourceapi.Device) { fixture.SetString(d, "model", strings.Repeat("x", 65)) },
		"capacity[slots]":   spoil,
	} {
		t.Run(field, func(t *testing.T) {
			s := newScenario(t)
			s.needsTaints()
			if field == "capacity[slots]" {
				s.needsRequestPolicies()
			}
			node := s.node("a")
			plugin := s.publish(node, fixture.Pool(2, 2))
			stop := s.always(usable)

			bad := fixture.Pool(3, 2)
			bad.Slices[0].Devices = bad.Slices[0].Devices[1:]
			bad.Slices[1].Devices[0].Taints = []resourceapi.DeviceTaint{fixture.Unhealthy}
			spoil(&bad.Slices[2].Devices[1])
			_ = plugin.UpdatePool("p", bad) // Only one of the two is found locally.
			err := plugin.Wait(s.ctx())
			for _, part := range []string{`pool "p"`, "slice 2", "s2-1", field} {
				require.ErrorContains(t, err, part)
			}
			assert.Equal(t, []string{"s0-1", "s1-0", "s1-1"}, s.names("p"))
			assert.Len(t, s.pool("p").Devices()[1].Taints, 1)
			status := plugin.Status().Pools["p"]
			assert.Equal(t, resourceslice.StateFailed, status.State)
			assert.Equal(t, [2]int{5, 3}, [2]int{status.DevicesWanted, status.DevicesPublished})
			stop()

			s.wipe(node.Name)
			s.eventually("the held pool is restored", func() bool { return s.pool("p").Complete() })
			assert.Equal(t, []string{"s0-1", "s1-0", "s1-1"}, s.names("p"))

			require.NoError(t, plugin.UpdatePool("p", fixture.Pool(3, 2)))
			plugin.settle()
			assert.Len(t, s.names("p"), 6)
		})
	}
}

func TestARejectedNewPoolLeavesNothingBehind(t *testing.T) {
	s := newScenario(t)
	s.needsRequestPolicies()
	pool := fixture.SharedPool(3, 1)
	spoil(&pool.Slices[2].Devices[0])
	central := s.start(resourceslice.Options{Resources: fixture.Only("p", pool), SyncDelay: new(never)})
	require.True(t, apierrors.IsInvalid(central.Wait(s.ctx())))
	assert.Empty(t, s.pool("p"))

	central.Reset()
	time.Sleep(quietPeriod)
	assert.Empty(t, central.Requests())
	assert.Equal(t, []string{"s2-0"}, awaitReport[*resourceslice.RefusedError](central).Devices)
	assert.Len(t, central.reported(), 1)
}

func TestARejectionThatTheDryRunMissedIsRolledBack(t *testing.T) {
	s := newScenario(t)
	central := s.publish(nil, fixture.SharedPool(2, 1))
	s.always(consistent)
	central.Intercept(func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		if wire.Describe(r).IsWrite() && r.Method == http.MethodPost {
			return wire.Reply(r, http.StatusUnprocessableEntity, metav1.StatusReasonInvalid), nil
		}
		return next.RoundTrip(r)
	})
	require.NoError(t, central.UpdatePool("p", fixture.SharedPool(3, 1)))
	require.True(t, apierrors.IsInvalid(central.Wait(s.ctx())))
	require.NoError(t, s.pool("p").Usable())
	assert.Equal(t, []string{"s0-0", "s1-0"}, s.names("p"))
}

func TestATaintReachesAFullSliceThatCannotHoldIt(t *testing.T) {
	s := newScenario(t)
	s.needsTaints()
	pool := fixture.SharedPool(1, 100)
	central := s.publish(nil, pool)
	pool.Slices[0].Devices[70].Taints = []resourceapi.DeviceTaint{fixture.Unhealthy}
	require.NoError(t, central.UpdatePool("p", pool))
	assert.Equal(t, s.cp.Minor > 34, apierrors.IsInvalid(central.Wait(s.ctx())))
	require.NoError(t, s.pool("p").Usable())
	assert.True(t, resourceslice.DevicesDeepEqual(pool.Slices[0].Devices, s.pool("p").Devices()))
}

func TestForbiddenWritesAreReportedUntilTheRightIsGranted(t *testing.T) {
	s := newScenario(t)
	s.grant("", sliceRights("list", "watch"))
	central := s.startAs(s.user(), resourceslice.Options{Resources: fixture.Only("p", fixture.SharedPool(1, 1)), SyncDelay: new(time.Second)})
	require.True(t, apierrors.IsForbidden(central.Wait(s.ctx())))
	require.True(t, apierrors.IsForbidden(central.Ready(nil)))
	s.grant("", sliceRights("create"))
	s.eventually("the pool is published", func() bool { return central.Ready(nil) == nil })
}

func TestAnUnreachableServerIsReportedUntilItIsBack(t *testing.T) {
	t.Parallel()
	s := scenarioOn(t, private(t, controlplane.Options{}))
	central := s.publish(nil, fixture.SharedPool(1, 1))
	require.NoError(t, s.cp.StopAPIServer())
	s.eventually("readiness says why", func() bool { return strings.Contains(fmt.Sprint(central.Ready(nil)), "connection refused") })

	require.NoError(t, central.UpdatePool("p", fixture.SharedPool(1, 2)))
	ctx, cancel := context.WithTimeout(t.Context(), quietPeriod)
	defer cancel()
	err := central.Wait(ctx)
	assert.ErrorIs(t, err, context.DeadlineExceeded)
	assert.ErrorContains(t, err, "connection refused")

	require.NoError(t, s.cp.StartAPIServer(controlplane.Assets(), controlplane.Options{}))
	s.eventually("the controller is ready", func() bool { return central.Ready(nil) == nil })
	assert.Len(t, s.names("p"), 2)
}

func TestACreateThatCommitsAfterItsReplyIsLostMakesNoDuplicate(t *testing.T) {
	s := newScenario(t)
	s.always(consistent)
	central, options := s.options(s.cp.Config, resourceslice.Options{Resources: fixture.Only("p", fixture.SharedPool(1, 1))})
	late := make(chan func(), 1)
	var once atomic.Bool
	central.Intercept(func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		if !wire.Describe(r).IsWrite() || once.Swap(true) {
			return next.RoundTrip(r)
		}
		late <- detach(r, next)
		return nil, errLost
	})
	central.run(options)
	central.settle()
	(<-late)()
	assert.Len(t, s.pool("p"), 1)
}

// detach returns a function that delivers a request whose sender has given up.
func detach(r *http.Request, next http.RoundTripper) func() {
	copied := r.Clone(context.WithoutCancel(r.Context()))
	if r.GetBody != nil {
		copied.Body, _ = r.GetBody()
	}
	return func() {
		if response, err := next.RoundTrip(copied); err == nil {
			_ = response.Body.Close()
		}
	}
}

func TestAHalfWrittenGenerationIsFinishedAfterACrash(t *testing.T) {
	s := newScenario(t)
	node := s.node("a")
	first := s.publish(node, fixture.Pool(16, 2))
	s.always(consistent)

	var allowed atomic.Int64
	allowed.Store(4)
	first.Intercept(func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		if wire.Describe(r).IsWrite() && allowed.Add(-1) < 0 {
			return nil, errLost
		}
		return next.RoundTrip(r)
	})
	require.NoError(t, first.UpdatePool("p", fixture.Pool(17, 2)))
	s.eventually("four writes are in", func() bool { return len(s.pool("p").Newest()) == 4 })
	first.Stop()

	second := s.start(resourceslice.Options{Owner: node, Resources: fixture.Only("p", fixture.Pool(17, 2))})
	assert.Equal(t, 13, second.settle())
	assert.EqualValues(t, 2, s.pool("p").Generation())
	assert.NoError(t, s.pool("p").Usable())
}

func TestInstancesThatDisagreeSlowDownAndReportIt(t *testing.T) {
	s := newScenario(t)
	node := s.node("a")
	s.always(usable)
	a := s.start(resourceslice.Options{Owner: node, Resources: fixture.Only("p", fixture.Pool(1, 1))})
	require.NoError(t, a.Wait(s.ctx()))
	started := time.Now()
	b := s.start(resourceslice.Options{Owner: node, Resources: fixture.Only("p", fixture.Pool(1, 2))})

	time.Sleep(time.Until(started.Add(10 * time.Second)))
	assert.LessOrEqual(t, a.Writes()+b.Writes(), 8)
	assert.Equal(t, "p", awaitReport[*resourceslice.RivalError](a).Pool)
	assert.NotEmpty(t, awaitReport[*resourceslice.RivalError](b).Manager)
}

func TestAServerThatRejectsBurstsGetsOnlyOne(t *testing.T) {
	s := newScenario(t)
	s.publish(nil, fixture.SharedPool(60, 1)).Stop()
	config, lift, err := s.cp.Confine(s.ctx(), s.id)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, lift()) })

	central, options := s.options(config, resourceslice.Options{Resources: fixture.Only("p", fixture.SharedPool(61, 1))})
	var rejected atomic.Int64
	central.Intercept(func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		response, err := next.RoundTrip(r)
		if err == nil && response.StatusCode == http.StatusTooManyRequests {
			rejected.Add(1)
		}
		return response, err
	})
	central.run(options)
	central.settle()
	assert.Len(t, s.names("p"), 61)
	assert.Less(t, rejected.Load(), int64(50), "one burst is 32 writes")
}

func TestAWatchThatAProxyHangsUpOnIsNotHealthy(t *testing.T) {
	s := newScenario(t)
	central, options := s.options(s.cp.Config, resourceslice.Options{Resources: fixture.Only("p", fixture.SharedPool(1, 1))})
	var mended atomic.Bool
	central.Intercept(func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		if r.URL.Query().Has("watch") && !mended.Load() {
			return nil, io.EOF
		}
		return next.RoundTrip(r)
	})
	central.run(options)
	s.eventually("the pool is published", func() bool { return len(s.pool("p")) == 1 })
	assert.ErrorContains(t, central.Ready(nil), "before the watch was open")

	mended.Store(true)
	s.eventually("the controller is ready", func() bool { return central.Ready(nil) == nil })
}
