package resourceslice_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/slicekeeper/slicekeeper/internal/testcluster/fixture"
	"github.com/slicekeeper/slicekeeper/internal/testcluster/memserver"
	"github.com/slicekeeper/slicekeeper/resourceslice"
)

// sketches builds a whole set from pairs of a name and a sketch.
func sketches(pairs ...string) *resourceslice.DriverResources {
	pools := map[string]resourceslice.Pool{}
	for i := 0; i < len(pairs); i += 2 {
		pools[pairs[i]] = sketch(pairs[i+1])
	}
	return set(pools)
}

// delayWrites makes those to one pool take a second.
func (w *world) delayWrites(pool string, otherwise func(memserver.Request) error) {
	w.Admit(func(r memserver.Request) error {
		if inPool(r, pool) {
			time.Sleep(time.Second)
		}
		return otherwise(r)
	})
}

func TestEachDeviceArrivesOnceItHasLeftItsOwnSource(t *testing.T) {
	simulate(t, func(w *world) {
		c := w.start(resourceslice.Options{Resources: sketches("slow", "s x", "failed", "f y", "to", "t")})
		w.delayWrites("slow", func(r memserver.Request) error { return map[bool]error{true: errInvalid}[inPool(r, "failed")] })
		c.Update(sketches("slow", "s", "failed", "f", "to", "t x y"))
		assert.Equal(w, []string{"t"}, w.names("to"))
		assert.ErrorAs(w, c.Status().Pools["to"].Err, new(*resourceslice.MoveError))
		w.pass(time.Second)
		assert.Equal(w, []string{"t", "x"}, w.names("to"))
	})
}

func TestAMoveInTwoUpdatesKeepsItsOrder(t *testing.T) {
	simulate(t, func(w *world) {
		c := w.start(resourceslice.Options{Resources: sketches("from", "f x", "to", "t")})
		w.delayWrites("from", func(memserver.Request) error { return nil })
		require.NoError(w, c.UpdatePool("from", sketch("f")))
		require.NoError(w, c.UpdatePool("to", sketch("t x")))
		assert.Equal(w, []string{"t"}, w.names("to"))
		w.pass(time.Second)
		assert.Equal(w, []string{"t", "x"}, w.names("to"))
	})
}

func TestRacksThatShareNamesDoNotWaitForAFailingOne(t *testing.T) {
	simulate(t, func(w *world) {
		c := w.start(resourceslice.Options{Resources: sketches("rack-1", "link-0 link-1", "rack-2", "link-0 link-1", "rack-3", "link-0")})
		w.failWrites("rack-1", apierrors.NewInternalError(errBroken))
		require.NoError(w, c.UpdatePool("rack-1", sketch("link-0")))
		w.delete(1)
		assert.Equal(w, []string{"link-0", "link-1"}, w.names("rack-2"), "a wiped rack")
		require.NoError(w, c.UpdatePool("rack-3", sketch("link-0 link-1")))
		w.pass(35 * time.Second)
		assert.Equal(w, []string{"link-0", "link-1"}, w.names("rack-3"), "a growing rack")
	})
}

func TestADeviceThatNeverLeftItsPoolDoesNotWaitToArrive(t *testing.T) {
	simulate(t, func(w *world) {
		c := w.start(resourceslice.Options{Resources: sketches("rack-1", "a link", "rack-2", "b link")})
		busy := apierrors.NewTooManyRequests("busy", 0)
		w.failWrites("", busy)
		c.Update(sketches("rack-1", "a link", "rack-2", "b"))
		w.pass(time.Second)
		c.Update(sketches("rack-1", "a", "rack-2", "b link"))
		w.failWrites("rack-1", busy)
		w.pass(promptly)
		assert.Equal(w, []string{"b", "link"}, w.offered("rack-2"))
		assert.NoError(w, c.Status().Pools["rack-2"].Err)
	})
}

