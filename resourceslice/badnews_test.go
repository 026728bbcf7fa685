package resourceslice_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/slicekeeper/slicekeeper/internal/testcluster/fixture"
	"github.com/slicekeeper/slicekeeper/internal/testcluster/memserver"
	"github.com/slicekeeper/slicekeeper/resourceslice"
)

// promptly is how long bad news may take once a write is possible.
const promptly = 5 * time.Second

func (w *world) backlog(c *resourceslice.Controller) {
	for i := range 200 {
		require.NoError(w, c.UpdatePool(fmt.Sprint("backlog-", i), poolOf([]string{"other"})))
	}
	w.pass(3 * time.Second)
}

// failFirst fails the first writes to the pool "p" for which when is true.
func (w *world) failFirst(times int64, err error, when func(memserver.Request) bool) {
	var failed atomic.Int64
	w.Admit(func(r memserver.Request) error {
		if r.IsWrite() && inPool(r, "p") && when(r) && failed.Add(1) <= times {
			return err
		}
		return nil
	})
}

func always(memserver.Request) bool { return true }

var badNews = map[string]func(*resourceslice.Controller) error{
	"a health taint":    func(c *resourceslice.Controller) error { return c.SetDeviceTaint("p", "a", fixture.Unhealthy) },
	"a submitted taint": func(c *resourceslice.Controller) error { return c.UpdatePool("p", sketch("a! b")) },
	"a removal":         func(c *resourceslice.Controller) error { return c.UpdatePool("p", sketch("b")) },
	"a removed pool":    func(c *resourceslice.Controller) error { c.RemovePool("p"); return nil },
}

func TestBadNewsOvertakesABacklogAndStaysUrgentAfterAFailure(t *testing.T) {
	for name, send := range badNews {
		for failure, err := range map[string]error{
			"no failure": nil, "a 429": apierrors.NewTooManyRequests("busy", 0), "a long Retry-After": apierrors.NewTooManyRequests("busy", 45), "a lost write": errBroken,
		} {
			t.Run(name+", "+failure, func(t *testing.T) {
				simulate(t, func(w *world) {
					c := w.start(resourceslice.Options{KubeClient: w.Client(5, 10), Resources: fixture.Only("p", sketch("a b"))})
					w.backlog(c)
					w.failFirst(1, err, always)
					require.NoError(w, send(c))
					w.pass(promptly)
					assert.NotContains(w, w.offered("p"), "a")
				})
			})
		}
	}
}

func TestBadNewsIsUrgentAtTheStart(t *testing.T) {
	for name, send := range badNews {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(w *world) {
				pools := map[string]resourceslice.Pool{"p": sketch("a b")}
				for i := range 100 {
					pools[fmt.Sprint("changed-", i)] = sketch("x")
				}
				w.start(resourceslice.Options{Resources: set(pools)}).Stop()
				for i := range 100 {
					pools[fmt.Sprint("changed-", i)], pools[fmt.Sprint("new-", i)] = sketch("x+"), sketch("y")
				}
				c, err := resourceslice.New(w.complete(resourceslice.Options{KubeClient: w.Client(5, 10), Resources: set(pools)}))
				require.NoError(w, err)
				require.NoError(w, send(c))
				go func() { assert.NoError(w, c.Start(w.Context())) }()
				w.pass(promptly)
				assert.NotContains(w, w.offered("p"), "a")
			})
		})
	}
}

func TestBadNewsFollowsALostCreateThatLandsWhileTheWatchIsDown(t *testing.T) {
	for name, send := range badNews {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(w *world) {
				c := w.start(resourceslice.Options{})
				var outage atomic.Bool
				outage.Store(true)
				w.Admit(func(r memserver.Request) error {
					if outage.Load() || r.Verb == "watch" || r.Verb == "list" && !strings.Contains(r.FieldSelector, "spec.pool.name") {
						return errBroken
					}
					return nil
				})
				w.BreakWatches()
				require.NoError(w, c.UpdatePool("p", sketch("a b")))
				_, err := w.Apply(w.takeWrites()[0])
				require.NoError(w, err)
				w.pass(time.Second)

				require.NoError(w, send(c))
				w.pass(50 * time.Second)
				outage.Store(false)
				w.pass(promptly)
				assert.NotContains(w, w.offered("p"), "a")
			})
		})
	}
}

func TestBadNewsDoesNotWaitForALongChange(t *testing.T) {
	for _, pool := range []string{"p", "other"} {
		for phase, after := range map[string]time.Duration{"early": 3 * time.Second, "late": 40 * time.Second} {
			t.Run(pool+" pool, "+phase, func(t *testing.T) {
				simulate(t, func(w *world) {
					small := fixture.SharedPool(128, 1)
					c := w.start(resourceslice.Options{KubeClient: w.Client(5, 10), Resources: set(map[string]resourceslice.Pool{"p": small, "other": small})})
					require.NoError(w, c.Wait(w.Context()))
					require.NoError(w, c.UpdatePool(pool, fixture.SharedPool(129, 2)))
					w.pass(after)

					require.NoError(w, c.SetDeviceTaint("p", "s0-0", fixture.Unhealthy))
					w.pass(promptly)
					assert.NotContains(w, w.offered("p"), "s0-0")
					require.NoError(w, c.Wait(w.Context()))
					assert.Len(w, w.names(pool), 2*129)
				})
			})
		}
	}
}

