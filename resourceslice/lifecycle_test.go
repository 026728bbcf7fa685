package resourceslice_test

import (
	"context"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/workqueue"

	"github.com/slicekeeper/slicekeeper/internal/testcluster/fixture"
	"github.com/slicekeeper/slicekeeper/internal/testcluster/memserver"
	"github.com/slicekeeper/slicekeeper/owner"
	"github.com/slicekeeper/slicekeeper/resourceslice"
)

func TestBadOptionsAreNamed(t *testing.T) {
	for _, test := range []struct {
		field  string
		change func(*resourceslice.Options)
	}{
		{"KubeClient", func(o *resourceslice.Options) { o.KubeClient = nil }},
		{"DriverName", func(o *resourceslice.Options) { o.DriverName = "" }},
		{"DriverName", func(o *resourceslice.Options) { o.DriverName = "my_driver" }},
		{"DriverName", func(o *resourceslice.Options) { o.DriverName = strings.Repeat("d", 64) }},
		{"Owner.Name", func(o *resourceslice.Options) { o.Owner = owner.Node("") }},
		{"Owner.Name", func(o *resourceslice.Options) { o.Owner = owner.Node("Node_1") }},
		{"Owner.UID", func(o *resourceslice.Options) { o.Owner = &owner.Owner{APIVersion: "a/v1", Kind: "K", Name: "n"} }},
		{"Owner.APIVersion", func(o *resourceslice.Options) { o.Owner = &owner.Owner{Kind: "Node", Name: "n", UID: "u"} }},
		{"SyncDelay", func(o *resourceslice.Options) { o.SyncDelay = new(-time.Second) }},
		{"MaxConcurrentWrites", func(o *resourceslice.Options) { o.MaxConcurrentWrites = -1 }},
		{"PoolNames", func(o *resourceslice.Options) { o.PoolNames = []string{} }},
		{"PoolNames[1]", func(o *resourceslice.Options) { o.PoolNames = []string{"a", "B"} }},
		{"PoolNames", func(o *resourceslice.Options) { o.PoolNames, o.ReconcilePoolWithName = []string{"a"}, "a" }},
	} {
		options := resourceslice.Options{DriverName: driver, KubeClient: memserver.New().Client(-1, 0)}
		test.change(&options)
		_, err := resourceslice.New(options)
		assert.ErrorContains(t, err, "Options."+test.field+":")
	}
}

func TestNewMakesNoRequestAndAnIdleControllerOnlyWatches(t *testing.T) {
	simulate(t, func(w *world) {
		c, err := resourceslice.New(w.complete(resourceslice.Options{Resources: fixture.Only("p", fixture.SharedPool(2, 1))}))
		require.NoError(w, err)
		assert.ErrorIs(w, c.Ready(nil), resourceslice.ErrNotStarted)
		assert.Empty(w, w.TakeRequests())

		c = w.publish(fixture.SharedPool(2, 1))
		w.pass(24 * time.Hour)
		assert.Empty(w, w.TakeRequests())
		assert.Error(w, c.Start(w.Context()), "a controller runs once")
	})
}

func TestStopEndsRequestsInFlight(t *testing.T) {
	simulate(t, func(w *world) {
		c := w.publish(fixture.SharedPool(1, 1))
		w.Admit(func(r memserver.Request) error { <-r.Cancelled(); return context.Canceled })
		require.NoError(w, c.UpdatePool("p", fixture.SharedPool(40, 1)))
		synctest.Wait()

		started := time.Now()
		c.Stop()
		assert.Zero(w, time.Since(started))
		assert.Len(w, w.Slices(), 1)
		assert.ErrorIs(w, c.Wait(w.Context()), resourceslice.ErrStopped)
		assert.ErrorIs(w, c.UpdatePool("p", fixture.SharedPool(1, 1)), resourceslice.ErrStopped)
		assert.Empty(w, w.errors())
	})
}

