package kubectl

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slicekeeper/slicekeeper/internal/kube/conditionname"
	"github.com/slicekeeper/slicekeeper/internal/kube/eventname"
	"github.com/slicekeeper/slicekeeper/internal/kubectl/taintrule"
)

const driver = "d.example"

// now is when the dumps of the tests were taken.
var now = time.Date(2026, 1, 2, 12, 0, 0, 0, time.UTC)

func ago(minutes int) metav1.Time {
	return metav1.NewTime(now.Add(-time.Duration(minutes) * time.Minute))
}

func execute(t *testing.T, stdin string, args ...string) (output string, status int) {
	var out strings.Builder
	status = Run(t.Context(), "v1.2.3", args, Streams{In: strings.NewReader(stdin), Out: &out, Err: &out})
	return out.String(), status
}

func words(text string) string { return strings.Join(strings.Fields(text), " ") }

// dump saves objects, with one of each other kind so that nothing stays unchecked.
func dump(t *testing.T, objects ...any) string {
	return bareDump(t, append(objects, node("idle"), &resourceapi.ResourceClaim{}, &taintrule.Rule{}, &corev1.Event{LastTimestamp: ago(0)})...)
}

func bareDump(t *testing.T, objects ...any) string {
	var text strings.Builder
	for i, object := range objects {
		value := reflect.ValueOf(object).Elem()
		value.FieldByName("Kind").SetString(strings.Replace(value.Type().Name(), "Rule", "DeviceTaintRule", 1))
		if name := value.FieldByName("Name"); name.String() == "" {
			name.SetString(fmt.Sprint("o", i))
		}
		require.NoError(t, json.NewEncoder(&text).Encode(object))
	}
	path := filepath.Join(t.TempDir(), "dump.json")
	require.NoError(t, os.WriteFile(path, []byte(text.String()), 0o600))
	return path
}

// slice returns one of the pool "p".
func slice(node string, generation, count int64, devices ...resourceapi.Device) *resourceapi.ResourceSlice {
	pool := resourceapi.ResourcePool{Name: "p", Generation: generation, ResourceSliceCount: count}
	return &resourceapi.ResourceSlice{Spec: resourceapi.ResourceSliceSpec{Driver: driver, NodeName: &node, Pool: pool, Devices: devices}}
}

func with[T any](object T, edit func(T)) T {
	edit(object)
	return object
}

func tainted(name, key string) resourceapi.Device {
	return resourceapi.Device{Name: name, Taints: []resourceapi.DeviceTaint{{Key: key, Effect: resourceapi.DeviceTaintEffectNoSchedule}}}
}

func node(name string, conditions ...corev1.NodeCondition) *corev1.Node {
	meta := metav1.ObjectMeta{Name: name, UID: "uid", Labels: map[string]string{"host": name}}
	return &corev1.Node{ObjectMeta: meta, Status: corev1.NodeStatus{Conditions: conditions}}
}

func condition(status corev1.ConditionStatus, reason string, heartbeat int) corev1.NodeCondition {
	return corev1.NodeCondition{
		Type: conditionname.Type(driver), Status: status, Reason: reason, Message: "why",
		LastHeartbeatTime: ago(heartbeat), LastTransitionTime: ago(90),
	}
}

// claim has a device of the pool "p", for the pod of the same name.
func claim(name, device string) *resourceapi.ResourceClaim {
	results := []resourceapi.DeviceRequestAllocationResult{{Driver: driver, Pool: "p", Device: device}}
	return &resourceapi.ResourceClaim{
		ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: name},
		Status: resourceapi.ResourceClaimStatus{
			Allocation:  &resourceapi.AllocationResult{Devices: resourceapi.DeviceAllocationResult{Results: results}},
			ReservedFor: []resourceapi.ResourceClaimConsumerReference{{Resource: "pods", Name: name}},
		},
	}
}

func rule(name string, names taintrule.Names) *taintrule.Rule {
	taint := resourceapi.DeviceTaint{Key: "k", Value: "v", Effect: resourceapi.DeviceTaintEffectNoSchedule}
	return &taintrule.Rule{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: taintrule.Spec{DeviceSelector: &taintrule.Selector{Names: names}, Taint: taint}}
}

func cordon(device string) *taintrule.Rule {
	c := taintrule.Cordon{Driver: driver, Pool: "p", Device: device, Node: "a", Reason: "new fan"}
	return with(c.Rule(device, resourceapi.DeviceTaintEffectNoSchedule), func(r *taintrule.Rule) { r.CreationTimestamp = ago(30) })
}

// event is on the Node "a", and about the pool "p".
func event(eventType, reason string, minutes int) *corev1.Event {
	return &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{
			Namespace:   metav1.NamespaceDefault,
			Annotations: map[string]string{eventname.DriverAnnotation: driver, eventname.PoolAnnotation: "p"},
		},
		InvolvedObject: corev1.ObjectReference{Kind: "Node", Name: "a", UID: "uid"},
		Source:         corev1.EventSource{Component: eventname.Component},
		Type:           eventType, Reason: reason, Message: "said", FirstTimestamp: ago(minutes), LastTimestamp: ago(minutes),
	}
}
