package resourceslice_test

import (
	"net/http"
	"net/url"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slicekeeper/slicekeeper/internal/testcluster/fixture"
	"github.com/slicekeeper/slicekeeper/internal/testcluster/memserver"
	"github.com/slicekeeper/slicekeeper/resourceslice"
)

// allowWrites lets some writes pass, and breaks the connection for all later ones.
func (w *world) allowWrites(count int64) {
	var sent atomic.Int64
	w.Admit(func(r memserver.Request) error {
		if r.IsWrite() && sent.Add(1) > count {
			return errBroken
		}
		return nil
	})
}

// publishWithoutTaints is for a server where sick partitions have to go. From
// the device "sick!" in the pool, the controller learns that at once.
func (w *world) publishWithoutTaints(pool string) *resourceslice.Controller {
	w.become("1.36", map[string]bool{"DRADeviceTaints": false})
	c := w.start(resourceslice.Options{Resources: fixture.Only("p", sketch(pool))})
	require.NotContains(w, w.offered("p"), "sick")
	w.TakeRequests()
	return c
}

func TestALostWriteCannotOfferAGPUOverAHalfThatHasGone(t *testing.T) {
	simulate(t, func(w *world) {
		c := w.publishWithoutTaints("S|sick!|half:S")
		deliver := w.loseNextWrite()
		require.NoError(w, c.UpdatePool("p", sketch("S|sick! whole:SS|half:S")))
		require.Len(w, w.takeWrites(), 1)

		w.allowWrites(1)
		require.NoError(w, c.UpdatePool("p", sketch("S|sick!|half:S!")))
		require.NotContains(w, w.offered("p"), "half")
		require.NoError(w, deliver())
		assert.Empty(w, w.offered("p"), "a pod may have the half, which is no longer charged for")
	})
}

func TestBadNewsBeginsNoGenerationThatIsKnownToFail(t *testing.T) {
	simulate(t, func(w *world) {
		const pool = "S|a:S|b:S|other sick!"
		c := w.publishWithoutTaints(pool)
		w.refuseSlicesThatStartWith("other")
		raised := sketch(pool)
		raised.Generation = 5
		require.NoError(w, c.UpdatePool("p", raised))
		require.ErrorAs(w, c.Wait(w.Context()), new(*resourceslice.RefusedError))
		w.TakeRequests()

		// Both partitions would have to go at once, which takes a new generation.
		require.NoError(w, c.SetDeviceTaint("p", "a", fixture.Unhealthy))
		w.pass(time.Second)
		assert.Empty(w, w.takeWrites())
		assert.Contains(w, w.offered("p"), "other")
	})
}

func TestTheGenerationOfBadNewsIsNotTheOneThatWasAskedFor(t *testing.T) {
	simulate(t, func(w *world) {
		c := w.publishWithoutTaints("S|a:S|b:S|c sick!|d")
		atomicChange := sketch("S|a:S!|b:S|c sick! e|d f")
		atomicChange.Generation = 1
		require.NoError(w, c.UpdatePool("p", atomicChange))
		w.pass(time.Second)
		assert.Equal(w, []string{"c", "e", "d", "f"}, w.offered("p"))
		assert.EqualValues(w, 3, c.Status().Pools["p"].Generation, "the bad news has taken the second")
	})
}

func TestAContestedPoolGetsOnlyBadNews(t *testing.T) {
	simulate(t, func(w *world) {
		c := w.publish(sketch("a b|c"))
		theirs := w.Slices()[0]
		theirs.ObjectMeta = metav1.ObjectMeta{Name: "theirs", OwnerReferences: []metav1.OwnerReference{
			{APIVersion: "example.com/v1", Kind: "Rack", Name: "r", UID: "r", Controller: new(true)},
		}}
		theirs.Spec.Devices = fixture.Devices("theirs", 1)
		_, err := w.Apply(memserver.Request{Verb: "create", Name: theirs.Name, Slice: &theirs})
		require.NoError(w, err)

		w.delete(1)
		w.pass(time.Minute)
		require.ErrorAs(w, c.Wait(w.Context()), new(*resourceslice.ConflictError))
		assert.Empty(w, w.takeWrites(), "a restored slice would spoil the other's generation")

		require.NoError(w, c.SetDeviceTaint("p", "a", fixture.Unhealthy))
		assert.Equal(w, []string{"b", "theirs-0"}, w.offered("p"))
	})
}

func TestADeviceDoesNotArriveWhileTheViewOfItsFormerPoolIsStale(t *testing.T) {
	simulate(t, func(w *world) {
		c := w.start(resourceslice.Options{Resources: set(map[string]resourceslice.Pool{"from": sketch(""), "to": sketch("")})})
		w.TakeRequests()
		// Unseen, a write of the previous instance lands. Ours then meets a conflict.
		w.StallWatches(true)
		w.edit(0, func(s *resourceapi.ResourceSlice) { s.Spec.Devices = fixture.Sketch("x").Devices })
		w.Admit(func(r memserver.Request) error {
			if r.Verb == "list" {
				return errBroken
			}
			return nil
		})
		require.NoError(w, c.UpdatePool("from", sketch("x")))
		require.Len(w, w.takeWrites(), 1)

		c.Update(set(map[string]resourceslice.Pool{"from": sketch(""), "to": sketch("x")}))
		w.pass(time.Second)
		assert.Empty(w, w.names("to"))
	})
}

// With a resource version, a list may come from a cache that lacks the writes of
// the previous instance. With a limit, it bypasses the server's node index.
func TestEveryListIsConsistentAndWhole(t *testing.T) {
	simulate(t, func(w *world) {
		lists := make(chan url.Values, 100)
		client := clientThrough(func(r *http.Request) (*http.Response, error) {
			if r.Method == http.MethodGet && !r.URL.Query().Has("watch") {
				lists <- r.URL.Query()
			}
			return w.RoundTrip(r)
		})
		c := w.start(resourceslice.Options{KubeClient: client, Resources: fixture.Only("p", sketch("a"))})
		w.StallWatches(true)
		w.edit(0, func(s *resourceapi.ResourceSlice) { s.Labels = map[string]string{"causes": "a-conflict"} })
		require.NoError(w, c.UpdatePool("p", sketch("a b")))
		require.NoError(w, c.Wait(w.Context()))

		require.Len(w, lists, 2, "one at the start, and one after the conflict")
		for len(lists) > 0 {
			query := <-lists
			assert.NotContains(w, query, "resourceVersion")
			assert.NotContains(w, query, "limit")
		}
	})
}
