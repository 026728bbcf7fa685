package resourceslice_test

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-logr/logr/funcr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/klog/v2"

	"github.com/slicekeeper/slicekeeper/internal/testcluster/fixture"
	"github.com/slicekeeper/slicekeeper/resourceslice"
)

// A plan costs as much as the pool is large, so one for each batch of writes would be quadratic.
func TestBadNewsIsPlannedOnceAlthoughTheWatchOutrunsTheReplies(t *testing.T) {
	for name, send := range map[string]func(*resourceslice.Controller) error{
		"taints": func(c *resourceslice.Controller) error {
			pool := fixture.SharedPool(100, 1)
			for _, slice := range pool.Slices {
				slice.Devices[0].Taints = append(slice.Devices[0].Taints, fixture.Unhealthy)
			}
			return c.UpdatePool("p", pool)
		},
		"a removed pool": badNews["a removed pool"],
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(w *world) {
				slowReplies := clientThrough(func(r *http.Request) (*http.Response, error) {
					defer time.Sleep(time.Millisecond)
					return w.RoundTrip(r)
				})
				var plans atomic.Int64
				logger := funcr.New(func(_, line string) {
					if strings.Contains(line, "Updating pool") {
						plans.Add(1)
					}
				}, funcr.Options{Verbosity: 2})
				options := resourceslice.Options{KubeClient: slowReplies, Resources: fixture.Only("p", fixture.SharedPool(100, 1))}
				c, err := resourceslice.StartController(klog.NewContext(w.Context(), logger), w.complete(options))
				require.NoError(w, err)
				defer c.Stop()
				require.NoError(w, c.Wait(w.Context()))
				w.pass(time.Second)
				plans.Store(0)

				require.NoError(w, send(c))
				require.NoError(w, c.Wait(w.Context()))
				assert.Empty(w, w.offered("p"))
				assert.EqualValues(w, 1, plans.Load())
			})
		})
	}
}
