package judge

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	draclient "k8s.io/dynamic-resource-allocation/client"
)

// Event is one write as a scheduler sees it.
type Event struct {
	Type  watch.EventType
	Slice *resourceapi.ResourceSlice
	// Pool is the slice's pool after the write.
	Pool Pool
}

// Monitor follows the slices of a driver, write by write. It misses some only
// if the server restarts, and then lists them again.
type Monitor struct {
	client   *draclient.Client
	selector string
	stop     func()

	mu    sync.Mutex
	pools map[string]map[string]*resourceapi.ResourceSlice
}

// Watch calls observe after each write, until the monitor is stopped. Observe
// gets a function that returns any pool as of that write.
func Watch(client kubernetes.Interface, driver string, observe func(e Event, pool func(string) Pool)) (*Monitor, error) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	m := &Monitor{client: draclient.New(client), selector: "spec.driver=" + driver, stop: func() { cancel(); <-done }}
	version, err := m.list(ctx)
	if err != nil {
		cancel()
		return nil, err
	}
	go func() {
		defer close(done)
		for ; ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
			if version == "" {
				version, _ = m.list(ctx) // The server may be restarting.
			}
			if version != "" {
				version = m.follow(ctx, version, observe)
			}
		}
	}()
	return m, nil
}

// Stop ends the watch and waits for the last call of observe.
func (m *Monitor) Stop() { m.stop() }

// CatchUp waits until the monitor has seen the server's current state.
func (m *Monitor) CatchUp(ctx context.Context) error {
	for ; ; time.Sleep(5 * time.Millisecond) {
		list, err := m.client.ResourceSlices().List(ctx, metav1.ListOptions{FieldSelector: m.selector})
		if err != nil || m.equals(list.Items) {
			return err
		}
	}
}

func (m *Monitor) equals(items []resourceapi.ResourceSlice) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	total := 0
	for _, pool := range m.pools {
		total += len(pool)
	}
	return total == len(items) && !slices.ContainsFunc(items, func(item resourceapi.ResourceSlice) bool {
		seen := m.pools[item.Spec.Pool.Name][item.Name]
		return seen == nil || seen.ResourceVersion != item.ResourceVersion
	})
}

func (m *Monitor) list(ctx context.Context) (version string, err error) {
	list, err := m.client.ResourceSlices().List(ctx, metav1.ListOptions{FieldSelector: m.selector})
	if err != nil {
		return "", err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.pools = map[string]map[string]*resourceapi.ResourceSlice{}
	for i := range list.Items {
		m.store(&list.Items[i])
	}
	return list.ResourceVersion, nil
}

// follow returns the version to go on from, or nothing if a list is needed.
func (m *Monitor) follow(ctx context.Context, version string, observe func(Event, func(string) Pool)) string {
	w, err := m.client.ResourceSlices().Watch(ctx, metav1.ListOptions{FieldSelector: m.selector, ResourceVersion: version, AllowWatchBookmarks: true})
	if err != nil {
		return version
	}
	defer w.Stop()
	for event := range w.ResultChan() {
		slice, ok := event.Object.(*resourceapi.ResourceSlice)
		if !ok {
			return ""
		}
		if version = slice.ResourceVersion; event.Type == watch.Bookmark {
			continue
		}
		m.mu.Lock()
		if m.store(slice); event.Type == watch.Deleted {
			delete(m.pools[slice.Spec.Pool.Name], slice.Name)
		}
		observe(Event{Type: event.Type, Slice: slice, Pool: m.pool(slice.Spec.Pool.Name)}, m.pool)
		m.mu.Unlock()
	}
	return version
}

func (m *Monitor) store(slice *resourceapi.ResourceSlice) {
	if m.pools[slice.Spec.Pool.Name] == nil {
		m.pools[slice.Spec.Pool.Name] = map[string]*resourceapi.ResourceSlice{}
	}
	m.pools[slice.Spec.Pool.Name][slice.Name] = slice
}

func (m *Monitor) pool(name string) Pool { return slices.Collect(maps.Values(m.pools[name])) }
