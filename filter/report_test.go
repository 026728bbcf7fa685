package filter_test

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/klog/v2"
	"k8s.io/klog/v2/ktesting"

	"github.com/slicekeeper/slicekeeper/filter"
	"github.com/slicekeeper/slicekeeper/internal/testcluster/fixture"
	"github.com/slicekeeper/slicekeeper/internal/testcluster/memserver"
	"github.com/slicekeeper/slicekeeper/resourceslice"
)

// startOn publishes the pools p and q, of two devices each, under the rules for a node.
func startOn(ctx context.Context, t *testing.T, node string, server *memserver.Server, configMaps kubernetes.Interface) *resourceslice.Controller {
	rules, err := filter.New(filter.Options{
		DriverName: "d.example", NodeName: node, KubeClient: configMaps, Namespaces: []string{"platform"}, ConfigMapName: "device-rules",
		Defaults: []filter.Rule{{Name: "for-other-hardware", Action: "hideattribute", Attribute: "macAddress"}},
	})
	require.NoError(t, err)
	c, err := resourceslice.StartController(ctx, resourceslice.Options{
		DriverName: "d.example", KubeClient: server.Client(-1, 0), Filter: rules, ErrorHandler: func(context.Context, error, string) {},
		Resources: &resourceslice.DriverResources{Pools: map[string]resourceslice.Pool{"p": fixture.SharedPool(1, 2), "q": fixture.SharedPool(1, 2)}},
	})
	require.NoError(t, err)
	t.Cleanup(c.Stop)
	synctest.Wait()
	return c
}

func edit(t *testing.T, client kubernetes.Interface, rules string) {
	_, err := client.CoreV1().ConfigMaps("platform").Update(t.Context(), configMap(rules), metav1.UpdateOptions{})
	require.NoError(t, err)
	synctest.Wait()
}

func published(server *memserver.Server) map[string][]string {
	pools := map[string][]string{}
	for _, slice := range server.Slices() {
		pools[slice.Spec.Pool.Name] = fixture.Names(slice.Spec.Devices)
	}
	return pools
}

const spare = "\n- {name: spare, devices: [s0-0], action: withhold}"

func TestABrokenRuleHoldsOnlyWhatItIsMeantFor(t *testing.T) {
	rest := []string{"s0-1"}
	for limit, want := range map[string]map[string][]string{
		"nodes: [gpu-a]":             {"p": rest, "q": rest},
		"nodes: [gpu-a], pools: [p]": {"p": rest, "q": rest},
		"pools: [p]":                 {"q": rest},
		"nodes: [gpu-*]":             {},
		"node: [gpu-a]":              {},
	} {
		synctest.Test(t, func(t *testing.T) {
			server, client := memserver.New(), fake.NewSimpleClientset(configMap(spare+"\n- {name: broken, match: '1 +', action: Withhold, "+limit+"}"))
			c := startOn(t.Context(), t, "gpu-b", server, client)
			assert.Equal(t, want, published(server), limit)
			assert.ErrorContains(t, c.Status().FilterErr, `rule "broken"`, limit)
			if len(want) == 2 {
				assert.NoError(t, c.Ready(nil), limit)
			} else {
				assert.ErrorContains(t, c.Ready(nil), `rule "broken"`, limit)
			}

			edit(t, client, spare)
			assert.Equal(t, map[string][]string{"p": rest, "q": rest}, published(server), limit)
			assert.NoError(t, c.Ready(nil), limit)
		})
	}
}

func TestABrokenRuleTakesNothingThatIsPublished(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server, client := memserver.New(), fake.NewSimpleClientset(configMap(spare))
		c := startOn(t.Context(), t, "gpu-a", server, client)
		before := server.Slices()

		edit(t, client, "\n- {name: broken, match: '1 +', action: Withhold, nodes: [gpu-a]}")
		assert.Equal(t, before, server.Slices(), "the last good rules stay")
		assert.NoError(t, c.Ready(nil))

		c.Stop()
		assert.Error(t, startOn(t.Context(), t, "gpu-a", server, client).Ready(nil))
		assert.Equal(t, before, server.Slices(), "the pools are held, not emptied")
	})
}

