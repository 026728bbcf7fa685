package kubectl

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"

	"github.com/slicekeeper/slicekeeper/internal/kube/eventname"
	"github.com/slicekeeper/slicekeeper/internal/kubectl/health"
	"github.com/slicekeeper/slicekeeper/internal/kubectl/taintrule"
	"github.com/slicekeeper/slicekeeper/internal/testcluster/fixture"
)

var x, y = fixture.Device("x"), fixture.Device("y")

// incident is a cluster, and what pools has to say about it.
type incident struct {
	objects []any
	args    string
	// causes are joined by commas.
	causes, text string
}

func checkIncidents(t *testing.T, common []any, incidents map[string]incident) {
	for name, test := range incidents {
		t.Run(name, func(t *testing.T) {
			args := append([]string{"pools", "-f", dump(t, slices.Concat(common, test.objects)...)}, strings.Fields(test.args)...)
			output, status := execute(t, "", args...)
			assert.Contains(t, words(output), test.text)
			assert.Equal(t, test.causes != "", status == 1, output)

			output, _ = execute(t, "", append(args, "-o", "json")...)
			var report health.Report
			require.NoError(t, json.Unmarshal([]byte(output), &report), output)
			var causes []string
			for _, pool := range report.Pools {
				for _, p := range pool.Problems {
					causes = append(causes, p.Cause)
				}
			}
			for _, p := range report.Problems {
				causes = append(causes, p.Cause)
			}
			for _, p := range report.Rules {
				causes = append(causes, p.Cause)
			}
			assert.Equal(t, test.causes, strings.Join(causes, ","))
		})
	}
}

func withCounters(s *resourceapi.ResourceSlice) *resourceapi.ResourceSlice {
	s.Spec.SharedCounters = []resourceapi.CounterSet{fixture.CounterSet("gpu", 2, 2)}
	return s
}

func selecting(pool, host string, generation int64, operator corev1.NodeSelectorOperator) *resourceapi.ResourceSlice {
	s := slice("", generation, 1, x)
	s.Spec.Pool.Name = pool
	s.Spec.NodeName, s.Spec.NodeSelector = nil, fixture.Selector("host", host)
	s.Spec.NodeSelector.NodeSelectorTerms[0].MatchExpressions[0].Operator = operator
	return s
}

func perDevice(devices ...resourceapi.Device) *resourceapi.ResourceSlice {
	s := slice("", 1, 1, devices...)
	s.Spec.NodeName, s.Spec.PerDeviceNodeSelection = nil, new(true)
	return s
}

