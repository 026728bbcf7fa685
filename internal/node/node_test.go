package node_test

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	clienttesting "k8s.io/client-go/testing"

	"github.com/slicekeeper/slicekeeper/internal/node"
	"github.com/slicekeeper/slicekeeper/internal/node/health"
	"github.com/slicekeeper/slicekeeper/internal/node/registration"
	"github.com/slicekeeper/slicekeeper/internal/testcluster/memserver"
	"github.com/slicekeeper/slicekeeper/resourceslice"
)

var (
	everything = node.Config{DeviceHealth: true, KeepPreparedDevices: true, SingleWriter: true}
	forbidden  = apierrors.NewForbidden(resourceapi.Resource("resourceslices"), "", assert.AnError)
	busy       = apierrors.NewTooManyRequests("busy", 0)
)

// inherit returns a pod that has yet to submit, and finds the devices a and b published.
func (w *world) inherit(config node.Config) *pod {
	earlier := w.start("earlier", node.Config{})
	earlier.scan("a b")
	require.Equal(w, "a b", w.after(time.Second))
	earlier.stop()
	return w.start("later", config)
}

// missing returns a pod whose scan has lost the device a, which a claim has.
func (w *world) missing(pods ...types.UID) *pod {
	p := w.start("pod", everything)
	p.scan("a b")
	require.NoError(w, p.prepare(w.claim("a", pods...)))
	p.scan("b")
	require.Equal(w, "a! b", w.after(time.Second))
	return p
}

func TestBadNewsForAnEarlierInstancesSlices(t *testing.T) {
	for name, test := range map[string]func(*pod){
		"it is written, and the pool stays unknown": func(p *pod) {
			assert.Equal(p, "a! b", p.after(time.Second))
			assert.NoError(p, p.node.Wait(p.Context()))
			assert.Empty(p, p.Status().Pools)
		},
		"only a submission lifts it": func(p *pod) {
			p.after(time.Second)
			p.report(health.Healthy, "a")
			assert.Equal(p, "a! b", p.after(time.Minute))
			p.scan("a b")
			assert.Equal(p, "a b", p.after(time.Second))
		},
		"a wipe is not undone": func(p *pod) {
			p.after(time.Second)
			p.wipe()
			assert.Empty(p, p.after(time.Hour))
		},
		"it is tried again after a denial": func(p *pod) {
			p.after(time.Second)
			p.failures.Store("update resourceslices", forbidden)
			p.report(health.Unhealthy, "b")
			assert.ErrorIs(p, p.node.Wait(p.Context()), forbidden)
			p.failures.Clear()
			assert.Equal(p, "a! b!", p.after(time.Minute))
		},
		"it is not written once it is taken back": func(p *pod) {
			p.after(time.Second)
			p.failures.Store("update resourceslices", busy)
			p.report(health.Unhealthy, "b")
			p.after(10 * time.Second)
			p.report(health.Healthy, "b")
			p.after(time.Minute)
			p.failures.Clear()
			assert.Equal(p, "a! b", p.after(time.Hour))
		},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(w *world) {
				p := w.inherit(everything)
				p.report(health.Unhealthy, "a")
				test(p)
			})
		})
	}
}

func TestWithATimeoutOnlyBadNewsIsWrittenBeforeRegistration(t *testing.T) {
	scenario(t, func(w *world) {
		p := w.inherit(node.Config{DeviceHealth: true, RegistrationTimeout: time.Minute})
		p.scan("a b new")
		p.report(health.Unhealthy, "a")
		assert.Equal(t, "a! b", w.after(time.Second))
		w.wipe()
		assert.Empty(t, w.after(time.Second))

		ctx, cancel := context.WithTimeout(w.Context(), 10*time.Second)
		defer cancel()
		err := p.node.Wait(ctx)
		assert.ErrorIs(t, err, context.DeadlineExceeded)
		assert.ErrorIs(t, err, registration.ErrNotRegistered)
		assert.NoError(t, p.node.Live())

		time.AfterFunc(time.Second, func() { p.register(true) })
		assert.NoError(t, p.node.Wait(w.Context()))
		assert.Equal(t, "a! b new", w.after(0))
	})
}

