package resourceslice_test

import (
	"context"
	"fmt"
	"strings"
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

// withholding is a filter that withholds devices of the last model that it was sent.
type withholding chan string

func (models withholding) Run(ctx context.Context, update func(resourceslice.FilterFunc, error)) {
	for {
		select {
		case <-ctx.Done():
			return
		case model := <-models:
			update(func(_ context.Context, _ string, device *resourceapi.Device) (string, error) {
				return map[string]string{model: "a rule"}[*device.Attributes["model"].StringValue], nil
			}, nil)
		}
	}
}

func ruleFor(model string) withholding {
	rule := make(withholding, 1)
	rule <- model
	return rule
}

// modelled is a sketch whose first device has a model.
func modelled(text, model string) resourceslice.Pool {
	pool := sketch(text)
	fixture.SetString(&pool.Slices[0].Devices[0], "model", model)
	return pool
}

func (w *world) updateAll(c *resourceslice.Controller, model string) {
	for i := range 200 {
		require.NoError(w, c.UpdatePool(fmt.Sprint("n", i), modelled(fmt.Sprint("d", i), model)))
	}
}

func TestWhatARuleWithholdsOvertakesABacklog(t *testing.T) {
	// Each step is a rule, a model for the device "a", or the backlog.
	for name, steps := range map[string][]string{
		"a new rule":                         {"rule none", "model old", "backlog", "rule old"},
		"a rule matches the first input":     {"rule old", "backlog", "model old"},
		"a rule matches a changed attribute": {"rule bad", "model old", "backlog", "model bad"},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(w *world) {
				submit := func(c *resourceslice.Controller, model string) {
					require.NoError(w, c.UpdatePool("p", modelled("a b", model)))
					w.pass(time.Millisecond)
				}
				earlier := w.start(resourceslice.Options{})
				submit(earlier, "old")
				earlier.Stop()

				rule := make(withholding)
				c := w.start(resourceslice.Options{KubeClient: w.Client(5, 10), Filter: rule})
				for _, step := range steps {
					require.Equal(w, []string{"a", "b"}, w.offered("p"))
					switch kind, value, _ := strings.Cut(step, " "); kind {
					case "rule":
						rule <- value
					case "model":
						submit(c, value)
					default:
						w.backlog(c)
					}
				}
				w.pass(promptly)
				assert.Equal(w, []string{"b"}, w.offered("p"))
			})
		})
	}
}

func TestInputThatRulesHaveYetToSeeCancelsNoRequest(t *testing.T) {
	simulate(t, func(w *world) {
		c := w.start(resourceslice.Options{Filter: ruleFor("none"), Resources: fixture.Only("p", sketch("a"))})
		require.NoError(w, c.Wait(w.Context()))
		w.Admit(func(r memserver.Request) error {
			select {
			case <-time.After(10 * time.Second):
				return nil
			case <-r.Cancelled():
				assert.Fail(w, "a request was cancelled")
				return errBroken
			}
		})
		for i := range 60 {
			require.NoError(w, c.UpdatePool("p", modelled("a", fmt.Sprint("model-", i))))
			w.pass(time.Second)
		}
		require.NoError(w, c.Wait(w.Context()))
		assert.Equal(w, "model-59", *w.devices("p")[0].Attributes["model"].StringValue)
	})
}

func TestScreenedUpdatesHoldUpNothingMoreUrgent(t *testing.T) {
	for name, test := range map[string]struct {
		urgent func(*world, *resourceslice.Controller, withholding) error
		want   []string
	}{
		"a new rule": {func(_ *world, _ *resourceslice.Controller, rule withholding) error { rule <- "old"; return nil }, []string{"b"}},
		"a changed attribute": {func(_ *world, c *resourceslice.Controller, _ withholding) error {
			return c.UpdatePool("p", modelled("a b", "bad"))
		}, []string{"b"}},
		"a repair": {func(w *world, _ *resourceslice.Controller, _ withholding) error {
			w.delete(len(w.Slices()) - 1)
			return nil
		}, []string{"a", "b"}},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(w *world) {
				rule := ruleFor("bad")
				c := w.start(resourceslice.Options{KubeClient: w.Client(5, 10), Filter: rule, Resources: fixture.Only("p", modelled("a b", "old"))})
				w.updateAll(c, "v1")
				require.NoError(w, c.Wait(w.Context()))
				w.updateAll(c, "v2") // Each pool is screened, and makes way.
				w.pass(time.Second)
				w.updateAll(c, "v3")
				require.NoError(w, test.urgent(w, c, rule))
				w.pass(promptly)
				assert.Equal(w, test.want, w.offered("p"))
			})
		})
	}
}

func TestInputThatRulesLetPassBacksOffInAnOutage(t *testing.T) {
	simulate(t, func(w *world) {
		c := w.start(resourceslice.Options{Filter: ruleFor("bad"), Resources: fixture.Only("p", modelled("a", "v1"))})
		w.Admit(func(memserver.Request) error { return apierrors.NewServiceUnavailable("down") })
		w.BreakWatches()
		for _, model := range []string{"v2", "v3"} {
			w.pass(5 * time.Second)
			require.NoError(w, c.UpdatePool("p", modelled("a", model)))
		}
		w.pass(time.Minute)
		w.takeWrites()
		w.pass(10 * time.Minute)
		assert.LessOrEqual(w, len(w.takeWrites()), 82, "a write and a fence, at least 15 s apart")
	})
}
