package metrics_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	resourceapi "k8s.io/api/resource/v1"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/slicekeeper/slicekeeper/filter"
	"github.com/slicekeeper/slicekeeper/internal/controller"
	"github.com/slicekeeper/slicekeeper/internal/testcluster/fixture"
	"github.com/slicekeeper/slicekeeper/internal/testcluster/memserver"
	"github.com/slicekeeper/slicekeeper/metrics"
	"github.com/slicekeeper/slicekeeper/resourceslice"
)

// scrape returns the samples, by name and label values.
func scrape(t *testing.T, registry *prometheus.Registry) map[string]float64 {
	synctest.Wait()
	families, err := registry.Gather()
	require.NoError(t, err)
	samples := map[string]float64{}
	for _, family := range families {
		for _, m := range family.GetMetric() {
			key := []string{strings.TrimPrefix(family.GetName(), "slicekeeper_")}
			for _, label := range m.GetLabel() {
				key = append(key, label.GetValue())
			}
			samples[strings.Join(key, " ")] = m.GetGauge().GetValue() + m.GetCounter().GetValue() + m.GetHistogram().GetSampleSum()
		}
	}
	return samples
}

func TestControllersShareARegistry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		collector, registry := metrics.NewCollector(), prometheus.NewPedanticRegistry()
		registry.MustRegister(collector)
		start := func(name string) (*resourceslice.Controller, *memserver.Server) {
			server := memserver.New()
			c, err := resourceslice.StartController(t.Context(), resourceslice.Options{DriverName: "d.example", KubeClient: server.Client(-1, 0), Hooks: collector.Hooks(name)})
			require.NoError(t, err)
			t.Cleanup(c.Stop)
			server.Admit(func(memserver.Request) error { time.Sleep(time.Second); return nil })
			require.NoError(t, c.UpdatePool("p", fixture.SharedPool(1, 3)))
			require.NoError(t, c.Wait(t.Context()))
			return c, server
		}
		a, server := start("a")
		b, _ := start("b")
		start("b")

		_, err := server.Apply(memserver.Request{Verb: "delete", Name: server.Slices()[0].Name})
		require.NoError(t, err)
		require.Error(t, a.UpdatePool("BAD", fixture.SharedPool(1, 2)))
		time.Sleep(time.Minute)
		samples := scrape(t, registry)
		assert.Subset(t, samples, map[string]float64{
			"devices_wanted a": 5, "devices_published a": 3, "devices_published b": 6,
			"pools a Published": 1, "pools a Failed": 1, "pools b Published": 2, "pools b Failed": 0,
			"out_of_sync_seconds a": 60, "out_of_sync_seconds b": 0, "healthy a": 1,
			"writes_total a success create": 2, "repairs_total a deleted": 1, "repairs_total a changed": 0,
			"watch_events_total a ADDED": 2, "watch_events_total a DELETED": 1, "publish_duration_seconds a": 1,
		})

		for i := range 100 {
			require.NoError(t, b.UpdatePool(fmt.Sprint("p", i), fixture.SharedPool(1, 1)))
		}
		require.NoError(t, b.Wait(t.Context()))
		assert.Len(t, scrape(t, registry), len(samples))

		problems, err := testutil.GatherAndLint(registry)
		require.NoError(t, err)
		assert.Empty(t, problems)

		alerts, err := os.ReadFile("alerts.yaml")
		require.NoError(t, err)
		used := regexp.MustCompile(`slicekeeper_\w+`).FindAllString(string(alerts), -1)
		require.NotEmpty(t, used)
		descriptions, described := make(chan *prometheus.Desc, 100), ""
		collector.Describe(descriptions)
		for len(descriptions) > 0 {
			described += (<-descriptions).String()
		}
		for _, name := range used {
			assert.Contains(t, described, `"`+name+`"`)
		}

		a.Stop()
		assert.NotContains(t, scrape(t, registry), "devices_wanted a")
	})
}

func TestTheStatesThatAlertsLookFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		collector, registry := metrics.NewCollector(), prometheus.NewPedanticRegistry()
		registry.MustRegister(collector)
		rules, err := filter.New(filter.Options{DriverName: "d.example", Defaults: []filter.Rule{
			{Name: "all", Match: "true", Pools: []string{"p"}, Action: filter.ActionWithhold},
		}})
		require.NoError(t, err)
		c, err := resourceslice.New(resourceslice.Options{DriverName: "d.example", KubeClient: memserver.New().Client(-1, 0), Filter: rules, Hooks: collector.Hooks("a")})
		require.NoError(t, err)
		assert.Subset(t, scrape(t, registry), map[string]float64{"controllers_running a": 0}, "a replica that does not lead")

		go func() { assert.NoError(t, c.Start(t.Context())) }()
		defer c.Stop()
		assert.Subset(t, scrape(t, registry), map[string]float64{"controllers_running a": 1, "ready a": 0, "healthy a": 1, "pools a Pending": 0}, "nothing is submitted")

		c.Update(&resourceslice.DriverResources{Pools: map[string]resourceslice.Pool{"p": fixture.SharedPool(1, 2), "q": fixture.SharedPool(1, 2), "none": fixture.SharedPool(1, 0)}})
		require.NoError(t, c.Wait(t.Context()))
		assert.Subset(t, scrape(t, registry), map[string]float64{"ready a": 1, "pools_emptied a": 1}, "all devices of a pool are withheld")
	})
}

func TestGaugesTellOfSickHardwareAndBrokenRules(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		collector, registry := metrics.NewCollector(), prometheus.NewPedanticRegistry()
		registry.MustRegister(collector)
		rules, err := filter.New(filter.Options{DriverName: "d.example", Defaults: []filter.Rule{
			{Name: "fails", Match: "1 / 0 == 1", Devices: []string{"s0-0"}, Action: filter.ActionWithhold},
		}})
		require.NoError(t, err)
		c, err := resourceslice.StartController(t.Context(), resourceslice.Options{
			DriverName: "d.example", KubeClient: memserver.New().Client(-1, 0), Filter: rules, Hooks: collector.Hooks("a"),
			Resources: fixture.Only("p", fixture.SharedPool(1, 60)), ErrorHandler: func(context.Context, error, string) {},
		})
		require.NoError(t, err)
		defer c.Stop()
		for i := range 50 {
			require.NoError(t, c.SetDeviceTaint("p", fmt.Sprint("s0-", i+1), resourceapi.DeviceTaint{Key: fmt.Sprint("k", i), Effect: "NoSchedule"}))
		}
		c.ReportScan(assert.AnError)
		assert.Subset(t, scrape(t, registry), map[string]float64{
			"devices_wanted a": 60, "devices_withheld a": 1, "devices_published a": 59, "devices_offered a": 9, "devices_kept a": 0,
			"devices_tainted a NoSchedule k0 the driver's SetDeviceTaint": 1, "devices_tainted a NoSchedule other other": 18,
			"rules_broken a the driver's defaults": 1, "scan_failing a": 1, "ready a": 0, "unregistered a": 0,
		})

		(*controller.Controller)(c).SetUnregistered(assert.AnError)
		c.ReportScan(nil)
		c.RemovePoolsExcept()
		assert.Subset(t, scrape(t, registry), map[string]float64{"scan_failing a": 0, "ready a": 0, "unregistered a": 1})
	})
}

func ExampleCollector() {
	collector, registry := metrics.NewCollector(), prometheus.NewRegistry()
	registry.MustRegister(collector)

	controller, err := resourceslice.StartController(context.Background(), resourceslice.Options{
		DriverName: "net.example.com", KubeClient: fake.NewClientset(), Hooks: collector.Hooks("central"),
	})
	if err != nil {
		log.Fatal(err)
	}
	defer controller.Stop()
	fmt.Println(testutil.CollectAndCount(collector, "slicekeeper_pools"), "pool states")
	// Output: 4 pool states
}
