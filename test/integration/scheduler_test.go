package integration

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/slicekeeper/slicekeeper/internal/testcluster/fixture"
	"github.com/slicekeeper/slicekeeper/owner"
	"github.com/slicekeeper/slicekeeper/resourceslice"
	"github.com/slicekeeper/slicekeeper/test/integration/controlplane"
	"github.com/slicekeeper/slicekeeper/test/integration/stage"
)

// switchedRules is a filter whose rules the test replaces.
type switchedRules chan resourceslice.FilterFunc

func (r switchedRules) Run(ctx context.Context, update func(resourceslice.FilterFunc, error)) {
	update(ruleFor("", "", nil), nil)
	for {
		select {
		case <-ctx.Done():
			return
		case rules := <-r:
			update(rules, nil)
		}
	}
}

func ruleFor(name, reason string, err error) resourceslice.FilterFunc {
	return func(_ context.Context, _ string, device *resourceapi.Device) (string, error) {
		if device.Name == name {
			return reason, err
		}
		return "", nil
	}
}

// A pod has one half of a card, and then the library has a reason to withhold that half.
func TestTheSchedulerNeverGivesOutACardOverAHalfThatIsInUse(t *testing.T) {
	t.Parallel()
	needsMinor(t, 34, "claims of this API version")
	for _, taints := range []bool{true, false} {
		t.Run(fmt.Sprint("taints=", taints), func(t *testing.T) {
			var gates map[string]bool
			if !taints {
				gates = withoutTaints(t)
			}
			cp := private(t, controlplane.Options{Scheduler: true, Gates: gates})
			for reason, holdBack := range map[string]func(*instance, *resourceslice.Inventory, switchedRules){
				"it is invalid": func(_ *instance, card *resourceslice.Inventory, _ switchedRules) {
					fixture.SetString(&card.Devices[1], "model", strings.Repeat("x", 65))
				},
				"a rule withholds it": func(_ *instance, _ *resourceslice.Inventory, rules switchedRules) {
					rules <- ruleFor("left", "a rule", nil)
				},
				"a rule fails on it": func(_ *instance, _ *resourceslice.Inventory, rules switchedRules) {
					rules <- ruleFor("left", "", errors.New("broken"))
				},
				"it is sick": func(i *instance, _ *resourceslice.Inventory, _ switchedRules) {
					require.NoError(i.s, i.SetDeviceTaint("p", "left", fixture.Unhealthy))
				},
			} {
				t.Run(reason, func(t *testing.T) {
					s, rules, spec := scenarioOn(t, cp), make(switchedRules), fixture.Sketch("S whole:SS left:S right:S")
					card := resourceslice.Inventory{Devices: spec.Devices, SharedCounters: spec.SharedCounters, SkipInvalid: true}
					plugin := s.start(resourceslice.Options{Owner: s.schedulableNode(), Filter: rules})
					require.NoError(t, plugin.UpdateInventory("p", card))
					plugin.settle()
					require.Empty(t, s.refusedPod("left", true))

					holdBack(plugin, &card, rules)
					require.NoError(t, plugin.UpdateInventory("p", card))
					s.eventually("the half is off offer", func() bool {
						return !slices.ContainsFunc(s.pool("p").Devices(), func(d resourceapi.Device) bool { return d.Name == "left" && len(d.Taints) == 0 })
					})
					// Once the scheduler allocates this device, it has seen all that was written before.
					require.NoError(t, plugin.UpdateInventory("later", resourceslice.Inventory{Devices: fixture.Devices("later", 1)}))
					require.Empty(t, s.refusedPod("later-0", true))

					assert.NotEmpty(t, s.refusedPod("whole", false), "the card is allocated on top of its half")
					assert.Equal(t, taints, s.refusedPod("right", false) == "", "the other half stays on offer where taints are stored")
				})
			}
		})
	}
}

func (s *scenario) schedulableNode() *owner.Owner {
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: s.id},
		Status:     corev1.NodeStatus{Capacity: corev1.ResourceList{corev1.ResourcePods: resource.MustParse("10")}},
	}
	s.create(node)
	// Admission marks a new node as not ready, and no node controller runs here.
	require.NoError(s, s.client.Patch(s.ctx(), node, client.RawPatch(types.MergePatchType, []byte(`{"spec":{"taints":null}}`))))
	s.create(&resourceapi.DeviceClass{ObjectMeta: metav1.ObjectMeta{Name: s.id}})
	return owner.Node(s.id)
}

// refusedPod runs a pod that claims one device, and returns why the scheduler
// finds no place for it, or nothing. A patient one waits until it does.
func (s *scenario) refusedPod(device string, patient bool) (reason string) {
	meta := metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: s.id + "-" + rand.String(5)}
	s.create(&resourceapi.ResourceClaim{ObjectMeta: meta, Spec: resourceapi.ResourceClaimSpec{Devices: resourceapi.DeviceClaim{
		Requests: []resourceapi.DeviceRequest{{Name: "r", Exactly: &resourceapi.ExactDeviceRequest{DeviceClassName: s.id, Selectors: []resourceapi.DeviceSelector{{
			CEL: &resourceapi.CELDeviceSelector{Expression: fmt.Sprintf("device.driver == %q && device.attributes[device.driver].serial == 'sn-%s'", s.driver, device)},
		}}}}},
	}}})
	pod := &corev1.Pod{ObjectMeta: meta, Spec: corev1.PodSpec{
		ResourceClaims: []corev1.PodResourceClaim{{Name: "device", ResourceClaimName: &meta.Name}},
		Containers:     []corev1.Container{{Name: "c", Image: "none"}},
	}}
	s.create(pod)
	s.eventually("the scheduler has decided about "+device, func() bool {
		return s.client.Get(s.ctx(), client.ObjectKeyFromObject(pod), pod) == nil && (stage.Scheduled(pod) || !patient && stage.Unschedulable(pod))
	})
	if stage.Scheduled(pod) {
		return ""
	}
	return pod.Status.Conditions[0].Message
}