func TestEachFaultOfAPoolHasItsCause(t *testing.T) {
	part := func(name string, counters int) resourceapi.Device { return fixture.Partition(name, "gpu", counters, 2) }
	noted := resourceapi.Device{Name: "y", Taints: []resourceapi.DeviceTaint{{Key: "note", Effect: "None"}}}
	twoTerms := resourceapi.Device{Name: "x", NodeSelector: &corev1.NodeSelector{NodeSelectorTerms: make([]corev1.NodeSelectorTerm, 2)}}
	const in, greater = corev1.NodeSelectorOpIn, corev1.NodeSelectorOpGt

	checkIncidents(t, []any{node("a"), node("b"), claim("c", "x")}, map[string]incident{
		"well": {
			objects: []any{slice("a", 2, 2, x), slice("a", 2, 2, noted, tainted("z", "sick")), slice("a", 1, 1, x)},
			text:    "OFFERED TAINTED IN USE FREE STATUS d.example p a 2/2 2 1 1 1 OK",
		},
		"partitions":              {objects: []any{withCounters(slice("a", 1, 2)), slice("a", 1, 2, part("x", 2), part("y", 1))}, text: "2 0 1 0 OK"},
		"partitions on 1.34":      {objects: []any{withCounters(slice("a", 1, 2, part("x", 2))), withCounters(slice("a", 1, 2, part("y", 1)))}, text: "2 0 1 1 OK"},
		"one pool over two nodes": {objects: []any{slice("a", 1, 2, x), slice("b", 1, 2, y)}, text: "a, b 2/2 2"},
		"a selector":              {objects: []any{selecting("p", "a", 1, in)}, text: "host=a 1/1 1"},

		"a slice is missing":       {[]any{slice("a", 2, 2, y), slice("a", 1, 1, x)}, "", "Incomplete", "generation 2 should have 2 slices, and has 1"},
		"a slice too many":         {[]any{slice("a", 1, 1, x), slice("a", 1, 1, y)}, "", "Incomplete", "2/1 0 0 1 0 Incomplete"},
		"counts disagree":          {[]any{slice("a", 1, 2, x), slice("a", 1, 3, y)}, "", "Incomplete", "whether there are 2 or 3"},
		"a duplicate device":       {[]any{slice("a", 1, 2, x), slice("a", 1, 2, x)}, "", "DuplicateDevice", "x (in o3 and o4)"},
		"a duplicate counter set":  {[]any{withCounters(slice("a", 1, 3)), withCounters(slice("a", 1, 3)), slice("a", 1, 3, x)}, "", "DuplicateCounterSet", "twice: gpu"},
		"a missing counter set":    {[]any{slice("a", 1, 1, part("x", 1))}, "", "MissingCounterSet", "defines: gpu"},
		"a missing counter":        {[]any{withCounters(slice("a", 1, 2)), slice("a", 1, 2, part("x", 3))}, "", "MissingCounter", "c2 of gpu"},
		"one name on two nodes":    {[]any{slice("a", 1, 1, x), slice("b", 1, 1, x)}, "", "SharedPoolName", "the nodes a, b"},
		"and in two generations":   {[]any{slice("a", 1, 1, x), slice("b", 7, 1, y)}, "", "SharedPoolName", "the nodes a, b"},
		"Gt without an integer":    {[]any{selecting("p", "a", 1, greater)}, "", "BadNodeSelector", "must be an integer"},
		"and in an old generation": {[]any{selecting("p", "a", 1, greater), selecting("p", "a", 2, in)}, "", "BadNodeSelector", "slice o3"},
		"two terms for a device":   {[]any{perDevice(twoTerms)}, "", "BadNodeSelector", "device x"},
		"an allocated device left": {[]any{slice("a", 1, 1, y)}, "", "AllocatedDeviceGone", "x (claim ns/c)"},
		"and its pool with it":     {[]any{selecting("other", "a", 1, in)}, "", "AllocatedDeviceGone", "x (claim ns/c)"},
	})
}

