package resourceslice_test

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slicekeeper/slicekeeper/internal/fixture"
	"github.com/slicekeeper/slicekeeper/resourceslice"
	"github.com/slicekeeper/slicekeeper/slicetest"
)

func TestSickDevicesStayOffOfferWhenTaintsAreTurnedOff(t *testing.T) {
	for name, restarts := range map[string]bool{"under a running driver": false, "while the driver is down": true} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				cluster := slicetest.New(t, slicetest.Options{Version: "1.36"})
				start := func() *resourceslice.Controller {
					c, err := resourceslice.StartController(t.Context(), resourceslice.Options{
						DriverName: driver, KubeClient: cluster.Client(), ErrorHandler: func(context.Context, error, string) {},
						Resources: set(map[string]resourceslice.Pool{"p": sketch("S|whole:SS a|left:S! right:S"), "q": sketch("b! c")}),
					})
					require.NoError(t, err)
					t.Cleanup(c.Stop)
					return c
				}
				c := start()
				cluster.Node().WaitForOffer("whole", "a", "right", "c")
				time.Sleep(time.Hour)

				if restarts {
					c.Stop()
				}
				cluster.Upgrade("1.36", map[string]bool{"DRADeviceTaints": false})
				if restarts {
					c = start()
				}
				time.Sleep(5 * time.Second)
				for range 2 {
					assert.ElementsMatch(t, []string{"p/a", "q/c"}, cluster.Node().Offered())
					assert.ErrorContains(t, c.Ready(nil), "DRADeviceTaints, which is off")
					time.Sleep(time.Hour)
				}

				cluster.Upgrade("1.36", nil)
				cluster.Node().WaitForOffer("whole", "a", "right", "c")
			})
		})
	}
}

func TestStoredTaintsCostOneDryRunForEachConnection(t *testing.T) {
	simulate(t, func(w *world) {
		pools := map[string]resourceslice.Pool{}
		for i := range 20 {
			pools[fmt.Sprint("p", i)] = sketch("a! b")
		}
		w.start(resourceslice.Options{Resources: set(pools)}).Stop()
		w.TakeRequests()

		c := w.start(resourceslice.Options{Resources: set(pools)})
		assert.Len(w, w.takeDryRuns(), 1, "a restart")

		w.pass(time.Hour)
		require.NoError(w, c.SetDeviceTaint("p0", "b", fixture.Unhealthy))
		w.pass(time.Hour)
		assert.Empty(w, w.takeDryRuns(), "the same connection")

		w.BreakWatches()
		w.pass(time.Hour)
		assert.Len(w, w.takeDryRuns(), 1, "the next one")
		assert.Equal(w, resourceslice.Stats{NumUpdates: 1}, c.GetStats())
	})
}

func TestStoredTaintsAreTrustedIfTheServerWillNotSay(t *testing.T) {
	for _, refusal := range []error{errInvalid, errForbidden} {
		simulate(t, func(w *world) {
			c := w.publish(sketch("a! b"))
			w.failWrites("", refusal)
			w.BreakWatches()
			w.pass(time.Hour)
			assert.Len(w, w.takeDryRuns(), 1)
			assert.Equal(w, []string{"a", "b"}, w.names("p"))
			assert.NoError(w, c.Ready(nil))
		})
	}
}
