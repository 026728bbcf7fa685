package resourceslice_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/slicekeeper/slicekeeper/internal/testcluster/admission"
	"github.com/slicekeeper/slicekeeper/internal/testcluster/fixture"
	"github.com/slicekeeper/slicekeeper/internal/testcluster/memserver"
	"github.com/slicekeeper/slicekeeper/internal/testcluster/release"
	"github.com/slicekeeper/slicekeeper/resourceslice"
)

const driver = "d.example"

var (
	errBroken    = errors.New("connection broken")
	errForbidden = apierrors.NewForbidden(schema.GroupResource{}, "", errors.New("no"))
	errInvalid   = apierrors.NewInvalid(schema.GroupKind{}, "", nil)
)

// world is an in-memory server on a fake clock. A test also fails if it leaves
// a goroutine behind.
type world struct {
	*testing.T
	*memserver.Server

	mu       sync.Mutex
	reported []error
}

func simulate(t *testing.T, test func(w *world)) {
	synctest.Test(t, func(t *testing.T) { test(&world{T: t, Server: memserver.New()}) })
}

func (w *world) complete(options resourceslice.Options) resourceslice.Options {
	options.DriverName = driver
	if options.KubeClient == nil {
		options.KubeClient = w.Client(-1, 0)
	}
	if options.ErrorHandler == nil {
		options.ErrorHandler = func(_ context.Context, err error, _ string) {
			w.mu.Lock()
			defer w.mu.Unlock()
			w.reported = append(w.reported, err)
		}
	}
	return options
}

// start runs a controller until it has nothing to do right now.
func (w *world) start(options resourceslice.Options) *resourceslice.Controller {
	c, err := resourceslice.New(w.complete(options))
	require.NoError(w, err)
	go func() { assert.NoError(w, c.Start(context.Background())) }()
	w.Cleanup(c.Stop)
	synctest.Wait()
	return c
}

// publish starts a controller with the pool "p", and forgets its requests.
func (w *world) publish(pool resourceslice.Pool) *resourceslice.Controller {
	c := w.start(resourceslice.Options{Resources: fixture.Only("p", pool)})
	require.NoError(w, c.Ready(nil))
	w.TakeRequests()
	return c
}

func (w *world) pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (w *world) takeWrites() []memserver.Request {
	synctest.Wait()
	return slices.DeleteFunc(w.TakeRequests(), func(r memserver.Request) bool { return !r.IsWrite() })
}

func (w *world) errors() []error {
	synctest.Wait()
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.reported)
}

func (w *world) devices(pool string) []resourceapi.Device {
	synctest.Wait()
	var devices []resourceapi.Device
	for _, slice := range w.Slices() {
		if slice.Spec.Pool.Name == pool {
			devices = append(devices, slice.Spec.Devices...)
		}
	}
	return devices
}

func (w *world) names(pool string) []string { return fixture.Names(w.devices(pool)) }

// offered returns the devices that Kubernetes 1.34 could allocate: those of the
// newest generation, complete or not, that have no blocking taint.
func (w *world) offered(pool string) (names []string) {
	synctest.Wait()
	var generation int64
	for _, slice := range w.Slices() {
		if slice.Spec.Pool.Name != pool || slice.Spec.Pool.Generation < generation {
			continue
		}
		if slice.Spec.Pool.Generation > generation {
			generation, names = slice.Spec.Pool.Generation, nil
		}
		for _, device := range slice.Spec.Devices {
			if len(device.Taints) == 0 {
				names = append(names, device.Name)
			}
		}
	}
	return names
}

func (w *world) delete(index int) {
	_, err := w.Apply(memserver.Request{Verb: "delete", Name: w.Slices()[index].Name})
	require.NoError(w, err)
}

func (w *world) wipe() {
	for _, slice := range w.Slices() {
		_, err := w.Apply(memserver.Request{Verb: "delete", Name: slice.Name})
		require.NoError(w, err)
	}
}

func (w *world) edit(index int, change func(*resourceapi.ResourceSlice)) {
	slice := w.Slices()[index]
	change(&slice)
	_, err := w.Apply(memserver.Request{Verb: "update", Name: slice.Name, Slice: &slice})
	require.NoError(w, err)
}

// failWrites fails writes and dry runs with err, if they are for the pool or it is empty.
func (w *world) failWrites(pool string, err error) {
	w.Admit(func(r memserver.Request) error {
		if r.Slice != nil && (pool == "" || r.Slice.Spec.Pool.Name == pool) {
			return err
		}
		return nil
	})
}

// refuseDevice refuses slices that have a device, and points at it.
func (w *world) refuseDevice(name string) {
	w.Admit(func(r memserver.Request) error {
		if r.Slice == nil {
			return nil
		}
		if i := slices.Index(fixture.Names(r.Slice.Spec.Devices), name); i >= 0 {
			return apierrors.NewInvalid(schema.GroupKind{}, r.Name, field.ErrorList{field.Forbidden(field.NewPath("spec", "devices").Index(i), "no")})
		}
		return nil
	})
}

// inPool reports whether a request writes a slice of the pool.
func inPool(r memserver.Request, pool string) bool {
	return r.Slice != nil && r.Slice.Spec.Pool.Name == pool || r.Verb == "delete" && strings.Contains(r.Name, "-"+pool+"-")
}

// loseNextWrite returns a function that delivers the write after all.
func (w *world) loseNextWrite() (deliver func() error) {
	lost := make(chan memserver.Request, 1)
	w.Admit(func(r memserver.Request) error {
		if !r.IsWrite() {
			return nil
		}
		lost <- r
		w.Admit(nil)
		return errBroken
	})
	return func() error {
		_, err := w.Apply(<-lost)
		return err
	}
}

func gaps(requests []memserver.Request) []time.Duration {
	var result []time.Duration
	for i := 1; i < len(requests); i++ {
		result = append(result, requests[i].At.Sub(requests[i-1].At))
	}
	return result
}

func poolOf(slicesOfNames ...[]string) resourceslice.Pool {
	pool := resourceslice.Pool{AllNodes: true}
	for _, names := range slicesOfNames {
		var slice resourceslice.Slice
		for _, name := range names {
			slice.Devices = append(slice.Devices, fixture.Device(name))
		}
		pool.Slices = append(pool.Slices, slice)
	}
	return pool
}

// sketch builds a pool from words as for fixture.Sketch, with "|" between slices.
func sketch(text string) resourceslice.Pool {
	pool := resourceslice.Pool{AllNodes: true}
	for words := range strings.SplitSeq(text, "|") {
		spec := fixture.Sketch(words)
		pool.Slices = append(pool.Slices, resourceslice.Slice{Devices: spec.Devices, SharedCounters: spec.SharedCounters})
	}
	return pool
}

func set(pools map[string]resourceslice.Pool) *resourceslice.DriverResources {
	return &resourceslice.DriverResources{Pools: pools}
}

// become restarts the server as a release of Kubernetes.
func (w *world) become(version string, gates map[string]bool) {
	r, err := release.New(version, gates)
	require.NoError(w, err)
	w.SetRules(releaseRules{admission.Rules{Release: r}})
	w.BreakWatches()
}

type releaseRules struct{ admission.Rules }

func (r releaseRules) Admit(slice, old *resourceapi.ResourceSlice) error {
	_, err := r.Rules.Admit(slice, old)
	return err
}
