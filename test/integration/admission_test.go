package integration

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slicekeeper/slicekeeper/internal/testcluster/fixture"
	"github.com/slicekeeper/slicekeeper/resourceslice"
)

func (s *scenario) matchSliceWrites() (*admissionv1.MatchResources, []admissionv1.MatchCondition) {
	rule := admissionv1.RuleWithOperations{
		Operations: []admissionv1.OperationType{admissionv1.Create, admissionv1.Update},
		Rule:       admissionv1.Rule{APIGroups: []string{resourceapi.GroupName}, APIVersions: []string{"*"}, Resources: []string{"resourceslices"}},
	}
	return &admissionv1.MatchResources{ResourceRules: []admissionv1.NamedRuleWithOperations{{RuleWithOperations: rule}}},
		[]admissionv1.MatchCondition{{Name: "driver", Expression: fmt.Sprintf("object.spec.driver == %q", s.driver)}}
}

// demand adds a policy for the driver's slices, and waits until it denies a dry run of an example.
func (s *scenario) demand(expression string, denied resourceapi.ResourceSliceSpec) *admissionv1.ValidatingAdmissionPolicyBinding {
	meta := metav1.ObjectMeta{Name: s.id}
	resources, conditions := s.matchSliceWrites()
	s.create(&admissionv1.ValidatingAdmissionPolicy{ObjectMeta: meta, Spec: admissionv1.ValidatingAdmissionPolicySpec{
		MatchConstraints: resources, MatchConditions: conditions,
		// Up to 1.34, an empty list of devices is present and null.
		Variables:   []admissionv1.Variable{{Name: "devices", Expression: "has(object.spec.devices) && object.spec.devices != null ? object.spec.devices : []"}},
		Validations: []admissionv1.Validation{{Expression: expression, Message: "not today"}},
	}})
	binding := &admissionv1.ValidatingAdmissionPolicyBinding{ObjectMeta: meta, Spec: admissionv1.ValidatingAdmissionPolicyBindingSpec{
		PolicyName: s.id, ValidationActions: []admissionv1.ValidationAction{admissionv1.Deny},
	}}
	s.create(binding)
	s.eventually("the policy is in force", func() bool { return !s.stores(denied) })
	return binding
}

func TestAPolicysDenialSparesThePoolAndEndsWithThePolicy(t *testing.T) {
	s := newScenario(t)
	central := s.start(resourceslice.Options{Resources: fixture.Only("p", fixture.SharedPool(2, 1)), SyncDelay: new(time.Second)})
	central.settle()

	// It denies a slice that the update does not change, but has to rewrite.
	binding := s.demand(`!("s1-0" in variables.devices.map(d, d.name))`, resourceapi.ResourceSliceSpec{Devices: fixture.Devices("s1", 1)})

	require.NoError(t, central.UpdatePool("p", fixture.SharedPool(3, 1)))
	require.ErrorContains(t, central.Wait(s.ctx()), "not today")
	require.NoError(t, s.pool("p").Usable())
	assert.Equal(t, []string{"s0-0", "s1-0"}, s.names("p"))

	require.NoError(t, s.client.Delete(s.ctx(), binding))
	s.eventually("the pool is published", func() bool { return central.Ready(nil) == nil })
	assert.Len(t, s.names("p"), 3)
	assert.Len(t, central.reported(), 1)

	// A denied slice that is deleted comes back empty, or the pool would stay incomplete.
	binding.ObjectMeta = metav1.ObjectMeta{Name: s.id}
	s.create(binding)
	s.eventually("the policy is in force", func() bool { return !s.stores(resourceapi.ResourceSliceSpec{Devices: fixture.Devices("s1", 1)}) })
	_, err := s.dryRun(resourceapi.ResourceSliceSpec{})
	require.NoError(t, err, "the policy has to allow an empty slice")
	require.NoError(t, s.slices.Delete(s.ctx(), s.pool("p")[1].Name, metav1.DeleteOptions{}))
	s.eventually("the rest is usable", func() bool { return s.pool("p").Complete() })
	assert.Equal(t, []string{"s0-0", "s2-0"}, s.names("p"))
}

