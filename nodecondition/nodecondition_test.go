package nodecondition_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"

	"github.com/slicekeeper/slicekeeper/filter"
	"github.com/slicekeeper/slicekeeper/internal/controller"
	"github.com/slicekeeper/slicekeeper/internal/controller/desired"
	"github.com/slicekeeper/slicekeeper/internal/testcluster/fixture"
	"github.com/slicekeeper/slicekeeper/nodecondition"
	"github.com/slicekeeper/slicekeeper/owner"
	"github.com/slicekeeper/slicekeeper/resourceslice"
)

type cluster struct {
	*testing.T
	*fake.Clientset
	// failing names the resource whose writes fail.
	failing atomic.Value
}

func run(t *testing.T, test func(*cluster)) {
	synctest.Test(t, func(t *testing.T) {
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "n"}}
		node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
		c := &cluster{T: t, Clientset: fake.NewSimpleClientset(node)}
		c.PrependReactor("*", "*", func(action clienttesting.Action) (bool, runtime.Object, error) {
			isWrite := action.GetVerb() != "get" && action.GetVerb() != "list"
			return isWrite && c.failing.Load() == action.GetResource().Resource, nil, errors.New("connection refused")
		})
		test(c)
	})
}

type driver struct {
	*resourceslice.Controller
	core *controller.Controller
}

func (c *cluster) start() driver {
	rules, err := filter.New(filter.Options{DriverName: "D.example", KubeClient: c, Namespaces: []string{"ns"}, ConfigMapName: "rules"})
	require.NoError(c, err)
	options := resourceslice.Options{DriverName: "D.example", KubeClient: c, Owner: owner.Node("n"), Filter: rules, ErrorHandler: func(context.Context, error, string) {}}
	options.Hooks, err = nodecondition.Hooks(c.Context(), c, options)
	require.NoError(c, err)
	started, err := resourceslice.New(options)
	require.NoError(c, err)
	go func() { assert.NoError(c, started.Start(c.Context())) }()
	c.Cleanup(started.Stop)
	return driver{started, (*controller.Controller)(started)}
}

func (d driver) scan(words string) {
	_ = d.UpdateInventory("p", resourceslice.Inventory{Devices: fixture.Sketch(words).Devices}) // Some are meant to be invalid.
}

func (c *cluster) condition() (found corev1.NodeCondition) {
	object, err := c.Tracker().Get(corev1.SchemeGroupVersion.WithResource("nodes"), "", "n")
	require.NoError(c, err)
	var others []corev1.NodeConditionType
	for _, condition := range object.(*corev1.Node).Status.Conditions {
		if condition.Type == "d.example/DevicesReady" {
			found = condition
		} else {
			others = append(others, condition.Type)
		}
	}
	require.Equal(c, []corev1.NodeConditionType{corev1.NodeReady}, others)
	return found
}

// after returns the condition some seconds from now.
func (c *cluster) after(seconds time.Duration) string {
	time.Sleep(seconds * time.Second)
	synctest.Wait()
	condition := c.condition()
	return strings.TrimSpace(fmt.Sprint(condition.Status, " ", condition.Reason, " ", condition.Message))
}

// patches counts those since the last call.
func (c *cluster) patches() (count int) {
	for _, action := range c.Actions() {
		if action.Matches("patch", "nodes") {
			count++
		}
	}
	c.ClearActions()
	return count
}

func TestTheConditionNamesEachCause(t *testing.T) {
	for want, event := range map[string]func(driver){
		"True DevicesOnOffer 1 of 1 devices are on offer; no longer found: b":       func(d driver) { d.scan("a") },
		"False NoDevicesOnOffer 0 of 0 devices are on offer; no longer found: a, b": func(d driver) { d.scan("") },
		"False NoDevicesOnOffer 0 of 2 devices are on offer; tainted: a (":          func(d driver) { d.scan("a! b!") },
		"False ScanFailed the driver cannot scan its devices: no NVML. 2 of 2":      func(d driver) { d.ReportScan(errors.New("no NVML")) },
		`False NotPublished pool "p" is invalid`:                                    func(d driver) { d.scan("a b not_valid") },
		"False NotRegistered rejected. 0 of 2": func(d driver) {
			d.core.SetUnregistered(errors.New("rejected"))
			d.core.SetRole(desired.Role{Withdrawn: errors.New("rejected")})
		},
	} {
		run(t, func(c *cluster) {
			d := c.start()
			d.scan("a b")
			require.Equal(t, "True DevicesOnOffer 2 of 2 devices are on offer", c.after(20))
			event(d)
			assert.Contains(t, c.after(2), want)
		})
	}
}

