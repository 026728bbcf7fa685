package apiclient

import (
	"context"
	"strconv"
	"strings"
	"sync"

	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/slicekeeper/slicekeeper/internal/kube/ownership"
)

// fakeAdapter makes client-go's fake clientset behave enough like a server that
// no other code has to know. The fake sets neither resource versions nor UIDs,
// stores dry runs, ignores selectors, and panics if its watch is not read in time.
//
// What the adapter makes up never reaches the fake, whose objects tests compare.
type fakeAdapter struct {
	fake sliceAPI

	// turn admits one request at a time, so that events and replies have one order.
	turn chan struct{}
	// catchUp returns once the current watch has passed on all that has happened.
	catchUp func()
	// listedAt is the fake's own version of the last list, for the watch that follows.
	listedAt string

	mu      sync.Mutex
	version int
	objects map[string]identity
}

// identity is what the library is told about an object, and what the fake has.
type identity struct {
	uid, fakeUID types.UID
	version      int
	fakeVersion  string
}

func newFakeAdapter(fake sliceAPI) *fakeAdapter {
	return &fakeAdapter{fake: fake, turn: make(chan struct{}, 1), catchUp: func() {}, version: 1, objects: map[string]identity{}}
}

func (a *fakeAdapter) takeTurn() (done func()) {
	a.turn <- struct{}{}
	return func() { <-a.turn }
}

func (a *fakeAdapter) List(ctx context.Context, options metav1.ListOptions) (*resourceapi.ResourceSliceList, error) {
	// As an older server does, so that there is one watch and the library filters.
	if strings.Contains(options.FieldSelector, ownership.PoolNameField) {
		return nil, apierrors.NewBadRequest("the fake clientset cannot select by pool")
	}
	defer a.takeTurn()()
	a.catchUp()
	list, err := a.fake.List(ctx, options)
	if err != nil {
		return nil, err
	}
	list = list.DeepCopy()
	for i := range list.Items {
		list.Items[i] = *a.stamp(&list.Items[i], false)
	}
	a.listedAt, list.ResourceVersion = list.ResourceVersion, strconv.Itoa(a.now())
	return list, nil
}

func (a *fakeAdapter) Watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	defer a.takeTurn()()
	options.ResourceVersion = a.listedAt
	source, err := a.fake.Watch(ctx, options)
	if err != nil {
		return nil, err
	}
	events, idle, ended := make(chan watch.Event), make(chan struct{}), make(chan struct{})
	proxy := watch.NewProxyWatcher(events)
	go func() {
		defer close(ended)
		defer close(events)
		defer source.Stop()
		a.relay(source.ResultChan(), events, idle, proxy.StopChan())
	}()
	a.catchUp = func() {
		for waiting := true; waiting; {
			waiting = len(source.ResultChan()) > 0
			select {
			case <-idle:
			case <-ended:
				return
			}
		}
	}
	return proxy, nil
}

// relay passes events on, and offers idle between them.
func (a *fakeAdapter) relay(source <-chan watch.Event, events chan<- watch.Event, idle chan<- struct{}, stop <-chan struct{}) {
	for {
		select {
		case <-stop:
			return
		case idle <- struct{}{}:
		case event, open := <-source:
			if !open {
				return
			}
			if slice, ok := event.Object.(*resourceapi.ResourceSlice); ok {
				event.Object = a.stamp(slice, event.Type == watch.Deleted)
			}
			select {
			case events <- event:
			case <-stop:
				return
			}
		}
	}
}

func (a *fakeAdapter) Create(ctx context.Context, slice *resourceapi.ResourceSlice, options metav1.CreateOptions) (*resourceapi.ResourceSlice, error) {
	return a.write(slice, options.DryRun, func(sent *resourceapi.ResourceSlice) (*resourceapi.ResourceSlice, error) {
		return a.fake.Create(ctx, sent, options)
	})
}

func (a *fakeAdapter) Update(ctx context.Context, slice *resourceapi.ResourceSlice, options metav1.UpdateOptions) (*resourceapi.ResourceSlice, error) {
	return a.write(slice, options.DryRun, func(sent *resourceapi.ResourceSlice) (*resourceapi.ResourceSlice, error) {
		known := a.identity(sent.Name)
		sent.UID, sent.ResourceVersion = known.fakeUID, known.fakeVersion
		return a.fake.Update(ctx, sent, options)
	})
}

func (a *fakeAdapter) Delete(ctx context.Context, name string, options metav1.DeleteOptions) error {
	defer a.takeTurn()()
	defer a.catchUp()
	known := a.identity(name)
	options.Preconditions = &metav1.Preconditions{UID: &known.fakeUID, ResourceVersion: &known.fakeVersion}
	return a.fake.Delete(ctx, name, options)
}

// write gives the reply the version of the write's own event.
func (a *fakeAdapter) write(slice *resourceapi.ResourceSlice, dryRun []string, request func(*resourceapi.ResourceSlice) (*resourceapi.ResourceSlice, error)) (*resourceapi.ResourceSlice, error) {
	if len(dryRun) > 0 {
		return slice, nil
	}
	defer a.takeTurn()()
	a.catchUp()
	before := a.now()
	stored, err := request(slice)
	if err != nil {
		return nil, err
	}
	a.catchUp()
	// Any later event for this slice has a higher version, and so overrules the reply.
	reply, known := stored.DeepCopy(), a.identity(stored.Name)
	if known.version <= before { // There was no event: a reactor took the write, or no watch is open.
		return a.stamp(stored, false), nil
	}
	reply.UID, reply.ResourceVersion = known.uid, strconv.Itoa(before+1)
	return reply, nil
}

// stamp returns a copy with the next resource version.
func (a *fakeAdapter) stamp(slice *resourceapi.ResourceSlice, deleted bool) *resourceapi.ResourceSlice {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.version++
	known, stamped := a.objects[slice.Name], slice.DeepCopy()
	if known.uid == "" {
		known.uid = types.UID(strconv.Itoa(a.version))
	}
	known.version, known.fakeUID, known.fakeVersion = a.version, slice.UID, slice.ResourceVersion
	stamped.UID, stamped.ResourceVersion = known.uid, strconv.Itoa(a.version)
	if deleted {
		known.uid = ""
	}
	a.objects[slice.Name] = known
	return stamped
}

func (a *fakeAdapter) identity(name string) identity {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.objects[name]
}

func (a *fakeAdapter) now() int {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.version
}