func TestAfterTheTimeoutTheSlicesAreWithdrawn(t *testing.T) {
	scenario(t, func(w *world) {
		p := w.inherit(node.Config{RegistrationTimeout: time.Minute})
		assert.Equal(t, "a b", w.after(59*time.Second))
		assert.ErrorIs(t, p.node.Wait(w.Context()), registration.ErrNotRegistered)
		assert.Empty(t, w.after(time.Second))
		assert.ErrorIs(t, p.node.Live(), registration.ErrNotRegistered)
	})
}

func TestTheAuditForgetsOnlyAClaimThatIsKnownToHaveEnded(t *testing.T) {
	changed := func(change func(*resourceapi.ResourceClaim)) func(*world) {
		return func(w *world) {
			claim := w.claim("a")
			change(claim)
			w.store(claim)
		}
	}
	for name, test := range map[string]struct {
		event func(*world)
		want  string
	}{
		"nothing":       {func(*world) {}, "a! b"},
		"an outage":     {func(w *world) { w.failures.Store("get resourceclaims", assert.AnError) }, "a! b"},
		"a denial":      {func(w *world) { w.failures.Store("get resourceclaims", forbidden) }, "a! b"},
		"a 429":         {func(w *world) { w.failures.Store("get resourceclaims", busy) }, "a! b"},
		"deleted":       {func(w *world) { w.deleteClaim("a") }, "b"},
		"replaced":      {changed(func(c *resourceapi.ResourceClaim) { c.UID = "other" }), "b"},
		"deallocated":   {changed(func(c *resourceapi.ResourceClaim) { c.Status.Allocation = nil }), "b"},
		"other devices": {changed(func(c *resourceapi.ResourceClaim) { c.Status.Allocation.Devices.Results[0].Device = "b" }), "b"},
	} {
		scenario(t, func(w *world) {
			w.missing()
			test.event(w)
			assert.Equal(t, test.want, w.after(61*time.Second), name)
		})
	}
}

func TestAMissingDeviceOutlastsUnprepareWhileItsClaimCanPassOn(t *testing.T) {
	scenario(t, func(w *world) {
		p := w.missing("first")
		w.after(time.Hour)
		p.unprepare("a")
		assert.Equal(t, "a! b", w.after(time.Second))
		require.NoError(t, p.prepare(w.claim("a", "second")))
		assert.Equal(t, "a! b", w.after(time.Hour))

		p.unprepare("a")
		w.deleteClaim("a")
		assert.Equal(t, "b", w.after(4*time.Second))
	})
}

func TestClaimsWithoutUnprepareDoNotPileUp(t *testing.T) {
	scenario(t, func(w *world) {
		p := w.start("pod", node.Config{DeviceHealth: true})
		p.scan("a")
		for i := range 100 {
			require.NoError(t, p.prepare(w.claim(fmt.Sprint("d", i))))
			w.deleteClaim(fmt.Sprint("d", i))
		}
		w.after(time.Minute)
		content, err := w.dir.Read("claims.json")
		require.NoError(t, err)
		assert.JSONEq(t, `{"version": 1, "state": {"claims": {}, "snapshots": {}}}`, string(content))
	})
}

func TestAPrepareAfterAWipeWaitsForTheFirstScan(t *testing.T) {
	scenario(t, func(w *world) {
		p := w.start("pod", everything)
		time.AfterFunc(10*time.Second, func() { p.scan("a b") })
		require.NoError(t, p.prepare(w.claim("a")))
		p.scan("b")
		assert.Equal(t, "a! b", w.after(time.Second))
	})
}

