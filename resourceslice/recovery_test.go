package resourceslice_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr/funcr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"github.com/slicekeeper/slicekeeper/internal/controller"
	"github.com/slicekeeper/slicekeeper/internal/controller/desired"
	"github.com/slicekeeper/slicekeeper/internal/testcluster/fixture"
	"github.com/slicekeeper/slicekeeper/internal/testcluster/memserver"
	"github.com/slicekeeper/slicekeeper/owner"
	"github.com/slicekeeper/slicekeeper/resourceslice"
)

func TestALostWriteIsFencedHoweverLongTheServerIsBusy(t *testing.T) {
	simulate(t, func(w *world) {
		c := w.publish(sketch("a|b"))
		deliver := w.loseNextWrite()
		require.NoError(w, c.UpdatePool("p", sketch("a x|b")))
		w.takeWrites()
		w.failWrites("", apierrors.NewTooManyRequests("busy", 0))
		require.NoError(w, c.UpdatePool("p", sketch("a|b x")))
		w.pass(time.Hour)
		w.Admit(nil)
		require.NoError(w, c.Wait(w.Context()))
		assert.Error(w, deliver())
	})
}

func TestNoWriteCompletesAPoolWithoutItsDevices(t *testing.T) {
	simulate(t, func(w *world) {
		c := w.publish(sketch("S|a:S|b:S"))
		var emptied atomic.Bool
		w.Observe(func(_ watch.EventType, slice *resourceapi.ResourceSlice) {
			emptied.CompareAndSwap(false, len(slice.Spec.Devices)+len(slice.Spec.SharedCounters) == 0)
		})
		deliver := w.loseNextWrite()
		w.delete(2)
		w.takeWrites()
		require.NoError(w, c.SetDeviceTaint("p", "a", fixture.Unhealthy))
		require.NoError(w, c.Wait(w.Context()))
		assert.Error(w, deliver())
		assert.False(w, emptied.Load())
		assert.Equal(w, []string{"b"}, w.offered("p"))
	})
}

func TestALostCreateCannotLandInTheGenerationOfNewerInput(t *testing.T) {
	simulate(t, func(w *world) {
		c := w.publish(sketch("a|b|x"))
		w.loseNextWrite()
		w.delete(2)
		w.takeWrites()
		require.NoError(w, c.UpdatePool("p", sketch("a x|b|c")))
		require.NoError(w, c.Wait(w.Context()))
		assert.EqualValues(w, 2, c.Status().Pools["p"].Generation)
	})
}

func TestAnErrorThatOneSliceAlwaysGetsIsARefusal(t *testing.T) {
	for name, err := range map[string]error{
		"too large for etcd": apierrors.NewInternalError(errors.New("etcdserver: request is too large")),
		"any other 500":      apierrors.NewInternalError(errBroken),
		"a proxy's reset":    errBroken,
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(w *world) {
				c := w.publish(sketch("a|b"))
				w.Admit(func(r memserver.Request) error {
					return map[bool]error{true: err}[r.IsWrite() && r.Slice != nil && slices.Contains(fixture.Names(r.Slice.Spec.Devices), "c")]
				})
				started := time.Now()
				require.NoError(w, c.UpdatePool("p", sketch("a|b|c")))
				require.ErrorAs(w, c.Wait(w.Context()), new(*resourceslice.RefusedError))
				assert.Less(w, time.Since(started), 15*time.Second)
				rolledBack := c.Status().Pools["p"]
				assert.Equal(w, 2, rolledBack.DevicesPublished)

				w.pass(time.Hour)
				assert.Equal(w, rolledBack.Generation, c.Status().Pools["p"].Generation, "further tries leave the pool alone")
				w.Admit(nil)
				w.pass(5 * time.Minute)
				assert.NoError(w, c.Ready(nil))
			})
		})
	}
}

func TestAnOutageIsNoRefusal(t *testing.T) {
	simulate(t, func(w *world) {
		c := w.publish(sketch("a|b"))
		var port atomic.Int64
		w.Admit(func(r memserver.Request) error {
			if r.Slice == nil {
				return nil
			}
			return []error{fmt.Errorf("read tcp 127.0.0.1:%d: reset", port.Add(1)), apierrors.NewInternalError(errBroken)}[port.Load()%2]
		})
		require.NoError(w, c.UpdatePool("p", sketch("a+|b")))
		w.pass(time.Hour)
		assert.Equal(w, resourceslice.StatePending, c.Status().Pools["p"].State)
		assert.Len(w, w.errors(), 1, "it is reported once, in whatever words it comes")
	})
}