func TestStartControllerSaysWhyItCannotStart(t *testing.T) {
	simulate(t, func(w *world) {
		w.Admit(func(memserver.Request) error { return errBroken })
		ctx, cancel := context.WithTimeout(w.Context(), time.Minute)
		defer cancel()
		_, err := resourceslice.StartController(ctx, w.complete(resourceslice.Options{}))
		assert.ErrorIs(w, err, context.DeadlineExceeded)
		assert.ErrorIs(w, err, errBroken)

		w.Admit(func(r memserver.Request) error { return map[string]error{"watch": errForbidden}[r.Verb] })
		_, err = resourceslice.StartController(w.Context(), w.complete(resourceslice.Options{}))
		assert.True(w, apierrors.IsForbidden(err))
	})
}

func TestNewPrunesNothingUntilTheWholeSetIsStated(t *testing.T) {
	simulate(t, func(w *world) {
		pool := fixture.SharedPool(1, 1)
		w.start(resourceslice.Options{Resources: set(map[string]resourceslice.Pool{"a": pool, "b": pool, "c": pool, "d": pool})}).Stop()

		c := w.start(resourceslice.Options{})
		assert.Error(w, c.Ready(nil))
		require.NoError(w, c.UpdatePool("a", pool))
		w.pass(time.Hour)
		assert.Len(w, w.Slices(), 4)

		c.RemovePool("d")
		require.NoError(w, c.Wait(w.Context()))
		assert.Len(w, w.Slices(), 3)

		c.RemovePoolsExcept("a", "b")
		require.NoError(w, c.Wait(w.Context()))
		assert.Empty(w, w.names("c"))
		assert.NotEmpty(w, w.names("b"))
		assert.Len(w, c.Status().Pools, 1)
	})
}

func TestStartControllerSparesUnnamedPoolsForSyncDelay(t *testing.T) {
	simulate(t, func(w *world) {
		pool := fixture.SharedPool(1, 1)
		w.start(resourceslice.Options{Resources: set(map[string]resourceslice.Pool{"a": pool, "b": pool})}).Stop()
		c, err := resourceslice.StartController(w.Context(), w.complete(resourceslice.Options{}))
		require.NoError(w, err)
		defer c.Stop()

		c.Update(fixture.Only("a", pool))
		c.Update(nil)
		w.pass(resourceslice.DefaultSyncDelay - time.Second)
		assert.Empty(w, w.names("a"))
		assert.NotEmpty(w, w.names("b"))
		w.pass(time.Second)
		assert.Empty(w, w.Slices())
	})
}

func TestWithdrawEndsTheGracePeriodAndLaterSubmissionsPublishAgain(t *testing.T) {
	simulate(t, func(w *world) {
		w.publish(poolOf([]string{"old"})).Stop()
		c, err := resourceslice.StartController(w.Context(), w.complete(resourceslice.Options{}))
		require.NoError(w, err)
		defer c.Stop()

		require.NoError(w, c.Withdraw(w.Context()))
		assert.Empty(w, w.Slices())
		require.NoError(w, c.UpdatePool("p", poolOf([]string{"new"})))
		assert.Equal(w, []string{"new"}, w.names("p"))
	})
}

func TestAShardFiltersLocallyIfTheServerCannotSelectByPool(t *testing.T) {
	simulate(t, func(w *world) {
		w.publish(poolOf([]string{"foreign"})).Stop()
		w.Admit(func(r memserver.Request) error {
			if strings.Contains(r.FieldSelector, "spec.pool.name") {
				return apierrors.NewBadRequest("field label not supported")
			}
			return nil
		})
		c := w.start(resourceslice.Options{PoolNames: []string{"q", "r"}, Resources: fixture.Only("q", poolOf([]string{"own"}))})
		require.NoError(w, c.Ready(nil))
		assert.Equal(w, []string{"own"}, w.names("q"))
		assert.Equal(w, []string{"foreign"}, w.names("p"))
	})
}

func TestRemovingAPoolOfAnotherShardIsReportedOnce(t *testing.T) {
	simulate(t, func(w *world) {
		w.publish(fixture.SharedPool(1, 1)).Stop()
		c := w.start(resourceslice.Options{PoolNames: []string{"q"}})
		for _, name := range []string{"p", "r", "p", "r"} {
			c.RemovePool(name)
		}
		require.Len(w, w.errors(), 2)
		assert.ErrorAs(w, w.errors()[0], new(*resourceslice.InvalidError))
		assert.Len(w, w.Slices(), 1)
	})
}