func TestOnlyAPrepareOfSomeClaimNeedsTheSlices(t *testing.T) {
	scenario(t, func(w *world) {
		w.failures.Store("list resourceslices", assert.AnError)
		p := w.start("pod", everything)
		assert.NoError(t, p.prepare())
		assert.ErrorIs(t, p.prepare(w.claim("a")), assert.AnError)
	})
}

func TestTheFilesOfAnEarlierReleaseLoad(t *testing.T) {
	scenario(t, func(w *world) {
		require.NoError(t, os.CopyFS(string(w.dir.Folder), os.DirFS("testdata/v1")))
		w.claim("part")
		p := w.start("later", everything)
		p.scan("a sick")
		assert.Equal(t, "a part! sick!", w.after(time.Second))
		assert.Equal(t, "gpu", w.slices()[0].Spec.SharedCounters[0].Name)
	})
}

func TestADiskThatHangsDelaysNoPublishing(t *testing.T) {
	scenario(t, func(w *world) {
		p := w.missing()
		w.dir.stalled.Store(true)
		w.after(time.Second)
		began := time.Now()
		p.report(health.Fatal, "b")
		p.scan("b c")
		assert.Equal(t, "a! b! c", w.after(0))
		assert.Zero(t, time.Since(began))

		require.NoError(t, p.prepare(w.claim("c")))
		p.scan("b")
		assert.Equal(t, "a! b! c!", w.after(0))
		p.register(false)
		assert.Empty(t, w.after(0))
	})
}

func TestAPluginStartsOnADiskThatHangs(t *testing.T) {
	scenario(t, func(w *world) {
		w.dir.stalled.Store(true)
		w.start("pod", everything).scan("a")
		assert.Equal(t, "a", w.after(5*time.Second))
	})
}

func TestTheOlderPodWritesWhileTheNewerFailsTo(t *testing.T) {
	for name, fail := range map[string]func(*pod){
		"its input is invalid": func(newer *pod) { newer.scan("not_valid") },
		"its slices are refused": func(newer *pod) {
			newer.client.PrependReactor("*", "resourceslices", func(action clienttesting.Action) (bool, runtime.Object, error) {
				write, isWrite := action.(clienttesting.CreateAction)
				return isWrite && strings.Contains(fmt.Sprint(write.GetObject()), "refused"), nil, apierrors.NewBadRequest("no")
			})
			newer.scan("a b refused")
		},
	} {
		scenario(t, func(w *world) {
			older, newer := w.start("older", everything), w.start("newer", everything)
			older.scan("a b")
			w.after(time.Second)
			fail(newer)
			w.after(time.Second)
			w.wipe()
			newer.report(health.Fatal, "b")
			assert.Equal(t, "a b!", w.after(6*time.Second), name)
			assert.Error(t, newer.node.Ready(), name)

			newer.scan("a b c")
			assert.Equal(t, "a b! c", w.after(time.Minute), name)
			assert.True(t, older.Status().StandBy, name)
		})
	}
}

func TestOnlyACallThatBlocksAllOthersFailsLiveness(t *testing.T) {
	var calls node.Calls
	at := func(seconds int64) time.Time { return time.Unix(seconds, 0) }
	end := calls.Begin(at(0))
	calls.Begin(at(10))(false)
	assert.NoError(t, calls.Blocked(at(119)))
	assert.Error(t, calls.Blocked(at(120)))
	end(true)
	assert.NoError(t, calls.Blocked(at(120)))

	calls.Begin(at(200))
	calls.Begin(at(210))(true)
	assert.NoError(t, calls.Blocked(at(1000)), "the Helper does not serialize, as a later call has passed")
}