func TestAnOutageOfTheWatchIsReportedOnce(t *testing.T) {
	simulate(t, func(w *world) {
		w.publish(sketch("a"))
		var port atomic.Int64
		w.Admit(func(memserver.Request) error { return fmt.Errorf("read tcp 127.0.0.1:%d: reset", port.Add(1)) })
		w.BreakWatches()
		w.pass(time.Hour)
		assert.Len(w, w.errors(), 1)
	})
}

// busy answers every write as API priority and fairness does.
type busy struct{ *memserver.Server }

func (b busy) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.Method == http.MethodGet {
		return b.Server.RoundTrip(r)
	}
	return &http.Response{StatusCode: http.StatusTooManyRequests, Header: http.Header{"Retry-After": {"4"}}, Body: http.NoBody}, nil
}

func TestSustainedThrottlingIsReportedAsWhatItIs(t *testing.T) {
	simulate(t, func(w *world) {
		client := kubernetes.NewForConfigOrDie(&rest.Config{Transport: busy{w.Server}, QPS: -1})
		w.start(resourceslice.Options{KubeClient: client, Resources: fixture.Only("p", sketch("a"))})
		w.pass(10 * time.Minute)
		require.Len(w, w.errors(), 1)
		assert.True(w, apierrors.IsTooManyRequests(w.errors()[0]), w.errors()[0])
	})
}

func TestARightThatIsGrantedLateTakesEffectSoon(t *testing.T) {
	for _, verb := range []string{"get", "create"} {
		simulate(t, func(w *world) {
			w.Admit(func(r memserver.Request) error { return map[string]error{verb: errForbidden}[r.Verb] })
			c := w.start(resourceslice.Options{Owner: owner.Node("n"), Resources: fixture.Only("p", fixture.Pool(2, 1))})
			require.True(w, apierrors.IsForbidden(c.Wait(w.Context())))
			w.pass(2 * time.Second)
			w.Admit(nil)
			w.pass(4 * time.Second)
			assert.NoError(w, c.Ready(nil), verb)
			assert.Len(w, w.errors(), 1)
		})
	}
}

func TestWaitNoticesAWipeWhileTheWatchWasDown(t *testing.T) {
	simulate(t, func(w *world) {
		c := w.publish(sketch("a"))
		w.Admit(func(memserver.Request) error { return errBroken })
		w.BreakWatches()
		w.pass(5 * time.Second)
		w.wipe()

		ctx, cancel := context.WithTimeout(w.Context(), 10*time.Minute)
		defer cancel()
		time.AfterFunc(time.Second, func() { w.failWrites("", apierrors.NewInternalError(errBroken)) })
		assert.ErrorIs(w, c.Wait(ctx), context.DeadlineExceeded)
	})
}

func TestStopReturnsWhileTheErrorHandlerWithdraws(t *testing.T) {
	simulate(t, func(w *world) {
		controller, withdrawn := make(chan *resourceslice.Controller, 1), make(chan error, 1)
		c := w.start(resourceslice.Options{
			Resources:    fixture.Only("p", sketch("a")),
			ErrorHandler: func(context.Context, error, string) { withdrawn <- (<-controller).Withdraw(context.Background()) },
		})
		controller <- c
		w.Admit(func(memserver.Request) error { time.Sleep(time.Second); return nil })
		c.Update(fixture.Only("p", sketch("a a")))
		synctest.Wait()
		c.Stop()
		assert.NoError(w, <-withdrawn)
		assert.Empty(w, w.Slices())
	})
}

func TestOneListServesManyConflictsOnAnOlderServer(t *testing.T) {
	simulate(t, func(w *world) {
		all := func(words string) *resourceslice.DriverResources {
			pools := map[string]resourceslice.Pool{}
			for i := range 100 {
				pools[fmt.Sprint("p", i)] = sketch(words)
			}
			return set(pools)
		}
		c := w.start(resourceslice.Options{Resources: all("a")})
		w.StallWatches(true)
		for i := range 100 {
			w.edit(i, func(s *resourceapi.ResourceSlice) { s.Labels = map[string]string{"theirs": "x"} })
		}
		var lists atomic.Int64
		w.Admit(func(r memserver.Request) error {
			if strings.Contains(r.FieldSelector, "spec.pool.name") {
				return apierrors.NewBadRequest("field label not supported")
			} else if r.Verb == "list" {
				lists.Add(1)
			}
			return nil
		})
		c.Update(all("a+"))
		require.NoError(w, c.Wait(w.Context()))
		assert.EqualValues(w, 1, lists.Load())
	})
}

func TestClearingAHealthyDeviceDoesNotRetryARefusedPool(t *testing.T) {
	simulate(t, func(w *world) {
		c := w.publish(sketch("a! b"))
		w.failWrites("", errInvalid)
		for range 600 {
			require.NoError(w, c.UpdatePool("p", sketch("a! b refused")))
			require.NoError(w, c.ClearDeviceTaint("p", "b", fixture.Unhealthy.Key))
			w.pass(time.Second)
		}
		assert.Less(w, len(w.takeWrites()), 10)
	})
}