func TestLostHardwareIsAProblemAndPlannedWorkIsNot(t *testing.T) {
	const in = corev1.NodeSelectorOpIn
	on := func(name, node string) resourceapi.Device { return resourceapi.Device{Name: name, NodeName: &node} }
	copied := with(cordon("x"), func(r *taintrule.Rule) { r.Name = "copy" })

	checkIncidents(t, []any{node("a"), node("b")}, map[string]incident{
		"the driver taints all":  {[]any{slice("a", 1, 1, tainted("x", "xid"), tainted("y", "xid"))}, "", "AllTainted", "xid:NoSchedule from the driver (x, y)"},
		"a rule taints all":      {[]any{slice("a", 1, 1, x, y), rule("oops", taintrule.Names{})}, "", "AllTainted", "k=v:NoSchedule from DeviceTaintRule oops"},
		"a rule taints one":      {[]any{slice("a", 1, 1, x, y), rule("r", taintrule.Names{Pool: "p", Device: "x"})}, "", "", "1/1 1 1 0 1 OK"},
		"a rule for others":      {[]any{slice("a", 1, 1, x), rule("r", taintrule.Names{Driver: "other"})}, "", "", "1/1 1 0 0 1 OK"},
		"all are cordoned":       {[]any{slice("a", 1, 1, tainted("x", "xid")), cordon("x")}, "", "", "x is cordoned: 30m ago: new fan"},
		"the rest is sick":       {[]any{slice("a", 1, 1, x, tainted("y", "xid")), cordon("x")}, "", "AllTainted", "from the driver (y)"},
		"a copy of a cordon":     {[]any{slice("a", 1, 1, x), copied}, "", "AllTainted", "DeviceTaintRule copy"},
		"all have vanished":      {[]any{slice("a", 1, 1)}, "", "NoDevices", "it has no device"},
		"its Node is gone":       {[]any{slice("gone", 1, 1, x)}, "", "NoNode", "1/1 1 0 0 0 NoNode"},
		"its selector has none":  {[]any{selecting("p", "gone", 1, in)}, "", "NoNode", "it is for host=gone"},
		"its devices have none":  {[]any{perDevice(on("x", "gone"))}, "", "NoNode", ""},
		"a misspelt driver":      {[]any{slice("a", 1, 1, x)}, "--driver e.example --problems", "NoPool", "e.example: NoPool: the driver has published no pool"},
		"a misspelt pool":        {[]any{slice("a", 1, 1, x)}, "d.example/p q", "NoPool", `no pool called "q"`},
		"a misspelt node":        {[]any{slice("a", 1, 1, x)}, "--node c", "NoNode", `no Node called "c"`},
		"a misspelt label":       {[]any{slice("a", 1, 1, x)}, "-l hots", "NoNode", `no Node matches "hots"`},
		"a node without a pool":  {[]any{slice("a", 1, 1, x)}, "-l host!=idle --driver d.example", "NoPool", "d.example on b: NoPool"},
		"and a rack's pool":      {[]any{slice("a", 1, 1, x), selecting("rack", "b", 1, in)}, "-l host=b", "NoPool", "no pool of its own"},
		"a driver of only those": {[]any{selecting("rack", "b", 1, in)}, "-l host=b --expect 1", "", "OK"},
		"another node's problem": {[]any{slice("a", 1, 1), with(slice("b", 1, 1, x), func(s *resourceapi.ResourceSlice) { s.Spec.Pool.Name = "q" })}, "--node b", "", "OK"},

		"as many as expected": {[]any{slice("a", 1, 1, x, y)}, "--expect 2", "", "OK"},
		"one too few":         {[]any{slice("a", 1, 1, x, y)}, "--expect 3", "TooFewDevices", "should have 3 devices, and has 2 on offer; 1 not published"},
		"one too many":        {[]any{slice("a", 1, 1, x, y)}, "--expect 1", "TooManyDevices", "should have 1 device, and has 2"},
		"one is sick":         {[]any{slice("a", 1, 1, x, tainted("y", "xid"))}, "--expect 2", "TooFewDevices", "1 tainted, as by xid:NoSchedule"},
		"one is cordoned":     {[]any{slice("a", 1, 1, x, y), cordon("y")}, "--expect 2", "", "OK"},
		"and taken out":       {[]any{slice("a", 1, 1, x), cordon("y")}, "--expect 2", "", "OK"},
		"node by node":        {[]any{perDevice(on("x", "a"), on("y", "a"), on("z", "b"))}, "--expect 2", "TooFewDevices", "d.example on b"},
		"in a named pool":     {[]any{perDevice(on("x", "a"), on("y", "a"), on("z", "b"))}, "p --expect 2", "TooFewDevices", "d.example on b"},
		"in a rack's pool":    {[]any{selecting("rack", "b", 1, in)}, "rack --expect 2", "TooFewDevices", "d.example on b"},
		"in another rack's":   {[]any{selecting("rack", "b", 1, in), selecting("p", "a", 1, in), selecting("q", "a", 1, in)}, "rack --expect 1", "", "OK"},
	})
}