func TestBadNewsDoesNotWaitForRequestsThatHang(t *testing.T) {
	for name, test := range map[string]struct {
		qps   float32
		hangs func(memserver.Request) bool
	}{
		"with the only worker": {5, func(r memserver.Request) bool { return inPool(r, "q") && !strings.HasPrefix(r.Name, "00000") }},
		"with all slots":       {-1, func(r memserver.Request) bool { return inPool(r, "q") && !strings.HasPrefix(r.Name, "00000") }},
		"its own dry runs":     {-1, func(r memserver.Request) bool { return r.DryRun }},
		"its own list":         {-1, func(r memserver.Request) bool { return r.Verb == "list" }},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(w *world) {
				c := w.start(resourceslice.Options{KubeClient: w.Client(test.qps, 10), Resources: fixture.Only("p", sketch("a b c d|e"))})
				w.StallWatches(true)
				w.edit(1, func(s *resourceapi.ResourceSlice) { s.Labels = map[string]string{"causes": "a-conflict"} })
				w.Admit(func(r memserver.Request) error {
					if test.hangs(r) {
						<-r.Cancelled()
						return context.Canceled
					}
					return nil
				})
				require.NoError(w, c.UpdatePool("q", fixture.SharedPool(64, 1)))
				require.NoError(w, c.UpdatePool("p", sketch("a b c d|e+|f")))
				for _, device := range []string{"a", "b", "c", "d"} {
					w.pass(time.Second)
					require.NoError(w, c.SetDeviceTaint("p", device, fixture.Unhealthy))
					w.pass(promptly)
					assert.NotContains(w, w.offered("p"), device)
				}
			})
		})
	}
}

func TestAnEvictionSurvivesARunOfBadLuck(t *testing.T) {
	simulate(t, func(w *world) {
		c := w.publish(sketch("a b|c"))
		w.failFirst(11, apierrors.NewInternalError(errBroken), func(r memserver.Request) bool { return strings.HasPrefix(r.Name, "00000") })
		require.NoError(w, c.SetDeviceTaint("p", "a", fixture.Failed))
		w.pass(25 * time.Second)
		assert.Equal(w, []string{"a", "b", "c"}, w.names("p"))
		assert.Equal(w, []string{"b", "c"}, w.offered("p"))
	})
}

func TestBadNewsInAnAtomicChangeGoesAheadOfIt(t *testing.T) {
	simulate(t, func(w *world) {
		c := w.publish(sketch("a|b"))
		w.refuseDevice("refused")
		changed := sketch("new|b refused")
		changed.Generation = 5
		require.NoError(w, c.UpdatePool("p", changed))
		require.Error(w, c.Wait(w.Context()))
		assert.Equal(w, []string{"b"}, w.offered("p"))
		assert.Len(w, w.takeWrites(), 1)
	})
}

func TestALargePoolGrowsAndGetsItsTaintWhileRequestsFail(t *testing.T) {
	simulate(t, func(w *world) {
		c := w.publish(fixture.SharedPool(128, 1))
		var mu sync.Mutex
		r := rand.New(rand.NewPCG(1, 0))
		w.Admit(func(request memserver.Request) error {
			mu.Lock()
			defer mu.Unlock()
			if request.Slice != nil && r.IntN(20) == 0 {
				return apierrors.NewInternalError(errBroken)
			}
			return nil
		})
		require.NoError(w, c.UpdatePool("p", fixture.SharedPool(129, 2)))
		require.NoError(w, c.SetDeviceTaint("p", "s0-0", fixture.Unhealthy))
		w.pass(promptly)
		require.NoError(w, c.Ready(nil))
		assert.Len(w, w.offered("p"), 2*129-1)
		assert.Less(w, len(w.TakeRequests()), 3*129, "dry runs that have passed are not repeated")
	})
}

func TestABusyPoolWithARefusedDeviceGetsItsTaint(t *testing.T) {
	for _, skip := range []bool{false, true} {
		simulate(t, func(w *world) {
			c := w.start(resourceslice.Options{KubeClient: w.Client(5, 10)})
			inventory := resourceslice.Inventory{AllNodes: true, SkipInvalid: skip, Devices: fixture.Devices("d", 256)}
			require.NoError(w, c.UpdateInventory("p", inventory))
			require.NoError(w, c.Wait(w.Context()))
			w.refuseDevice("d-259")

			inventory.Devices = fixture.Devices("d", 260)
			for tick := range 15 {
				fixture.SetString(&inventory.Devices[5], "model", fmt.Sprint(tick))
				require.NoError(w, c.UpdateInventory("p", inventory))
				if w.pass(time.Second); tick == 9 {
					require.NoError(w, c.SetDeviceTaint("p", "d-100", fixture.Unhealthy))
					w.TakeRequests()
				}
			}
			assert.Len(w, w.offered("p"), map[bool]int{false: 255, true: 258}[skip])
			assert.NotContains(w, w.offered("p"), "d-100")
			assert.Less(w, len(w.TakeRequests()), 10, "the refusal is remembered")
		})
	}
}

