package events

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/klog/v2"

	"github.com/slicekeeper/slicekeeper/filter"
	core "github.com/slicekeeper/slicekeeper/internal/controller"
	"github.com/slicekeeper/slicekeeper/internal/controller/desired"
	"github.com/slicekeeper/slicekeeper/internal/kube/eventname"
	"github.com/slicekeeper/slicekeeper/internal/testcluster/fixture"
	"github.com/slicekeeper/slicekeeper/owner"
	"github.com/slicekeeper/slicekeeper/resourceslice"
)

func TestEachStateOfAPoolHasItsReason(t *testing.T) {
	type status = resourceslice.PoolStatus
	well, problem := status{State: resourceslice.StatePublished, DevicesWanted: 1}, notice{true, eventname.PoolRefused, ""}
	for _, test := range []struct {
		pool status
		last notice
		want string
	}{
		{well, notice{}, `{false PoolPublished pool "p" is published}`},
		{well, problem, `{false PoolRecovered pool "p" is published again}`},
		{well, notice{false, eventname.PoolRecovered, "as before"}, `{false PoolRecovered as before}`},
		{status{State: resourceslice.StatePending, Err: errors.New("timeout")}, problem, `{false  }`},
		{status{State: resourceslice.StateFailed, Err: errors.New("no rules")}, notice{}, `{true PoolRefused pool "p": no rules}`},
		{status{State: resourceslice.StateFailed, Err: &resourceslice.ConflictError{Pool: "p"}}, notice{}, `{true PoolContested pool "p" is taken`},
		{status{State: resourceslice.StateFailed, Err: &resourceslice.RivalError{Pool: "p"}}, notice{}, `{true PoolContested pool "p" keeps`},
		{status{State: resourceslice.StateDegraded, Err: &resourceslice.FeatureGateError{Pool: "p"}}, notice{}, `{true PoolDegraded pool "p" needs`},
		{status{State: resourceslice.StatePublished}, notice{}, `{false PoolEmptied pool "p" is empty`},
		{
			status{State: resourceslice.StatePublished, DevicesWanted: 1, Omitted: []resourceslice.Omission{{Device: "d", Reason: "a rule"}}}, notice{},
			`{true PoolEmptied pool "p" has none of its 1 devices on offer; d: a rule}`,
		},
	} {
		assert.Contains(t, fmt.Sprint(poolNotice("p", test.pool, test.last)), test.want)
	}
}

// cluster holds Events and rules. Each node has a clientset of its own for its slices.
type cluster struct {
	*testing.T
	*fake.Clientset
	version int
}

func run(t *testing.T, test func(*cluster)) {
	synctest.Test(t, func(t *testing.T) { test(&cluster{T: t, Clientset: fake.NewSimpleClientset()}) })
}

func (c *cluster) start(node string) *resourceslice.Controller {
	rules, err := filter.New(filter.Options{DriverName: "d.example", NodeName: node, KubeClient: c, Namespaces: []string{"ns"}, ConfigMapName: "rules"})
	require.NoError(c, err)
	options := resourceslice.Options{
		DriverName: "d.example", Owner: owner.Node(node), Filter: rules, Resources: fixture.Only("p", fixture.Pool(1, 2)),
		KubeClient: fake.NewSimpleClientset(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: node}}), ErrorHandler: func(context.Context, error, string) {},
	}
	options.Hooks, err = Hooks(c.Context(), c, options)
	require.NoError(c, err)
	controller, err := resourceslice.StartController(klog.NewContext(c.Context(), klog.Logger{}), options)
	require.NoError(c, err)
	c.Cleanup(controller.Stop)
	time.Sleep(time.Millisecond) // The recorder names Events by the time.
	return controller
}

func (c *cluster) setRules(rules string) {
	c.version++
	configMap := &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "rules", ResourceVersion: fmt.Sprint(c.version)},
		Data:       map[string]string{"rules.yaml": "version: v1\nrules: [" + rules + "]"},
	}
	if c.version == 1 {
		require.NoError(c, c.Tracker().Add(configMap))
	} else {
		require.NoError(c, c.Tracker().Update(corev1.SchemeGroupVersion.WithResource("configmaps"), configMap, "ns"))
	}
}

// take returns the Events that are stored after a minute, and deletes them.
func (c *cluster) take() (lines []string) {
	time.Sleep(time.Minute)
	list, err := c.CoreV1().Events("").List(c.Context(), metav1.ListOptions{})
	require.NoError(c, err)
	for _, e := range list.Items {
		if e.Reason == eventname.RulesAccepted { // A warning counts its renewals.
			assert.EqualValues(c, 1, e.Count, "each version has an Event of its own")
		}
		lines = append(lines, fmt.Sprintf("%s %s %s %s", e.InvolvedObject.Name, e.Type, e.Reason, strings.TrimPrefix(e.Message, "d.example: ")))
		require.NoError(c, c.CoreV1().Events(e.Namespace).Delete(c.Context(), e.Name, metav1.DeleteOptions{}))
	}
	slices.Sort(lines)
	return lines
}

