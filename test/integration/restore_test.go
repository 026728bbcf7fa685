package integration

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"github.com/slicekeeper/slicekeeper/filter"
	"github.com/slicekeeper/slicekeeper/internal/testcluster/fixture"
	"github.com/slicekeeper/slicekeeper/resourceslice"
	"github.com/slicekeeper/slicekeeper/test/integration/controlplane"
	"github.com/slicekeeper/slicekeeper/test/integration/wire"
	"github.com/slicekeeper/slicekeeper/topology"
)

// watchRules returns a filter that reads the ConfigMap named after the scenario.
func (s *scenario) watchRules(config *rest.Config) resourceslice.Filter {
	rules, err := filter.New(filter.Options{
		DriverName: s.driver, KubeClient: kubernetes.NewForConfigOrDie(config), Namespaces: []string{metav1.NamespaceDefault}, ConfigMapName: s.id,
	})
	require.NoError(s, err)
	return rules
}

// watchRacks follows the node label named after the scenario. The returned
// function reports whether the label has exactly these values.
func (s *scenario) watchRacks(config *rest.Config) (are func(...string) bool) {
	var latest atomic.Pointer[[]topology.Group]
	watcher, err := topology.New(topology.Options{
		MetadataClient: metadata.NewForConfigOrDie(config), Label: s.id,
		OnChange: func(_ context.Context, groups []topology.Group) { latest.Store(&groups) },
	})
	require.NoError(s, err)
	var wg sync.WaitGroup
	wg.Go(func() { assert.NoError(s, watcher.Start(s.Context())) })
	s.Cleanup(wg.Wait)
	return func(values ...string) bool {
		groups := latest.Load()
		return groups != nil && slices.EqualFunc(*groups, values, func(g topology.Group, value string) bool { return g.Value == value })
	}
}

func (s *scenario) addRack(value string) {
	s.create(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: s.id + "-" + value, Labels: map[string]string{s.id: value}}})
}

// lingering returns a config whose watches seem to outlive the server. They end
// cleanly, as at their timeout, once released is closed. Its client thus never
// meets a request that fails or waits.
func lingering(config *rest.Config, released <-chan struct{}) *rest.Config {
	tap := &wire.Tap{}
	tap.Intercept(func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		response, err := next.RoundTrip(r)
		if err != nil || !wire.Describe(r).Watch || response.StatusCode != http.StatusOK {
			return response, err
		}
		events := response.Body
		reader, writer := io.Pipe()
		go func() {
			_, _ = io.Copy(writer, events)
			select {
			case <-released:
			case <-r.Context().Done():
			}
			_ = writer.Close()
		}()
		response.Body = wire.Body(reader, reader, events)
		return response, nil
	})
	return tap.Config(config)
}

// advanceRevision makes more writes than the rest of a test does, and returns
// the resource version of the last.
func (s *scenario) advanceRevision() string {
	counter := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: s.id}}
	s.create(counter)
	for i := range 300 {
		counter.Data = map[string]string{"count": strconv.Itoa(i)}
		require.NoError(s, s.client.Update(s.Context(), counter))
	}
	return counter.ResourceVersion
}

// assertSilentFrom shows why watches need help: the server accepts one from a
// resource version that it has yet to reach, and tells it nothing.
func (s *scenario) assertSilentFrom(future string) {
	configMaps := s.cp.Client.CoreV1().ConfigMaps(metav1.NamespaceDefault)
	w, err := configMaps.Watch(s.ctx(), metav1.ListOptions{ResourceVersion: future, AllowWatchBookmarks: true})
	require.NoError(s, err)
	defer w.Stop()

	marker := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: s.id + "-marker"}}
	s.create(marker)
	order, err := resourceversion.CompareResourceVersion(marker.ResourceVersion, future)
	require.NoError(s, err)
	require.Negative(s, order, "the revision went back")
	select {
	case event := <-w.ResultChan():
		assert.Fail(s, "the watch was not silent", "%v", event)
	case <-time.After(quietPeriod):
	}
}