func TestACordonThatLeavesItsHardwareOnOfferIsAProblem(t *testing.T) {
	covering := func(device string) *taintrule.Rule {
		return taintrule.Cordon{Driver: driver, Pool: "p", Device: "whole"}.Rule(device, resourceapi.DeviceTaintEffectNoSchedule)
	}
	half := func(name string) resourceapi.Device { return fixture.Partition(name, "gpu", 2, 1) }
	gpu := []any{node("a"), withCounters(slice("a", 1, 2)), slice("a", 1, 2, fixture.Partition("whole", "gpu", 2, 2), half("left"), half("right"), x)}
	checkIncidents(t, gpu, map[string]incident{
		"it covers all":       {[]any{covering("whole"), covering("left"), covering("right")}, "", "", "OK"},
		"a partition is new":  {[]any{covering("whole"), covering("left")}, "", "CordonIncomplete", "cordon of whole leaves right on offer"},
		"it stopped halfway":  {[]any{covering("left")}, "", "CordonIncomplete", "leaves whole, right on offer"},
		"the rest is tainted": {[]any{covering("whole"), covering("left"), rule("r", taintrule.Names{Device: "right"})}, "", "", "OK"},
	})
}

func TestAnExpectationThatFitsNoNodeIsNotCalledMet(t *testing.T) {
	path := dump(t, node("a"), slice("a", 1, 1, x), selecting("rack", "a", 1, corev1.NodeSelectorOpIn))
	output, status := execute(t, "", "pools", "rack", "--expect", "9", "--strict", "-f", path)
	assert.Equal(t, 1, status)
	assert.Contains(t, words(output), "Unknown Not checked: --expect")
}

func TestTheNodeConditionCounts(t *testing.T) {
	const yes, no = corev1.ConditionTrue, corev1.ConditionFalse
	lost := condition(yes, "", 1)
	lost.Message = "1 of 1 devices are on offer; no longer found: w. Rules in force: none"
	capitals := with(slice("a", 1, 1, x), func(s *resourceapi.ResourceSlice) { s.Spec.Driver = "D.example" })
	checkIncidents(t, nil, map[string]incident{
		"true":            {[]any{slice("a", 1, 1, x), node("a", condition(yes, "", 11))}, "", "", "OK"},
		"stale":           {[]any{slice("a", 1, 1, x), node("a", condition(yes, "", 12))}, "", "StaleCondition", "12m ago: the driver has stopped"},
		"false":           {[]any{slice("a", 1, 1, x), node("a", condition(no, "ScanFailed", 1))}, "", "DevicesNotReady", "90m ago: on Node a, d.example/DevicesReady is False: ScanFailed: why"},
		"it names a loss": {[]any{slice("a", 1, 1, x), node("a", lost)}, "--problems", "", "on a: DevicesLeft: 1 of 1 devices are on offer; no longer found: w"},
		"with capitals":   {[]any{capitals, node("a", condition(no, "", 1))}, "--driver D.example", "DevicesNotReady", "1 DevicesNotReady"},
		"without a pool":  {[]any{slice("idle", 1, 1, x), node("a", condition(yes, "", 40))}, "--problems", "StaleCondition", "d.example on a: StaleCondition"},
		"under a cordon":  {[]any{slice("a", 1, 1, tainted("x", "xid")), cordon("x"), node("a", condition(no, eventname.NoDevicesOnOffer, 1))}, "", "", "OK"},
		"of another node": {[]any{slice("idle", 1, 1, x), node("a", condition(no, "", 1))}, "--node idle", "", "OK"},
	})
}

