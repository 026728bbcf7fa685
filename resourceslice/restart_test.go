package resourceslice_test

import (
	"io"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/slicekeeper/slicekeeper/internal/testcluster/fixture"
	"github.com/slicekeeper/slicekeeper/internal/testcluster/memserver"
	"github.com/slicekeeper/slicekeeper/owner"
	"github.com/slicekeeper/slicekeeper/resourceslice"
)

// denials are what a server may answer while it starts.
var denials = map[string]error{
	"401": apierrors.NewUnauthorized("no"),
	"403": errForbidden,
	"404": apierrors.NewNotFound(schema.GroupResource{}, ""),
}

// comeUp ends an outage. For half a second from its next request on, the server denies all.
func (w *world) comeUp(denial error) {
	var first time.Time
	w.Admit(func(r memserver.Request) error {
		w.mu.Lock()
		defer w.mu.Unlock()
		if first.IsZero() {
			first = r.At
		}
		if r.At.Sub(first) < time.Second/2 {
			return denial
		}
		return nil
	})
}

func TestAControllerOutlivesTheDenialsOfAStartingServer(t *testing.T) {
	for name, denial := range denials {
		outages := map[string]func(memserver.Request) error{
			"unreachable": func(memserver.Request) error { return errBroken },
			"queueing":    func(memserver.Request) error { time.Sleep(3 * time.Second); return denial },
		}
		for kind, outage := range outages {
			t.Run(name+" after "+kind, func(t *testing.T) {
				simulate(t, func(w *world) {
					w.Admit(outage)
					c := w.start(resourceslice.Options{Owner: owner.Node("n"), Resources: fixture.Only("p", fixture.Pool(1, 1))})
					w.pass(2 * time.Second)
					w.comeUp(denial)
					assert.NoError(w, c.Wait(w.Context()))
					assert.Len(w, w.offered("p"), 1)
				})
			})
		}
	}
}

func TestADenialThatLastsEndsAStartAfterAnOutage(t *testing.T) {
	simulate(t, func(w *world) {
		w.Admit(func(memserver.Request) error { return errBroken })
		time.AfterFunc(time.Minute, func() { w.Admit(func(memserver.Request) error { return errForbidden }) })
		_, err := resourceslice.StartController(w.Context(), w.complete(resourceslice.Options{}))
		assert.True(w, apierrors.IsForbidden(err), "%v", err)
	})
}

func TestAWatchThatNeverOpensIsNotHealthy(t *testing.T) {
	simulate(t, func(w *world) {
		w.Admit(func(r memserver.Request) error { return map[string]error{"watch": io.EOF}[r.Verb] })
		c := w.start(resourceslice.Options{Resources: fixture.Only("p", sketch("a"))})
		assert.Equal(w, []string{"a"}, w.offered("p"))
		for range 100 {
			require.Error(w, c.Ready(nil))
			w.pass(time.Second)
		}
		assert.Len(w, w.errors(), 1)

		w.Admit(nil)
		w.pass(time.Minute)
		assert.NoError(w, c.Ready(nil))
	})
}

func TestWatchesThatKeepEndingAtOnceAreNotHealthy(t *testing.T) {
	simulate(t, func(w *world) {
		w.Admit(func(r memserver.Request) error {
			if r.Verb == "watch" {
				time.AfterFunc(time.Millisecond, w.BreakWatches)
			}
			return nil
		})
		c := w.start(resourceslice.Options{Resources: fixture.Only("p", sketch("a"))})
		w.pass(5 * time.Second)
		for range 100 {
			require.Error(w, c.Ready(nil))
			w.pass(time.Second)
		}
		assert.Len(w, w.errors(), 1)

		w.Admit(nil)
		w.pass(time.Minute)
		assert.NoError(w, c.Ready(nil))
	})
}