func TestAMalformedTaintTakesItsDeviceOffOffer(t *testing.T) {
	for name, taint := range map[string]resourceapi.DeviceTaint{
		"key":    {Key: strings.Repeat("x", 64), Effect: resourceapi.DeviceTaintEffectNoExecute},
		"value":  {Key: "k", Value: "too hot", Effect: resourceapi.DeviceTaintEffectNoSchedule},
		"effect": {Key: "k", Effect: "noschedule"},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(w *world) {
				pool := sketch("S|whole:SS half:S a b")
				c := w.publish(pool)
				require.Error(w, c.SetDeviceTaint("p", "half", taint))
				assert.Equal(w, []string{"whole", "a", "b"}, w.offered("p"))
				assert.Contains(w, w.names("p"), "half")

				pool.Slices[1].Devices[2].Taints = []resourceapi.DeviceTaint{taint}
				require.Error(w, c.UpdatePool("p", pool))
				assert.Equal(w, []string{"whole", "b"}, w.offered("p"))
			})
		})
	}
}

func TestAFlappingTaintStarvesNothing(t *testing.T) {
	simulate(t, func(w *world) {
		c := w.start(resourceslice.Options{KubeClient: w.Client(5, 10), Resources: set(map[string]resourceslice.Pool{"p": sketch("s0-0"), "q": sketch("b")})})
		for i := range 300 {
			taint := fixture.Unhealthy
			taint.Value = fmt.Sprint(i)
			require.NoError(w, c.SetDeviceTaint("p", "s0-0", taint))
			if w.pass(100 * time.Millisecond); i == 50 {
				w.delete(1)
				require.NoError(w, c.UpdatePool("p", fixture.SharedPool(20, 1)))
			}
		}
		assert.Equal(w, []string{"b"}, w.names("q"), "another pool's repair")
		assert.Len(w, w.names("p"), 20, "its own pool's growth")
	})
}

func TestAHalfWrittenPoolStaysAheadOfABacklog(t *testing.T) {
	simulate(t, func(w *world) {
		c := w.start(resourceslice.Options{KubeClient: w.Client(5, 10), Resources: fixture.Only("p", fixture.SharedPool(2, 1))})
		w.failFirst(2, apierrors.NewInternalError(errBroken), func(r memserver.Request) bool { return strings.HasPrefix(r.Name, "00001") })
		require.NoError(w, c.UpdatePool("p", fixture.SharedPool(3, 1)))
		w.backlog(c)
		w.pass(2 * time.Second)
		assert.Equal(w, 3, c.Status().Pools["p"].DevicesPublished)
	})
}

// slowRules takes a tenth of a second for each device, whatever its context says.
type slowRules struct{ reload chan struct{} }

func (s slowRules) Run(ctx context.Context, update func(resourceslice.FilterFunc, error)) {
	for {
		update(func(context.Context, string, *resourceapi.Device) (string, error) {
			time.Sleep(100 * time.Millisecond)
			return "", nil
		}, nil)
		select {
		case <-ctx.Done():
			return
		case <-s.reload:
		}
	}
}

func TestNeitherBadNewsNorStopWaitsForRules(t *testing.T) {
	simulate(t, func(w *world) {
		rules := slowRules{reload: make(chan struct{})}
		c := w.start(resourceslice.Options{Filter: rules, Resources: fixture.Only("p", fixture.SharedPool(4, 50))})
		require.NoError(w, c.Wait(w.Context()))
		rules.reload <- struct{}{}
		require.NoError(w, c.SetDeviceTaint("p", "s3-49", fixture.Unhealthy))
		w.pass(promptly)
		assert.NotContains(w, w.offered("p"), "s3-49")

		started := time.Now()
		c.Stop()
		assert.LessOrEqual(w, time.Since(started), 100*time.Millisecond)
	})
}

func TestADeviceLeavesAPoolThatCannotBeDeleted(t *testing.T) {
	for _, err := range []error{errForbidden, errInvalid} {
		simulate(t, func(w *world) {
			c := w.publish(sketch("a|b"))
			w.Admit(func(r memserver.Request) error { return map[string]error{"delete": err}[r.Verb] })
			c.RemovePool("p")
			require.ErrorAs(w, c.Wait(w.Context()), new(*resourceslice.RefusedError))
			assert.Empty(w, w.names("p"))
		})
	}
}