func invalid() resourceslice.Pool {
	pool := fixture.Pool(1, 2)
	pool.Slices[0].Devices[0].Name = "BAD"
	return pool
}

func TestAChangeIsRecordedOnceAndAProblemIsKeptAlive(t *testing.T) {
	run(t, func(c *cluster) {
		controller := c.start("a")
		assert.Equal(c, []string{`a Normal PoolPublished pool "p" is published`}, c.take())
		require.NoError(c, controller.UpdatePool("p", fixture.Pool(1, 3)))
		time.Sleep(2 * time.Hour)
		assert.Empty(c, c.take())

		require.Error(c, controller.UpdatePool("p", invalid()))
		refused := c.take()
		require.Len(c, refused, 1)
		assert.Contains(c, refused[0], `a Warning PoolRefused pool "p" is invalid: slice 0: device "BAD"`)
		require.Error(c, controller.UpdatePool("p", invalid()))
		assert.Empty(c, c.take())
		time.Sleep(45 * time.Minute)
		assert.Equal(c, refused, c.take())

		require.NoError(c, controller.UpdatePool("p", fixture.Pool(1, 2)))
		assert.Equal(c, []string{`a Normal DevicesLeft the driver no longer finds s0-2`, `a Normal PoolRecovered pool "p" is published again`}, c.take())

		require.Error(c, controller.UpdatePool("p", invalid()))
		c.take()
		controller.RemovePoolsExcept()
		assert.Contains(c, c.take(), `a Normal PoolRemoved pool "p" is removed`)
	})
}

func TestRulesAreReportedOnceForAllNodes(t *testing.T) {
	run(t, func(c *cluster) {
		const nodes = 50
		for i := range nodes {
			c.start(fmt.Sprint("n", i))
		}
		require.Len(c, c.take(), nodes)

		c.ClearActions()
		c.setRules("{name: r, action: Block}")
		time.Sleep(spread / 2)
		assert.Less(c, len(c.Actions()), nodes, "the nodes do not all ask at once")
		time.Sleep(spread)
		assert.Len(c, c.Actions(), nodes)
		rejected := c.take()
		require.Len(c, rejected, 1)
		assert.Contains(c, rejected[0], `rules Warning RulesRejected ConfigMap ns/rules: rule "r" at rules.yaml line 2: action`)
		time.Sleep(45 * time.Minute)
		assert.Equal(c, rejected, c.take())

		c.setRules("{name: r, action: Withhold, nodes: [n7, N8], devices: [s0-1]}")
		lines := c.take()
		require.Len(c, lines, 3)
		assert.Equal(c, []string{`n7 Normal RulesApplied rule "r" (Withhold) matches s0-1`, `rules Normal RulesAccepted the rules have loaded`}, lines[:2])
		assert.Contains(c, lines[2], `rules Warning RulesSuspect rule "r": "N8" can match no node: names are in lower case (as seen by Node n`)

		c.setRules("")
		assert.Equal(c, []string{`n7 Normal RulesApplied no rule from a ConfigMap matches a device`, `rules Normal RulesAccepted the rules have loaded`}, c.take())
	})
}

func TestOneNodeRenewsAWarningAboutRulesBeforeItExpires(t *testing.T) {
	run(t, func(c *cluster) {
		for i := range 3 {
			c.start(fmt.Sprint("n", i))
		}
		c.take()
		c.setRules("{name: r, action: Block}")
		time.Sleep(59 * time.Minute)

		list, err := c.CoreV1().Events("ns").List(c.Context(), metav1.ListOptions{})
		require.NoError(c, err)
		require.Len(c, list.Items, 1)
		assert.EqualValues(c, 2, list.Items[0].Count)
		assert.Less(c, time.Since(list.Items[0].LastTimestamp.Time), renewal)
	})
}

func TestOneMistakeInEveryRuleCostsANodeFewRequests(t *testing.T) {
	run(t, func(c *cluster) {
		c.start("a")
		c.take()
		var rules string
		for i := range 256 {
			rules += fmt.Sprintf("{name: r%d, action: Withhold, match: 'true', nodes: [N%[1]d]},", i)
		}
		c.ClearActions()
		c.setRules(rules)
		time.Sleep(5 * time.Minute)
		assert.LessOrEqual(c, len(c.Actions()), 10)
	})
}

func TestManyPoolsLoseNoEventAndProblemsGoFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		status := resourceslice.Status{Pools: map[string]resourceslice.PoolStatus{"z": {State: resourceslice.StateFailed}}}
		for i := range 2000 {
			status.Pools[fmt.Sprint(i)] = resourceslice.PoolStatus{State: resourceslice.StatePublished, DevicesWanted: 1}
		}
		j := &journal{entries: map[topic]*entry{}}
		j.update(status, nil)
		var told []string
		for round := range 401 {
			j.flush(func(about topic, _ notice) { told = append(told, about.pool) })
			require.LessOrEqual(t, len(told), (round+1)*perRound)
		}
		assert.Equal(t, "z", told[0])
		assert.Len(t, told, 2001)
		assert.Len(t, sets.New(told...), 2001)
	})
}