func TestAnArrivalDoesNotWaitForANameThatLeavesAnotherPoolLater(t *testing.T) {
	simulate(t, func(w *world) {
		c := w.start(resourceslice.Options{Resources: sketches("from", "f x", "other", "o x", "to", "t")})
		w.delayWrites("from", func(r memserver.Request) error { return map[bool]error{true: errInvalid}[inPool(r, "other")] })
		c.Update(sketches("from", "f", "other", "o x", "to", "t x"))
		require.NoError(w, c.UpdatePool("other", sketch("o")))
		w.pass(time.Second)
		assert.Equal(w, []string{"t", "x"}, w.names("to"))
	})
}

func TestAMoveIsOrderedAfterACrash(t *testing.T) {
	for name, wanted := range map[string]*resourceslice.DriverResources{
		"from a pool that stays": sketches("old", "y", "new", "x"), "from a leftover": sketches("new", "x"),
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(w *world) {
				w.start(resourceslice.Options{Resources: sketches("old", "x y")}).Stop()
				w.delayWrites("old", func(memserver.Request) error { return nil })
				c, err := resourceslice.StartController(w.Context(), w.complete(resourceslice.Options{Resources: wanted}))
				require.NoError(w, err)
				defer c.Stop()
				for range 40 {
					c.Update(wanted)
					require.False(w, len(w.names("old")) == 2 && len(w.names("new")) == 1, "x is in both pools")
					w.pass(time.Second)
				}
				assert.Equal(w, []string{"x"}, w.names("new"))
			})
		})
	}
}

func TestADeviceThatWaitsToMoveIsListedAsOmitted(t *testing.T) {
	simulate(t, func(w *world) {
		c := w.publish(sketch("a b"))
		require.NoError(w, c.UpdatePool("q", sketch("c")))
		w.pass(time.Second)
		w.failWrites("p", errWebhook)
		c.Update(sketches("p", "a", "q", "b c"))
		w.pass(time.Second)
		assert.Equal(w, []resourceslice.Omission{{Device: "b", Reason: `it has yet to leave pool "p"`}}, c.Status().Pools["q"].Omitted)
	})
}

func TestAnAtomicChangeWaitsForAllItsDevices(t *testing.T) {
	simulate(t, func(w *world) {
		c := w.start(resourceslice.Options{Resources: sketches("from", "x", "to", "t")})
		w.failWrites("from", apierrors.NewTooManyRequests("busy", 0))
		moved := sketches("from", "", "to", "t new x")
		to := moved.Pools["to"]
		to.Generation = 2
		moved.Pools["to"] = to
		c.Update(moved)
		w.pass(time.Minute)
		assert.Equal(w, []string{"t"}, w.names("to"))

		w.Admit(nil)
		require.NoError(w, c.Wait(w.Context()))
		assert.Equal(w, []string{"t", "new", "x"}, w.names("to"))
	})
}

func TestADeviceWaitsForALostCreateOfItsFormerPool(t *testing.T) {
	simulate(t, func(w *world) {
		c := w.start(resourceslice.Options{})
		w.loseNextWrite()
		c.Update(fixture.Only("from", sketch("x")))
		w.takeWrites()
		c.Update(fixture.Only("to", sketch("x")))
		w.pass(50 * time.Second)
		assert.Empty(w, w.names("to"))
		w.pass(20 * time.Second)
		assert.Equal(w, []string{"x"}, w.names("to"))
	})
}

func TestADeviceStopsWaitingForALeftoverThatNoLongerIsOne(t *testing.T) {
	for name, end := range map[string]func(*world, *resourceslice.Controller){
		"it is wiped":  func(w *world, _ *resourceslice.Controller) { w.wipe() },
		"it is named":  func(_ *world, c *resourceslice.Controller) { c.RemovePoolsExcept("old", "new") },
		"it is wanted": func(_ *world, c *resourceslice.Controller) { c.Update(sketches("old", "x", "new", "x")) },
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(w *world) {
				w.start(resourceslice.Options{Resources: sketches("old", "x")}).Stop()
				c, err := resourceslice.StartController(w.Context(), w.complete(resourceslice.Options{Resources: sketches("new", "x")}))
				require.NoError(w, err)
				defer c.Stop()
				require.Empty(w, w.names("new"))
				end(w, c)
				assert.Equal(w, []string{"x"}, w.names("new"))
			})
		})
	}
}
