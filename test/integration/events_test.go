package integration

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slicekeeper/slicekeeper/events"
	"github.com/slicekeeper/slicekeeper/filter"
	"github.com/slicekeeper/slicekeeper/internal/testcluster/fixture"
	"github.com/slicekeeper/slicekeeper/resourceslice"
	"github.com/slicekeeper/slicekeeper/test/integration/wire"
)

// mayRecord gives the scenario's user the rights that the manual names.
func (s *scenario) mayRecord(namespace string) {
	s.grant(namespace, rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"events"}, Verbs: []string{"create", "patch"}})
}

func (s *scenario) startRecording(tap *wire.Tap, options resourceslice.Options) *instance {
	options.DriverName = s.driver
	var err error
	options.Hooks, err = events.Hooks(s.Context(), tap.Client(s.user()), options)
	require.NoError(s, err)
	return s.start(options)
}

// reasons returns those of the Events on an object, sorted, and each as often as it was recorded.
func (s *scenario) reasons(object string) (reasons []string) {
	list, err := s.cp.Client.CoreV1().Events("").List(context.Background(), metav1.ListOptions{FieldSelector: "source=slicekeeper,involvedObject.name=" + object})
	assert.NoError(s, err)
	for _, event := range list.Items {
		reasons = append(reasons, slices.Repeat([]string{event.Reason}, int(event.Count))...)
	}
	slices.Sort(reasons)
	return reasons
}

func (s *scenario) awaitReasons(object string, want ...string) {
	s.Helper()
	require.EventuallyWithT(s, func(t *assert.CollectT) { assert.Equal(t, want, s.reasons(object)) }, timeout, 10*poll)
}

func TestKubectlShowsAProblemFromEventsUntilItEnds(t *testing.T) {
	s := newScenario(t)
	s.mayRecord(metav1.NamespaceDefault)
	node, good, bad := s.node("a"), fixture.Pool(1, 1), fixture.Pool(1, 1)
	bad.Slices[0].Devices[0].Name = "BAD"
	driver := s.startRecording(&wire.Tap{}, resourceslice.Options{Owner: node, Resources: fixture.Only("p", bad)})
	s.awaitReasons(node.Name, "PoolRefused")
	output, status := s.kubectl("", "pools")
	assert.Equal(t, 1, status)
	assert.Regexp(t, `/p: PoolRefused: \w+ ago: pool "p" is invalid: slice 0: device "BAD"`, output)

	require.NoError(t, driver.UpdatePool("p", good))
	s.awaitReasons(node.Name, "PoolRecovered", "PoolRefused")
	assert.Empty(t, s.causes())

	require.Error(t, driver.UpdatePool("p", bad))
	s.awaitReasons(node.Name, "PoolRecovered", "PoolRefused", "PoolRefused")
	assert.Equal(t, map[string][]string{"p": {"PoolRefused"}}, s.causes())

	driver.Stop()
	time.Sleep(time.Second) // The times of Events are whole seconds.
	s.startRecording(&wire.Tap{}, resourceslice.Options{Owner: node, Resources: fixture.Only("p", good)})
	s.awaitReasons(node.Name, "PoolPublished", "PoolRecovered", "PoolRefused", "PoolRefused")
	assert.Empty(t, s.causes(), "a restart has mended it")
}

func TestAContestedPoolIsReportedOnTheOwnerThatLost(t *testing.T) {
	s := newScenario(t)
	s.mayRecord(metav1.NamespaceDefault)
	s.node("a")
	first, second := s.centralOwner("first"), s.centralOwner("second")
	s.startRecording(&wire.Tap{}, resourceslice.Options{Owner: first, Resources: fixture.Only("p", fixture.SharedPool(1, 1))}).settle()
	s.startRecording(&wire.Tap{}, resourceslice.Options{Owner: second, Resources: fixture.Only("p", fixture.SharedPool(1, 2))})
	s.awaitReasons(first.Name, "PoolPublished")
	s.awaitReasons(second.Name, "PoolContested")
	assert.Equal(t, map[string][]string{"p": {"PoolContested"}}, s.causes())
}

func TestABrokenRuleHoldsItsNodeAndIsReportedOnce(t *testing.T) {
	s := newScenario(t)
	s.create(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: s.id}})
	s.mayRecord(metav1.NamespaceDefault)
	s.mayRecord(s.id)
	rule := func(action string) map[string]string {
		return map[string]string{"rules.yaml": fmt.Sprintf("version: v1\nrules:\n- {name: r, nodes: [%s-0], match: 'true', action: %s}", s.id, action)}
	}
	configMap := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: s.id, Name: s.id}, Data: rule("Block")}
	s.create(configMap)

	const nodes = 5
	tap := &wire.Tap{}
	for i := range nodes {
		node := s.node(fmt.Sprint(i))
		rules, err := filter.New(filter.Options{DriverName: s.driver, NodeName: node.Name, KubeClient: s.cp.Client, Namespaces: []string{s.id}, ConfigMapName: s.id})
		require.NoError(t, err)
		driver := s.startRecording(tap, resourceslice.Options{Owner: node, Filter: rules, Resources: fixture.Only(fmt.Sprint("p", i), fixture.Pool(1, 2))})
		if err := driver.Wait(s.ctx()); i == 0 {
			assert.ErrorContains(t, err, `rule "r"`)
			assert.Empty(t, s.pool("p0"))
		} else {
			assert.NoError(t, err)
			assert.Len(t, s.names(fmt.Sprint("p", i)), 2)
		}
	}
	s.eventually("every node has tried to report it", func() bool {
		return len(slices.DeleteFunc(tap.Requests(), func(r wire.Request) bool { return !strings.Contains(r.Path, "/namespaces/"+s.id+"/") })) == nodes
	})
	s.awaitReasons(configMap.Name, "RulesRejected")
	s.awaitReasons(s.id+"-0", "PoolRefused")
	output, _ := s.kubectl("", "pools", "--problems")
	assert.Contains(t, output, s.id+"/"+s.id+": RulesRejected: ")

	configMap.Data = rule("Withhold")
	require.NoError(t, s.client.Update(s.ctx(), configMap))
	s.awaitReasons(configMap.Name, "RulesAccepted", "RulesRejected")
	s.awaitReasons(s.id+"-0", "PoolEmptied", "PoolRefused", "RulesApplied")
	s.awaitReasons(s.id+"-1", "PoolPublished")
	output, _ = s.kubectl("", "pools", "--problems")
	assert.Contains(t, output, `ago: pool "p0" has none of its 2 devices on offer; s0-0: withheld by rule "r"`)
	assert.NotContains(t, output, "RulesRejected")
}