func TestAFlappingPoolSlowsDownAndItsLastStateIsRecorded(t *testing.T) {
	run(t, func(c *cluster) {
		controller := c.start("a")
		c.take()
		c.ClearActions()
		for range 150 {
			require.Error(c, controller.UpdatePool("p", invalid()))
			time.Sleep(2 * time.Second)
			require.NoError(c, controller.UpdatePool("p", fixture.Pool(1, 2)))
			time.Sleep(2 * time.Second)
		}
		assert.LessOrEqual(c, len(c.Actions()), burst+10)
		require.Error(c, controller.UpdatePool("p", fixture.SharedPool(1, 1)))
		time.Sleep(cooldown)
		assert.Contains(c, strings.Join(c.take(), "\n"), "AllNodes")
	})
}

func TestAnInstanceThatStandsBySaysNothingUntilItTakesOver(t *testing.T) {
	run(t, func(c *cluster) {
		controller := c.start("a")
		set := (*core.Controller)(controller).SetRole
		set(desired.Role{StandBy: true})
		c.take()
		require.Error(c, controller.UpdatePool("p", invalid()))
		set(desired.Role{})
		first := c.take()
		require.Contains(c, strings.Join(first, "\n"), "PoolRefused")

		set(desired.Role{StandBy: true})
		time.Sleep(time.Hour)
		assert.Empty(c, c.take(), "it would contradict the instance that publishes")

		set(desired.Role{})
		assert.Equal(c, first, c.take())
	})
}

func TestHooksKeepThoseThatAreThereAndNeedAnOwner(t *testing.T) {
	var calls []string
	options := resourceslice.Options{DriverName: "d.example", KubeClient: fake.NewSimpleClientset(), Hooks: resourceslice.Hooks{
		Started: func(*resourceslice.Controller) { calls = append(calls, "started") },
		Changed: func() { calls = append(calls, "changed") },
		Stopped: func(*resourceslice.Controller) { calls = append(calls, "stopped") },
	}}
	_, err := Hooks(t.Context(), options.KubeClient, options)
	require.ErrorContains(t, err, "Options.Owner")

	options.Owner = owner.Node("a")
	hooks, err := Hooks(t.Context(), options.KubeClient, options)
	require.NoError(t, err)
	controller, err := resourceslice.New(options)
	require.NoError(t, err)
	hooks.Started(controller)
	hooks.Changed()
	hooks.Stopped(controller)
	assert.Equal(t, []string{"started", "changed", "stopped"}, calls)
}

func TestEventsTellOfLostHardware(t *testing.T) {
	run(t, func(c *cluster) {
		controller := c.start("a")
		c.take()
		for _, step := range []struct {
			scan string
			want []string
		}{
			{"s0-0 s0-1 c", nil},
			{"s0-0 c", []string{"a Normal DevicesLeft the driver no longer finds s0-1"}},
			{"s0-0 s0-1 c!", []string{"a Normal DevicesOffOffer 2 of 3 devices are on offer; tainted: c (" + fixture.Sketch("c!").Devices[0].Taints[0].String() + " from the driver's submission)"}},
			{"", []string{
				"a Normal DevicesLeft the driver no longer finds c, s0-0, s0-1",
				`a Normal PoolEmptied pool "p" is empty: the driver has found no devices`,
				"a Warning NoDevicesOnOffer 0 of 0 devices are on offer; no longer found: c, s0-0, s0-1",
			}},
			{"s0-0 s0-1 c", []string{"a Normal DevicesOnOffer 3 of 3 devices are on offer", `a Normal PoolRecovered pool "p" is published again`}},
		} {
			require.NoError(c, controller.UpdateInventory("p", resourceslice.Inventory{Devices: fixture.Sketch(step.scan).Devices}))
			assert.Equal(c, step.want, c.take(), step.scan)
		}

		controller.ReportScan(errors.New("no NVML"))
		assert.Equal(c, []string{"a Warning ScanFailed the driver cannot scan its devices: no NVML"}, c.take())
		controller.ReportScan(errors.New("no NVML"))
		assert.Empty(c, c.take())
		controller.ReportScan(nil)
		assert.Equal(c, []string{"a Normal ScanRecovered the driver can scan its devices again"}, c.take())
	})
}

// A reader takes PoolPublished for the end of all that an earlier process has said.
func TestAWarningThatStandsIsRepeatedAfterAPoolIsPublished(t *testing.T) {
	run(t, func(c *cluster) {
		controller := c.start("a")
		controller.ReportScan(errors.New("no NVML"))
		time.Sleep(time.Minute)
		require.NoError(c, controller.UpdateInventory("q", resourceslice.Inventory{Devices: fixture.Sketch("b").Devices}))
		time.Sleep(time.Minute)

		last := map[string]time.Time{}
		list, err := c.CoreV1().Events("").List(c.Context(), metav1.ListOptions{})
		require.NoError(c, err)
		for _, e := range list.Items {
			if e.LastTimestamp.After(last[e.Reason]) {
				last[e.Reason] = e.LastTimestamp.Time
			}
		}
		assert.False(c, last[eventname.ScanFailed].Before(last[eventname.PoolPublished]))
	})
}
