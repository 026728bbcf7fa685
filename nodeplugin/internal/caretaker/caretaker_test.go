package caretaker

import (
	"context"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"

	"github.com/slicekeeper/slicekeeper/internal/duty"
	"github.com/slicekeeper/slicekeeper/internal/node/health"
	"github.com/slicekeeper/slicekeeper/internal/testcluster/fixture"
	"github.com/slicekeeper/slicekeeper/owner"
	"github.com/slicekeeper/slicekeeper/resourceslice"
)

// world is a running caretaker, and the pools p and q of an earlier instance with a device of the same name in each.
type world struct {
	*Caretaker
	t      *testing.T
	client *fake.Clientset
	// These answer the requests, unless they are nil.
	listFailure, updateFailure atomic.Pointer[error]
}

func scenario(t *testing.T, run func(*world)) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{t: t, client: fake.NewClientset(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "n"}})}
		for verb, failure := range map[string]*atomic.Pointer[error]{"list": &w.listFailure, "update": &w.updateFailure} {
			w.client.PrependReactor(verb, "resourceslices", func(clienttesting.Action) (bool, runtime.Object, error) {
				if err := failure.Load(); err != nil {
					return true, nil, *err
				}
				return false, nil, nil
			})
		}
		options := resourceslice.Options{DriverName: "d.example", KubeClient: w.client, Owner: owner.Node("n")}
		earlier, err := resourceslice.StartController(t.Context(), options)
		require.NoError(t, err)
		for _, name := range []string{"p", "q"} {
			require.NoError(t, earlier.UpdateInventory(name, resourceslice.Inventory{Devices: []resourceapi.Device{fixture.Device(name)}}))
		}
		require.NoError(t, earlier.Wait(t.Context()))
		earlier.Stop()

		plugin, err := resourceslice.New(options)
		require.NoError(t, err)
		w.Caretaker = New(plugin, options)
		w.SetDuty(duty.Duty{})
		go w.Run(t.Context())
		synctest.Wait()
		w.client.ClearActions()
		run(w)
	})
}

func (w *world) report(pools ...string) {
	var ledger health.Ledger
	for _, pool := range pools {
		ledger.Entries = append(ledger.Entries, health.Entry{Subject: health.Subject{Pool: pool, Device: pool}, Source: "ecc", State: health.Unhealthy, Since: 1})
	}
	w.SetHealth(ledger)
}

// published returns the devices once the caretaker is idle, with a "!" for each taint.
func (w *world) published() (devices []string) {
	require.NoError(w.t, w.Wait(w.t.Context()))
	list, err := w.client.ResourceV1().ResourceSlices().List(w.t.Context(), metav1.ListOptions{})
	require.NoError(w.t, err)
	for _, slice := range list.Items {
		for _, device := range slice.Spec.Devices {
			for range device.Taints {
				device.Name += "!"
			}
			devices = append(devices, device.Name)
		}
	}
	slices.Sort(devices)
	return devices
}

func TestWithoutBadNewsForItsPoolsItSendsNothing(t *testing.T) {
	scenario(t, func(w *world) {
		w.Release("p")
		require.NoError(w.t, w.plugin.UpdatePool("q", resourceslice.Pool{}))
		w.report("p", "q")
		time.Sleep(time.Hour)
		assert.Empty(t, w.client.Actions())
	})
}

func TestItWritesOnlyOnDuty(t *testing.T) {
	scenario(t, func(w *world) {
		w.SetDuty(duty.Duty{StandBy: true, Withdrawn: assert.AnError})
		w.report("p")
		assert.Equal(t, []string{"p", "q"}, w.published())
		w.SetDuty(duty.Duty{})
		assert.Equal(t, []string{"p!", "q"}, w.published())
	})
}

func TestItWithdrawsOnlyItsOwnPools(t *testing.T) {
	for name, release := range map[string]func(*world){
		"one pool":      func(w *world) { w.Release("p") },
		"the whole set": func(w *world) { w.ReleaseAllBut("q") },
		"both":          func(w *world) { w.ReleaseAllBut("p", "q"); w.Release("p"); w.ReleaseAllBut("p", "q") },
	} {
		scenario(t, func(w *world) {
			release(w)
			w.SetDuty(duty.Duty{Withdrawn: assert.AnError})
			assert.Equal(t, []string{"p"}, w.published(), name)
		})
	}
}