func TestAWarningEndsWithItsCause(t *testing.T) {
	warning := func(reason string) *corev1.Event { return event(corev1.EventTypeWarning, reason, 10) }
	later := func(reason string) *corev1.Event { return event(corev1.EventTypeNormal, reason, 5) }
	ofNoPool := func(e *corev1.Event) *corev1.Event {
		delete(e.Annotations, eventname.PoolAnnotation)
		return e
	}
	onRules := func(e *corev1.Event, version string) *corev1.Event {
		e.InvolvedObject = corev1.ObjectReference{Kind: "ConfigMap", Namespace: "ns", Name: "rules", ResourceVersion: version}
		return e
	}
	central := func(e *corev1.Event) *corev1.Event {
		e.InvolvedObject = corev1.ObjectReference{Kind: "DeviceClass", Name: "fabric"}
		return e
	}
	hostile := with(warning(eventname.PoolRefused), func(e *corev1.Event) { e.Message = "a\x1b[2J\nb" })

	checkIncidents(t, []any{node("a"), slice("a", 1, 1, x, y)}, map[string]incident{
		"it stands":              {[]any{warning(eventname.PoolRefused), later(eventname.DevicesOnOffer)}, "", "PoolRefused", "PoolRefused: 10m ago: said (Event on Node a)"},
		"it is taken back":       {[]any{warning(eventname.PoolRefused), later(eventname.PoolRecovered)}, "", "", "OK"},
		"its Node is gone":       {[]any{with(warning(eventname.PoolRefused), func(e *corev1.Event) { e.InvolvedObject.Name = "b" })}, "", "", "OK"},
		"its Node is another":    {[]any{with(warning(eventname.PoolRefused), func(e *corev1.Event) { e.InvolvedObject.UID = "old" })}, "", "", "OK"},
		"devices are on offer":   {[]any{warning(eventname.PoolEmptied), ofNoPool(warning(eventname.NoDevicesOnOffer))}, "", "", "OK"},
		"a scan fails":           {[]any{ofNoPool(warning(eventname.ScanFailed))}, "", "ScanFailed", "2 ScanFailed"},
		"and recovers":           {[]any{ofNoPool(warning(eventname.ScanFailed)), ofNoPool(later(eventname.ScanRecovered))}, "", "", "OK"},
		"or the plugin restarts": {[]any{ofNoPool(warning(eventname.ScanFailed)), later(eventname.PoolPublished)}, "", "", "OK"},
		"a controller has none":  {[]any{central(ofNoPool(warning(eventname.NoDevicesOnOffer)))}, "", "NoDevicesOnOffer", "DeviceClass fabric"},
		"and restarts with some": {[]any{central(ofNoPool(warning(eventname.NoDevicesOnOffer))), central(later(eventname.PoolPublished))}, "", "", "OK"},
		"rules are rejected":     {[]any{onRules(warning(eventname.RulesRejected), "9")}, "", "RulesRejected", "ns/rules: RulesRejected"},
		"and then mended":        {[]any{onRules(warning(eventname.RulesRejected), "9"), onRules(later(eventname.RulesAccepted), "10")}, "", "", "OK"},
		"it has an escape":       {[]any{hostile}, "", "PoolRefused", `a\u001b[2J b`},
	})
}

func TestALossIsShownUntilItsDevicesAreBack(t *testing.T) {
	for _, test := range []struct {
		devices string
		shown   bool
	}{{"lost", true}, {"lost, x", true}, {"kept", true}, {"x, p/y and 2 more", false}, {"pulled", false}} {
		left := event(corev1.EventTypeNormal, eventname.DevicesLeft, 10)
		left.Message = "the driver no longer finds " + test.devices
		delete(left.Annotations, eventname.PoolAnnotation)
		path := dump(t, node("a"), slice("a", 1, 1, x, y, tainted("kept", driver+"/missing")), cordon("pulled"), left)
		output, status := execute(t, "", "pools", "p", "-f", path)
		assert.Zero(t, status, output)
		assert.Equal(t, test.shown, strings.Contains(output, "on a: DevicesLeft: 10m ago"), output)
	}
}

func TestWhatCouldNotBeCheckedIsNotCalledWell(t *testing.T) {
	path := bareDump(t, slice("a", 1, 1, x))
	output, status := execute(t, "", "pools", "-f", path)
	assert.Zero(t, status)
	assert.Contains(t, words(output), "1/1 1 0 ? ? Unknown")
	assert.Equal(t, 4, strings.Count(output, "Not checked: the file has no "))

	output, status = execute(t, "", "--problems", "pools", "--strict", "-f", path)
	assert.Equal(t, 1, status)
	assert.Contains(t, output, "The state of 1 pool is unknown")

	output, status = execute(t, "", "pools", "-l", "host", "-f", path)
	assert.Equal(t, 1, status)
	assert.Contains(t, output, "a selector needs the Nodes")
}