func TestASliceThatALaterPolicyDeniesStaysAsItIs(t *testing.T) {
	s := newScenario(t)
	central := s.publish(nil, fixture.SharedPool(1, 64))
	binding := s.demand(`variables.devices.all(d, d.name.startsWith("new"))`, resourceapi.ResourceSliceSpec{Devices: fixture.Devices("s0", 1)})

	require.NoError(t, central.SetDeviceTaint("p", "s0-0", fixture.Unhealthy))
	assert.Equal(t, []string{"s0-0"}, awaitReport[*resourceslice.StillOfferedError](central).Devices)
	assert.Len(t, s.names("p"), 64)

	require.NoError(t, s.client.Delete(s.ctx(), binding))
	s.eventually("the sick device is off offer", func() bool {
		first := s.pool("p").Devices()[0]
		return first.Name != "s0-0" || len(first.Taints) > 0
	})
}

func TestPoolsAppearAndGrowWhileDryRunsAreRefused(t *testing.T) {
	s := newScenario(t)
	hasCounters := s.hasCounters()
	s.demand("!request.dryRun", resourceapi.ResourceSliceSpec{Devices: fixture.Devices("s0", 1)})

	central := s.publish(nil, fixture.SharedPool(1, 1))
	require.NoError(t, central.UpdatePool("p", fixture.SharedPool(3, 1)))
	central.settle()
	assert.Len(t, s.names("p"), 3)

	card := fixture.Sketch("S whole:SS left:S right:S")
	require.NoError(t, central.UpdateInventory("q", resourceslice.Inventory{Devices: card.Devices, SharedCounters: card.SharedCounters, AllNodes: true}))
	if err := central.Wait(s.ctx()); hasCounters {
		require.NoError(t, err)
		assert.Equal(t, []string{"whole", "left", "right"}, s.names("q"))
	} else {
		assert.Equal(t, []string{"whole"}, s.names("q"))
	}
}

func TestATaintThatAPolicyStripsIsNotTakenForAGate(t *testing.T) {
	s := newScenario(t)
	s.needsTaints()
	if s.cp.Minor < 36 {
		t.Skip("the server has no mutating admission policies")
	}
	central := s.start(resourceslice.Options{Resources: &resourceslice.DriverResources{Pools: map[string]resourceslice.Pool{
		"p": fixture.SharedPool(1, 2), "q": fixture.SharedPool(1, 2),
	}}})
	central.settle()

	meta := metav1.ObjectMeta{Name: s.id}
	resources, conditions := s.matchSliceWrites()
	strip := fmt.Sprintf(`object.spec.devices.transformList(i, d, has(d.taints) && d.taints.all(t, t.key == %q),
		JSONPatch{op: "remove", path: "/spec/devices/" + string(i) + "/taints"})`, fixture.Unhealthy.Key)
	s.create(&admissionv1.MutatingAdmissionPolicy{ObjectMeta: meta, Spec: admissionv1.MutatingAdmissionPolicySpec{
		MatchConstraints: resources, MatchConditions: conditions, ReinvocationPolicy: admissionv1.NeverReinvocationPolicy,
		Mutations: []admissionv1.Mutation{{PatchType: admissionv1.PatchTypeJSONPatch, JSONPatch: &admissionv1.JSONPatch{Expression: strip}}},
	}})
	s.create(&admissionv1.MutatingAdmissionPolicyBinding{ObjectMeta: meta, Spec: admissionv1.MutatingAdmissionPolicyBindingSpec{PolicyName: s.id}})
	s.eventually("the policy is in force", func() bool { return !s.stores(fixture.Sketch("sick!")) })

	require.NoError(t, central.SetDeviceTaint("p", "s0-0", fixture.Unhealthy))
	assert.Equal(t, []string{"s0-0"}, awaitReport[*resourceslice.RefusedError](central).Devices)
	assert.Equal(t, []string{"s0-1"}, s.names("p"))

	require.NoError(t, central.SetDeviceTaint("q", "s0-0", fixture.Failed))
	s.eventually("another pool gets its taint", func() bool { return len(s.pool("q").Devices()[0].Taints) == 1 })
	assert.NotErrorAs(t, errors.Join(central.reported()...), new(*resourceslice.FeatureGateError))
}