func TestAfterAnOutageItWritesWhatHoldsThen(t *testing.T) {
	for name, change := range map[string]func(*world){
		"a report is taken back": func(w *world) { w.report("q") },
		"a pool is released":     func(w *world) { w.Release("p") },
	} {
		scenario(t, func(w *world) {
			w.listFailure.Store(&assert.AnError)
			w.report("p", "q")
			ctx, cancel := context.WithTimeout(w.t.Context(), time.Minute)
			defer cancel()
			assert.ErrorIs(t, w.Wait(ctx), context.DeadlineExceeded)
			change(w)
			w.listFailure.Store(nil)
			assert.Equal(t, []string{"p", "q!"}, w.published(), name)
		})
	}
}

func TestItTriesAgainAfterADenial(t *testing.T) {
	scenario(t, func(w *world) {
		w.updateFailure.Store(new(error(apierrors.NewForbidden(resourceapi.Resource("resourceslices"), "", assert.AnError))))
		w.report("p")
		assert.Equal(t, []string{"p", "q"}, w.published())
		w.updateFailure.Store(nil)
		time.Sleep(recheckInterval + time.Second)
		assert.Equal(t, []string{"p!", "q"}, w.published())
	})
}

func TestItListsAgainSoonAfterADenial(t *testing.T) {
	scenario(t, func(w *world) {
		w.listFailure.Store(new(error(apierrors.NewForbidden(resourceapi.Resource("resourceslices"), "", assert.AnError))))
		w.report("p")
		require.NoError(t, w.Wait(w.t.Context()))
		w.listFailure.Store(nil)
		time.Sleep(4 * time.Second)
		assert.Equal(t, []string{"p!", "q"}, w.published())
	})
}

func TestItLeavesAWipedPoolWipedAndThenRests(t *testing.T) {
	scenario(t, func(w *world) {
		w.report("p")
		require.Equal(w.t, []string{"p!", "q"}, w.published())
		api := w.client.ResourceV1().ResourceSlices()
		list, err := api.List(w.t.Context(), metav1.ListOptions{})
		require.NoError(w.t, err)
		for _, slice := range list.Items {
			require.NoError(w.t, api.Delete(w.t.Context(), slice.Name, metav1.DeleteOptions{}))
		}
		time.Sleep(2 * recheckInterval)
		assert.Empty(t, w.published())

		w.client.ClearActions()
		time.Sleep(time.Hour)
		assert.Empty(t, w.client.Actions())
	})
}

func TestAReportThatIsTakenBackWhileWritesFailIsNotWritten(t *testing.T) {
	scenario(t, func(w *world) {
		w.updateFailure.Store(new(error(apierrors.NewTooManyRequests("busy", 0))))
		w.report("p")
		time.Sleep(10 * time.Second)
		w.report()
		time.Sleep(time.Minute)
		w.updateFailure.Store(nil)
		time.Sleep(time.Hour)
		assert.Equal(t, []string{"p", "q"}, w.published())
	})
}
func TestAPoolThatFailsHoldsUpNoOther(t *testing.T) {
	scenario(t, func(w *world) {
		var written atomic.Bool
		w.client.PrependReactor("update", "resourceslices", func(action clienttesting.Action) (bool, runtime.Object, error) {
			update, _ := action.(clienttesting.UpdateAction)
			if slice, _ := update.GetObject().(*resourceapi.ResourceSlice); slice.Spec.Pool.Name == "p" {
				return true, nil, apierrors.NewTooManyRequests("busy", 0)
			}
			written.Store(true)
			return false, nil, nil
		})
		w.report("p")
		time.Sleep(10 * time.Second)
		w.report("p", "q")
		time.Sleep(time.Second)
		assert.True(t, written.Load())
	})
}