func TestTheStatusTellsWhyEachDeviceIsOffOffer(t *testing.T) {
	scenario(t, func(w *world) {
		p := w.missing()
		p.scan("b c d! gone")
		w.after(time.Second)
		p.scan("b c d!")
		p.report(health.Fatal, "c")
		w.after(time.Second)

		status := p.Status()
		pool := status.Pools["p"]
		assert.Equal(t, []int{4, 4, 1}, []int{pool.DevicesWanted, pool.DevicesPublished, pool.DevicesOffered})
		assert.Equal(t, []string{"a"}, pool.Kept)
		require.Len(t, pool.Tainted, 2)
		assert.Equal(t, "health.d.example/ecc:NoExecute", pool.Tainted[0].Taint.String())
		assert.Equal(t, []string{"the health source ecc", "the driver's submission"}, []string{pool.Tainted[0].Source, pool.Tainted[1].Source})
		assert.Equal(t, map[string][]string{"p": {"gone"}}, status.Left)

		assert.ErrorIs(t, status.RegistrationErr, registration.ErrNotRegistered)
		p.register(true)
		w.after(0)
		assert.NoError(t, p.Status().RegistrationErr)
	})
}

func TestARolloutErasesNoReportThatAPodStillNeeds(t *testing.T) {
	declaring := func(source string) node.Config {
		return node.Config{DeviceHealth: true, SingleWriter: true, HealthSources: health.Sources{{Name: source}}}
	}
	scenario(t, func(w *world) {
		older := w.start("older", declaring("ecc"))
		older.scan("a b")
		older.report(health.Fatal, "a")
		newer := w.start("newer", declaring("link"))
		require.NoError(t, newer.node.Health.Report(health.Report{Pool: "p", Devices: []string{"b"}, Source: "link", State: health.Fatal}))
		assert.Equal(t, "a! b!", w.after(time.Minute))

		newer.stop()
		assert.Equal(t, "a! b", w.after(time.Minute))
		newer = w.start("newer", declaring("link"))
		assert.Equal(t, "a! b!", w.after(time.Minute), "its container has only restarted")

		newer.scan("a b")
		older.stop()
		assert.Equal(t, "a b!", w.after(time.Minute))
		content, err := w.dir.Read("health.json")
		require.NoError(t, err)
		assert.NotContains(t, string(content), `"source":"ecc"`)
	})
}

type silentFilter struct{}

func (silentFilter) Run(ctx context.Context, _ func(resourceslice.FilterFunc, error)) { <-ctx.Done() }

func TestBadNewsDoesNotWaitForTheFilter(t *testing.T) {
	scenario(t, func(w *world) {
		w.inherit(node.Config{}).stop()
		w.filter = silentFilter{}
		p := w.start("filtered", everything)
		p.report(health.Fatal, "a")
		assert.Equal(t, "a! b", w.after(time.Second))
		p.scan("a b c")
		p.report(health.Fatal, "b")
		assert.Equal(t, "a! b!", w.after(time.Second))
		assert.Equal(t, resourceslice.StatePending, p.Status().Pools["p"].State)
		p.register(false)
		assert.Empty(t, w.after(time.Second))
	})
}

func TestOnlyOnePodWritesIfBothHaveABadPool(t *testing.T) {
	scenario(t, func(w *world) {
		for _, name := range []string{"older", "newer"} {
			p := w.start(name, everything)
			p.scan(name)
			p.scanPool("q", "not_valid")
		}
		assert.Equal(t, "newer", w.after(time.Minute))
		w.client.ClearActions()
		w.after(10 * time.Minute)
		for _, action := range w.client.Actions() {
			assert.Contains(t, []string{"get", "list", "watch"}, action.GetVerb())
		}
	})
}

func TestAPrepareThatCannotBeRememberedFails(t *testing.T) {
	scenario(t, func(w *world) {
		p := w.missing()
		p.stop()
		assert.ErrorIs(t, p.prepare(w.claim("b")), resourceslice.ErrStopped)
	})
}