func TestEveryWatchRecoversFromARestoredEtcd(t *testing.T) {
	t.Parallel()
	cp := private(t, controlplane.Options{})
	proxied, stopProxy, err := cp.Proxy()
	require.NoError(t, err)
	t.Cleanup(stopProxy)
	restored := make(chan struct{})

	// The drivers share one restore, which is what takes time.
	type driver struct {
		*scenario
		route      string
		controller *instance
		racksAre   func(...string) bool
	}
	var drivers []driver
	for route, config := range map[string]*rest.Config{"direct": cp.Config, "proxied": proxied, "lingering": lingering(cp.Config, restored)} {
		s := scenarioOn(t, cp)
		controller := s.startAs(config, resourceslice.Options{Filter: s.watchRules(config), Resources: fixture.Only("p", fixture.SharedPool(1, 2))})
		controller.settle()
		drivers = append(drivers, driver{s, route, controller, s.watchRacks(config)})
	}
	admin := scenarioOn(t, cp)
	require.NoError(t, cp.BackUpEtcd())

	future := admin.advanceRevision()
	rules := func(d driver, withheld string) *corev1.ConfigMap {
		return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: d.id}, Data: map[string]string{
			"rules.yaml": fmt.Sprintf(`{version: v1, rules: [{name: r, action: Withhold, match: "device.attributes[device.driver].serial == 'sn-%s'"}]}`, withheld),
		}}
	}
	for _, d := range drivers {
		d.create(rules(d, "s0-0"))
		d.addRack("lost")
		d.eventually("the rule and the node are seen", func() bool { return slices.Equal(d.names("p"), []string{"s0-1"}) && d.racksAre("lost") })
		require.NoError(t, d.controller.UpdatePool("q", fixture.SharedPool(1, 3)))
		d.controller.settle()
	}

	require.NoError(t, cp.StopAPIServer())
	require.NoError(t, cp.RestoreEtcd())
	require.NoError(t, cp.StartAPIServer(controlplane.Assets(), controlplane.Options{}))
	admin.assertSilentFrom(future)
	close(restored)

	for _, d := range drivers {
		d.eventually(d.route+": the lost pool is published again", func() bool { return d.pool("q").Complete() })
		d.create(rules(d, "s0-1"))
		d.eventually(d.route+": a new rule replaces the lost one", func() bool { return slices.Equal(d.names("p"), []string{"s0-0"}) })
		d.addRack("new")
		d.eventually(d.route+": a new node replaces the lost one", func() bool { return d.racksAre("new") })
		d.wipe("")
		d.eventually(d.route+": a wipe is repaired", func() bool { return len(d.names("q")) == 2 && d.controller.Ready(nil) == nil })
	}
}

func TestWatchesResumeAfterTheirTimeoutWithoutAFullListOrMoreRights(t *testing.T) {
	s := newScenario(t)
	tap := &wire.Tap{}
	tap.Intercept(func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		if query := r.URL.Query(); wire.Describe(r).Watch {
			query.Set("timeoutSeconds", "2")
			r = r.Clone(r.Context())
			r.URL.RawQuery = query.Encode()
		}
		return next.RoundTrip(r)
	})
	read := []string{"list", "watch"}
	s.grant("", rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"nodes"}, Verbs: read})
	s.grant(metav1.NamespaceDefault, rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"configmaps"}, ResourceNames: []string{s.id}, Verbs: read})
	node, kubelet := s.node("n"), rest.CopyConfig(s.cp.Config)
	kubelet.Impersonate = rest.ImpersonationConfig{UserName: "system:node:" + node.Name, Groups: []string{"system:nodes", "system:authenticated"}}

	s.watchRacks(tap.Config(s.user()))
	s.startAs(tap.Config(kubelet), resourceslice.Options{Owner: node, Filter: s.watchRules(tap.Config(s.user()))})

	for _, resource := range []string{"resourceslices", "configmaps", "nodes"} {
		s.eventually("the watch of "+resource+" resumes", func() bool {
			var steps []string
			for _, request := range tap.Requests() {
				switch {
				case path.Base(request.Path) != resource:
				case request.Watch:
					steps = append(steps, "watch")
				case strings.Contains(request.FieldSelector, "metadata.name!="):
					steps = append(steps, "check")
				default:
					steps = append(steps, "list")
				}
			}
			return strings.Contains(strings.Join(steps, " "), "watch check watch")
		})
	}
}
