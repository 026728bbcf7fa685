package integration

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	upstream "k8s.io/dynamic-resource-allocation/resourceslice"

	"github.com/slicekeeper/slicekeeper/internal/kubectl"
	"github.com/slicekeeper/slicekeeper/internal/testcluster/fixture"
)

// kubectl runs the plugin for the scenario's driver.
func (s *scenario) kubectl(stdin string, args ...string) (output string, status int) {
	var out strings.Builder
	status = kubectl.Run(s.ctx(), "test", append(args, "--kubeconfig", s.cp.Kubeconfig, "--driver", s.driver), kubectl.Streams{In: strings.NewReader(stdin), Out: &out, Err: &out})
	return out.String(), status
}

// causes returns those that the plugin names, by pool.
func (s *scenario) causes() map[string][]string {
	output, _ := s.kubectl("", "pools", "--problems", "-o", "json")
	var report struct {
		Pools []struct {
			Pool     string
			Problems []struct{ Cause string }
		}
	}
	assert.NoError(s, json.Unmarshal([]byte(output), &report), output)
	causes := map[string][]string{}
	for _, pool := range report.Pools {
		for _, problem := range pool.Problems {
			causes[pool.Pool] = append(causes[pool.Pool], problem.Cause)
		}
	}
	return causes
}

func claimFor(name, driver, pool, device string) *resourceapi.ResourceClaim {
	return &resourceapi.ResourceClaim{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: name},
		Spec: resourceapi.ResourceClaimSpec{Devices: resourceapi.DeviceClaim{Requests: []resourceapi.DeviceRequest{
			{Name: "r", Exactly: &resourceapi.ExactDeviceRequest{DeviceClassName: "class"}},
		}}},
		Status: resourceapi.ResourceClaimStatus{Allocation: &resourceapi.AllocationResult{Devices: resourceapi.DeviceAllocationResult{
			Results: []resourceapi.DeviceRequestAllocationResult{{Request: "r", Driver: driver, Pool: pool, Device: device}},
		}}},
	}
}

func (s *scenario) allocateByHand(pool, device string) {
	claim := claimFor(s.id+"-"+device, s.driver, pool, device)
	status := claim.Status
	s.create(claim)
	claim.Status = status
	require.NoError(s, s.client.Status().Update(s.ctx(), claim))
}

func words(text string) string { return strings.Join(strings.Fields(text), " ") }

func TestKubectlListsThePoolsOfADriverOnUpstream(t *testing.T) {
	needsMinor(t, 37, "DeviceTaintRule in resource.k8s.io/v1")
	s := newScenario(t)
	node, pool := s.node("a"), fixture.Pool(2, 2)
	pool.Slices[0].Devices[0].Taints = []resourceapi.DeviceTaint{fixture.Unhealthy}
	s.startUpstream(upstream.Options{Owner: node, Resources: fixture.Only("p", pool)})
	s.eventually("the pool is published", func() bool { return len(s.pool("p")) == 2 })
	s.allocateByHand("p", "s1-0")
	s.create(&resourceapi.DeviceTaintRule{ObjectMeta: metav1.ObjectMeta{Name: s.id}, Spec: resourceapi.DeviceTaintRuleSpec{
		DeviceSelector: &resourceapi.DeviceTaintSelector{Driver: &s.driver, Device: new("s0-1")}, Taint: fixture.Unhealthy,
	}})

	output, status := s.kubectl("", "pools")
	assert.Zero(t, status)
	assert.Equal(t, fmt.Sprintf("DRIVER POOL NODES SLICES OFFERED TAINTED IN USE FREE STATUS %s p %s 2/2 2 2 1 1 OK", s.driver, node.Name), words(output))
	output, status = s.kubectl("", "pools", "--problems")
	assert.Zero(t, status)
	assert.Equal(t, "No pool has a problem (1 checked).\n", output)

	rules := fmt.Sprintf("version: v1\nrules:\n- {name: second-slice, nodes: [%s], devices: [s1-*], action: withhold}", node.Name)
	output, status = s.kubectl(rules, "rules", "check", "-f", "-")
	assert.Zero(t, status)
	assert.Contains(t, words(output), "second-slice Withhold 2 1 p/s1-0, p/s1-1")
	assert.Contains(t, output, "cannot see other devices that are already withheld")

	output, status = s.kubectl("", "pools", "--as", s.id)
	assert.Equal(t, 1, status)
	assert.Contains(t, output, "error: list ResourceSlices: resourceslices.resource.k8s.io is forbidden")
	s.grant("", sliceRights("list"))
	output, status = s.kubectl("", "pools", "--as", s.id)
	assert.Zero(t, status)
	assert.Contains(t, words(output), "2/2 3 1 ? ? Unknown")
	assert.Equal(t, 4, strings.Count(output, "Not checked: "))
	_, status = s.kubectl("", "pools", "--as", s.id, "--strict")
	assert.Equal(t, 1, status)

	output, status = s.kubectl("", "pools", "--context", "absent")
	assert.Equal(t, 1, status)
	assert.Contains(t, output, `context "absent" does not exist`)
}

func TestKubectlNamesEachProblemThatTheServerStores(t *testing.T) {
	needsMinor(t, 36, "partitions by default")
	if existingCluster != "" {
		t.Skip("would break the cluster's scheduler")
	}
	s := newScenario(t)
	store := func(pool, node string, count int64, device resourceapi.Device, selector *corev1.NodeSelector) {
		spec := resourceapi.ResourceSliceSpec{
			Driver: s.driver, Pool: resourceapi.ResourcePool{Name: pool, Generation: 1, ResourceSliceCount: count},
			Devices: []resourceapi.Device{device}, NodeSelector: selector,
		}
		if selector == nil {
			spec.NodeName = new(s.id + "-" + node)
		}
		s.create(&resourceapi.ResourceSlice{ObjectMeta: metav1.ObjectMeta{GenerateName: s.id}, Spec: spec})
	}
	device, greater := fixture.Device("d"), fixture.Selector("rack", "r1")
	greater.NodeSelectorTerms[0].MatchExpressions[0].Operator = corev1.NodeSelectorOpGt
	s.node("a")
	s.node("b")
	store("well", "a", 1, device, nil)
	store("orphan", "gone", 1, device, nil)
	store("incomplete", "a", 2, device, nil)
	for _, node := range []string{"a", "b"} {
		store("duplicate", "a", 2, device, nil)
		store("shared", node, 1, device, nil)
	}
	store("counters", "a", 1, fixture.Partition("d", "absent", 1, 1), nil)
	store("selector", "", 1, device, greater)
	store("shrunk", "a", 1, device, nil)
	s.allocateByHand("shrunk", "gone")

	assert.Equal(t, map[string][]string{
		"incomplete": {"Incomplete"}, "duplicate": {"DuplicateDevice"}, "shared": {"SharedPoolName"},
		"counters": {"MissingCounterSet"}, "selector": {"BadNodeSelector"}, "shrunk": {"AllocatedDeviceGone"},
		"orphan": {"NoNode"},
	}, s.causes())
	output, status := s.kubectl("", "pools")
	assert.Equal(t, 1, status)
	assert.Contains(t, output, s.driver+"/incomplete: Incomplete: generation 1 should have 2 slices, and has 1")
}