func TestAHeartbeatChangesNothingElse(t *testing.T) {
	run(t, func(c *cluster) {
		c.start().scan("a")
		c.after(2)
		first := c.condition()
		c.after(3700)
		assert.Equal(t, 1+12, c.patches())
		assert.Equal(t, first.LastTransitionTime, c.condition().LastTransitionTime)
		assert.Less(t, time.Since(c.condition().LastHeartbeatTime.Time), 5*time.Minute)
	})
}

func TestARestartAndAHandoverDoNotMakeItFlap(t *testing.T) {
	run(t, func(c *cluster) {
		older := c.start()
		older.scan("a")
		c.after(2)
		c.patches()
		older.core.SetRole(desired.Role{StandBy: true})
		older.ReportScan(assert.AnError)

		newer := c.start()
		newer.core.SetUnregistered(assert.AnError)
		c.after(40)
		newer.core.SetUnregistered(nil)
		newer.ReportScan(assert.AnError)
		c.after(10)
		newer.ReportScan(nil)
		newer.scan("a")
		c.after(20)
		newer.core.SetUnregistered(assert.AnError) // The kubelet restarts.
		c.after(20)
		newer.core.SetUnregistered(nil)
		newer.Stop()
		assert.Contains(t, c.after(60), "True")
		assert.Zero(t, c.patches())
	})
}

func TestAStartThatDoesNotWorkEndsATrueCondition(t *testing.T) {
	run(t, func(c *cluster) {
		older := c.start()
		older.scan("a")
		c.after(2)
		older.Stop()
		c.start()
		assert.Contains(t, c.after(55), "True")
		assert.Contains(t, c.after(15), "False NotPublished the driver has not submitted anything yet")
	})
}

func TestItWaitsForTheSlicesAndOutlivesFailures(t *testing.T) {
	run(t, func(c *cluster) {
		c.failing.Store("resourceslices")
		c.start().scan("a")
		assert.Empty(t, c.after(25))
		assert.Contains(t, c.after(15), "False NotPublished")

		c.failing.Store("nodes")
		assert.Contains(t, c.after(100), "False NotPublished")
		assert.LessOrEqual(t, c.patches(), 12)
		c.failing.Store("")
		assert.Contains(t, c.after(20), "True")
	})
}

func TestTheMessageIsBoundedAndNamesTheRulesInForce(t *testing.T) {
	run(t, func(c *cluster) {
		rules := func(version, text string) *corev1.ConfigMap {
			return &corev1.ConfigMap{
				ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "rules", ResourceVersion: version},
				Data:       map[string]string{"rules.yaml": "version: v1\nrules: [" + text + "]"},
			}
		}
		require.NoError(t, c.Tracker().Add(rules("7", "{name: r, action: Withhold, devices: [b]}")))
		d := c.start()
		d.scan("a b")
		assert.Equal(t, "True DevicesOnOffer 1 of 2 devices are on offer; withheld: b. Rules in force: ConfigMap ns/rules version 7", c.after(2))

		require.NoError(t, c.Tracker().Update(corev1.SchemeGroupVersion.WithResource("configmaps"), rules("8", "{name: r, action: Block}"), "ns"))
		many := "b"
		for i := range 1000 {
			many += fmt.Sprint(" d", i, "!")
		}
		d.scan(many)
		d.ReportScan(errors.New(strings.Repeat("é", 1000)))
		assert.Contains(t, c.after(20), "more; withheld: b. Rules in force: ConfigMap ns/rules version 7 (8 has a mistake)")
		assert.LessOrEqual(t, len(c.condition().Message), 1024)
	})
}

func TestHooksNeedANode(t *testing.T) {
	_, err := nodecondition.Hooks(t.Context(), fake.NewClientset(), resourceslice.Options{DriverName: "d.example"})
	assert.ErrorContains(t, err, "a Node")
}