func TestAPodThatWaitsForTheKubeletWritesBadNewsIfTheOtherCannot(t *testing.T) {
	scenario(t, func(w *world) {
		config := everything
		config.RegistrationTimeout = time.Minute
		older := w.inherit(config)
		w.start("newer", config).register(true) // It never submits.
		older.scan("a b new")
		older.report(health.Unhealthy, "a")
		assert.Equal(t, "a! b", w.after(time.Second))
		assert.Equal(t, "a! b", w.after(time.Hour), "the slices are not the older pod's to withdraw")
	})
}

func TestAPodThatWaitsForTheKubeletWritesBadNewsThatTheOtherIsRefused(t *testing.T) {
	scenario(t, func(w *world) {
		config := everything
		config.RegistrationTimeout = time.Minute
		older, newer := w.inherit(config), w.startOn(w.without("update"), "newer", config)
		newer.register(true)
		for _, p := range []*pod{newer, older} {
			p.scan("a b")
			p.scanPool("q", "c")
		}
		require.Equal(t, "a b c", w.after(time.Second))

		older.report(health.Unhealthy, "a")
		assert.Equal(t, "a! b c", w.after(6*time.Second))
	})
}

func TestARollbackLiftsItsTaintsOnADiskThatHangs(t *testing.T) {
	scenario(t, func(w *world) {
		config := everything
		config.HealthSources = health.Sources{{Name: "xid"}}
		older := w.start("older", config)
		older.scan("a b")
		config.HealthSources = health.Sources{{Name: "xid"}, {Name: "ecc"}}
		newer := w.start("newer", config)
		newer.scan("a b")
		newer.report(health.Fatal, "a")
		require.Equal(t, "a! b", w.after(2*time.Second))

		w.dir.stalled.Store(true)
		w.after(10 * time.Second)
		newer.stop()
		assert.Equal(t, "a b", w.after(5*time.Second))
	})
}

func TestOnASlowDiskTheOlderPodDoesNotWaitForTheNewerToFail(t *testing.T) {
	scenario(t, func(w *world) {
		older, newer := w.start("older", everything), w.start("newer", everything)
		older.scan("a b")
		newer.scan("a b")
		w.after(2 * time.Second)
		require.True(t, older.Status().StandBy)

		w.dir.sluggish.Store(true)
		w.after(5 * time.Second)
		assert.False(t, older.Status().StandBy)
		w.dir.sluggish.Store(false)
		w.after(10 * time.Second)
		assert.True(t, older.Status().StandBy)
	})
}

func TestASickDeviceThatAloneKeepsItsPoolGoesWhereTaintsAreDropped(t *testing.T) {
	scenario(t, func(w *world) {
		server := memserver.New()
		server.Admit(func(r memserver.Request) error {
			for i := 0; r.Slice != nil && i < len(r.Slice.Spec.Devices); i++ {
				r.Slice.Spec.Devices[i].Taints = nil
			}
			return nil
		})
		p := w.startOn(server.Client(-1, 0), "pod", everything)
		require.NoError(t, p.UpdatePool("p", resourceslice.Pool{Slices: []resourceslice.Slice{{Devices: []resourceapi.Device{{Name: "a"}}}}}))
		require.NoError(t, p.prepare(w.claim("a")))
		p.RemovePoolsExcept()
		p.report(health.Fatal, "a")
		w.after(time.Minute)
		assert.Empty(t, server.Slices())
	})
}

func TestTheNextRolloutDoesNotBringBackTheTaintsOfARollback(t *testing.T) {
	scenario(t, func(w *world) {
		good := node.Config{DeviceHealth: true, SingleWriter: true, HealthSources: health.Sources{{Name: "xid"}}}
		w.start("older", good).scan("a b")
		bad := w.start("bad", node.Config{DeviceHealth: true, SingleWriter: true, HealthSources: health.Sources{{Name: "ecc"}}})
		bad.report(health.Fatal, "a")
		require.Equal(t, "a! b", w.after(2*time.Second))
		bad.stop()
		require.Equal(t, "a b", w.after(2*time.Second))

		w.start("mended", good)
		assert.Equal(t, "a b", w.after(2*time.Second))
	})
}