func TestTheErrorHandlerMayUpdateAndWait(t *testing.T) {
	simulate(t, func(w *world) {
		controller, waited := make(chan *resourceslice.Controller, 1), make(chan error, 1)
		c := w.start(resourceslice.Options{MaxConcurrentWrites: 1, ErrorHandler: func(ctx context.Context, _ error, _ string) {
			c := <-controller
			c.Update(fixture.Only("p", poolOf([]string{"good"})))
			waited <- c.Wait(ctx)
		}})
		controller <- c
		c.Update(fixture.Only("p", poolOf([]string{"BAD"})))
		require.NoError(w, <-waited)
		assert.Equal(w, []string{"good"}, w.names("p"))
	})
}

func TestADriversOwnQueueIsUsedAndShutDown(t *testing.T) {
	simulate(t, func(w *world) {
		limiter := workqueue.NewTypedItemFastSlowRateLimiter[string](time.Hour, time.Hour, 0)
		queue := workqueue.NewTypedRateLimitingQueue(limiter)
		w.failWrites("", errBroken)
		c := w.start(resourceslice.Options{Queue: queue, Resources: fixture.Only("p", fixture.SharedPool(1, 1))})
		w.pass(time.Minute)
		assert.Len(w, w.takeWrites(), 1)
		c.Stop()
		assert.True(w, queue.ShuttingDown())
	})
}

func TestReadinessFollowsWhatIsStored(t *testing.T) {
	simulate(t, func(w *world) {
		turn := make(chan struct{})
		w.Admit(func(r memserver.Request) error {
			if r.IsWrite() {
				<-turn
			}
			return nil
		})
		c := w.start(resourceslice.Options{Resources: fixture.Only("p", fixture.SharedPool(2, 3))})
		for range 2 {
			since := time.Now()
			turn <- struct{}{}
			w.pass(time.Second)
			require.Len(w, w.Slices(), 1)
			assert.ErrorContains(w, c.Ready(nil), `pool "p" is pending`)
			assert.Equal(w, resourceslice.PoolStatus{State: resourceslice.StatePending, Since: since, Generation: 1, DevicesWanted: 6}, c.Status().Pools["p"])

			turn <- struct{}{}
			synctest.Wait()
			assert.NoError(w, c.Ready(nil))
			assert.Equal(w, 6, c.Status().Pools["p"].DevicesPublished)
			w.wipe()
			synctest.Wait()
			assert.Error(w, c.Ready(nil))
		}
		close(turn)
	})
}

func TestReadinessNoticesAServerThatDoesNotAnswer(t *testing.T) {
	for name, admit := range map[string]func(memserver.Request) error{
		"closes connections": func(memserver.Request) error { return io.EOF },
		"hangs":              func(r memserver.Request) error { <-r.Cancelled(); return context.Canceled },
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(w *world) {
				c := w.publish(fixture.SharedPool(1, 1))
				w.Admit(admit)
				w.BreakWatches()
				w.pass(30 * time.Second)
				for range 100 {
					require.Error(w, c.Ready(nil))
					w.pass(time.Second)
				}
				assert.NotEmpty(w, w.errors())
			})
		})
	}
}

func TestWaitReturnsWhileSubmissionsGoOn(t *testing.T) {
	simulate(t, func(w *world) {
		c := w.publish(fixture.SharedPool(1, 1))
		devices := 2
		w.Admit(func(memserver.Request) error {
			if devices++; devices < 100 {
				c.Update(fixture.Only("p", fixture.SharedPool(1, devices)))
			}
			time.Sleep(time.Second)
			return nil
		})
		started := time.Now()
		require.NoError(w, c.UpdatePool("p", fixture.SharedPool(1, 2)))
		require.NoError(w, c.Wait(w.Context()))
		assert.LessOrEqual(w, time.Since(started), 2*time.Second)
	})
}