func TestTheControllerTellsWhatEachRuleDoes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		logger := ktesting.NewLogger(t, ktesting.NewConfig(ktesting.BufferLogs(true), ktesting.Verbosity(0)))
		client := fake.NewSimpleClientset(configMap(spare + `
- {name: not-one, pools: [q], match: 'device.attributes["d.example"].numa != "1"', action: Withhold}`))
		c := startOn(klog.NewContext(t.Context(), logger), t, "", memserver.New(), client)

		sources := c.Rules()
		require.Len(t, sources, 2)
		assert.Equal(t, "device-rules", sources[1].ConfigMap.Name)
		assert.Equal(t, []resourceslice.RuleStatus{
			{Name: "not-one", Action: "Withhold", Matches: map[string][]string{"q": {"s0-0", "s0-1"}}},
			{Name: "spare", Action: "Withhold", Matches: map[string][]string{"p": {"s0-0"}, "q": {"s0-0"}}},
		}, sources[1].Rules)
		assert.Equal(t, []string{
			`ConfigMap platform/device-rules: rule "not-one": numa is an int, compared with a string`,
			`ConfigMap platform/device-rules: rule "not-one": withholds every device of pool "q"`,
		}, c.Status().FilterWarnings)

		time.Sleep(time.Minute)
		require.NoError(t, c.UpdatePool("p", fixture.SharedPool(1, 3)))
		time.Sleep(time.Minute)
		log := logger.GetSink().(ktesting.Underlier).GetBuffer().String()
		assert.Equal(t, 1, strings.Count(log, "compared with a string"))
		assert.Equal(t, 1, strings.Count(log, "withholds every device"))

		c.RemovePoolsExcept("p")
		synctest.Wait()
		assert.Empty(t, c.Status().FilterWarnings)
		assert.Equal(t, map[string][]string{"p": {"s0-0"}}, c.Rules()[1].Rules[1].Matches)
	})
}

func TestRulesThatEmptyAPoolTogetherAreNamed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := fake.NewSimpleClientset(configMap(spare + `
- {name: again, pools: [p], devices: [s0-0], action: Withhold}
- {name: other, pools: [q], devices: [s0-1], action: Withhold}
- {name: tainted, devices: [s0-1], action: Taint, taint: {key: k, effect: None}}`))
		assert.Equal(t, []string{
			`ConfigMap platform/device-rules: rule "other": withholds every device of pool "q", together with other rules`,
			`ConfigMap platform/device-rules: rule "spare": withholds every device of pool "q", together with other rules`,
		}, startOn(t.Context(), t, "", memserver.New(), client).Status().FilterWarnings)
	})
}

// tainting adds a taint after the rules have run, as a kubelet plugin does for a sick device.
type tainting struct{ resourceslice.Filter }

func (f tainting) Run(ctx context.Context, update func(resourceslice.FilterFunc, error)) {
	f.Filter.Run(ctx, func(rules resourceslice.FilterFunc, err error) {
		update(func(ctx context.Context, pool string, device *resourceapi.Device) (string, error) {
			reason, err := rules(ctx, pool, device)
			device.Taints = append(device.Taints, fixture.Unhealthy)
			return reason, err
		}, err)
	})
}

func TestAPoolThatABrokenRuleHoldsStillGetsBadNews(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := memserver.New()
		start(t, server, fake.NewSimpleClientset(), fixture.SharedPool(1, 2)).Stop()

		client := fake.NewSimpleClientset(configMap(spare + "\n- {name: broken, match: '1 +', action: Withhold, pools: [p]}"))
		rules, err := filter.New(filter.Options{DriverName: "d.example", KubeClient: client, Namespaces: []string{"platform"}, ConfigMapName: "device-rules"})
		require.NoError(t, err)
		c, err := resourceslice.StartController(t.Context(), resourceslice.Options{
			DriverName: "d.example", KubeClient: server.Client(-1, 0), Filter: tainting{rules}, Resources: fixture.Only("p", fixture.SharedPool(1, 3)),
			ErrorHandler: func(context.Context, error, string) {},
		})
		require.NoError(t, err)
		defer c.Stop()
		require.ErrorContains(t, c.Wait(t.Context()), `rule "broken"`)
		require.Equal(t, map[string][]string{"p": {"s0-1"}}, published(server), "one device is withheld, and none is added")
		assert.Len(t, server.Slices()[0].Spec.Devices[0].Taints, 1)
	})
}