func TestAPoolThatAppearsOutsideTheWholeSetIsDeleted(t *testing.T) {
	simulate(t, func(w *world) {
		w.publish(sketch("a"))
		stray := w.Slices()[0]
		stray.Name, stray.Spec.Pool.Name, stray.UID = "stray", "q", ""
		_, err := w.Apply(memserver.Request{Verb: "create", Name: stray.Name, Slice: &stray})
		require.NoError(w, err)
		assert.Empty(w, w.names("q"))
	})
}

func TestTheLateCreatesOfACrashedInstanceAreNoRival(t *testing.T) {
	simulate(t, func(w *world) {
		w.publish(sketch("a|b|c|d")).Stop()
		late := w.Slices()
		w.wipe()
		w.start(resourceslice.Options{Resources: set(nil)})
		for _, slice := range late {
			slice.UID, slice.ResourceVersion = "", ""
			_, err := w.Apply(memserver.Request{Verb: "create", Name: slice.Name, Slice: &slice})
			require.NoError(w, err)
			assert.Empty(w, w.names("p"))
		}
		assert.Empty(w, w.errors())
	})
}

func TestOurOwnLateCreatesAreNoRival(t *testing.T) {
	simulate(t, func(w *world) {
		w.failWrites("p", errBroken)
		c := w.start(resourceslice.Options{Resources: fixture.Only("p", sketch("a"))})
		w.pass(time.Second)
		late := w.takeWrites()
		require.Greater(w, len(late), 2)
		w.Admit(nil)
		c.RemovePool("p")
		w.pass(promptly)
		for _, create := range late {
			_, err := w.Apply(create)
			require.NoError(w, err)
			assert.Empty(w, w.names("p"))
		}
	})
}

func TestTheLogSaysWhatChangedAndWhy(t *testing.T) {
	for verbosity, want := range map[int][]string{
		1: nil,
		2: {`"Updating pool" .* "pool"="p" "reason"="the input`, `"to"="Published"`, `"reason"="someone else has deleted slices"`, `"to"="Published"`},
		4: {"Updating pool", `"verb"="create" "slice"="00000-d-example-p-`, "Published", "Updating pool", `"verb"="create"`, "Published"},
	} {
		simulate(t, func(w *world) {
			lines := make(chan string, 100)
			logger := funcr.New(func(_, line string) {
				if strings.Contains(line, `"pool"`) {
					lines <- line
				}
			}, funcr.Options{Verbosity: verbosity})
			c, err := resourceslice.StartController(klog.NewContext(w.Context(), logger), w.complete(resourceslice.Options{Resources: fixture.Only("p", sketch("a"))}))
			require.NoError(w, err)
			defer c.Stop()
			synctest.Wait()
			w.wipe()
			synctest.Wait()
			require.Len(w, lines, len(want))
			for _, pattern := range want {
				assert.Regexp(w, pattern, <-lines)
			}
		})
	}
}

func TestAControllerFollowsItsRole(t *testing.T) {
	simulate(t, func(w *world) {
		c, err := resourceslice.New(w.complete(resourceslice.Options{Resources: fixture.Only("p", sketch("a"))}))
		require.NoError(w, err)
		set := (*controller.Controller)(c).SetRole
		set(desired.Role{StandBy: true})
		go func() { assert.NoError(w, c.Start(w.Context())) }()
		defer c.Stop()
		assert.NoError(w, c.Wait(w.Context()))
		assert.Empty(w, w.takeWrites())

		set(desired.Role{})
		assert.Equal(w, []string{"a"}, w.names("p"))
		set(desired.Role{Withdrawn: errBroken})
		assert.ErrorIs(w, c.Wait(w.Context()), errBroken)
		assert.ErrorIs(w, c.Ready(nil), errBroken)
		assert.Empty(w, w.Slices())
	})
}

func TestARetryStartsWithTheSliceThatWasRefusedLast(t *testing.T) {
	simulate(t, func(w *world) {
		c := w.publish(sketch("a|b"))
		w.Admit(func(r memserver.Request) error {
			tooLarge := r.IsWrite() && r.Slice != nil && slices.Contains(fixture.Names(r.Slice.Spec.Devices), "large")
			return map[bool]error{true: apierrors.NewInternalError(errors.New("etcdserver: request is too large"))}[tooLarge]
		})
		for _, text := range []string{"a large|b", "a|b|large"} {
			require.NoError(w, c.UpdatePool("p", sketch(text)))
			require.Error(w, c.Wait(w.Context()))
		}
		before := w.Slices()
		w.pass(time.Hour)
		assert.Equal(w, before, w.Slices())
	})
}
