package differential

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
	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"

	"github.com/slicekeeper/slicekeeper/internal/testcluster/fixture"
	"github.com/slicekeeper/slicekeeper/slicetest"
	"github.com/slicekeeper/slicekeeper/test/integration/controlplane"
)

// question asks whether a claim for some devices can be met from one pool.
type question struct {
	name   string
	count  int64
	slices []resourceapi.ResourceSliceSpec
}

func questions() []question {
	type spec = resourceapi.ResourceSliceSpec
	of := func(count, generation int64) resourceapi.ResourcePool {
		return resourceapi.ResourcePool{ResourceSliceCount: count, Generation: generation}
	}
	sets := []resourceapi.CounterSet{fixture.CounterSet("set", 1, 2)}
	parts := func(prefix string, amount int64) []resourceapi.Device {
		return []resourceapi.Device{fixture.Partition(prefix+"0", "set", 1, amount), fixture.Partition(prefix+"1", "set", 1, amount)}
	}
	tainted := fixture.Devices("d", 1)
	tainted[0].Taints = []resourceapi.DeviceTaint{fixture.Unhealthy}
	return []question{
		{"complete", 1, []spec{{Pool: of(1, 1), Devices: fixture.Devices("d", 1)}}},
		{"incomplete", 1, []spec{{Pool: of(2, 1), Devices: fixture.Devices("d", 1)}}},
		{"superseded", 1, []spec{{Pool: of(1, 1), Devices: fixture.Devices("d", 1)}, {Pool: of(2, 2)}}},
		{"tainted", 1, []spec{{Pool: of(1, 1), Devices: tainted}}},
		{"inline-halves", 2, []spec{{Pool: of(2, 1), SharedCounters: sets, Devices: parts("a", 1)}}},
		{"inline-overlap", 2, []spec{{Pool: of(1, 1), SharedCounters: sets, Devices: parts("a", 2)}}},
		{"inline-per-slice", 2, []spec{{Pool: of(2, 1), SharedCounters: sets, Devices: parts("a", 2)}, {Pool: of(2, 1), SharedCounters: sets, Devices: parts("b", 2)}}},
		{"apart-halves", 2, []spec{{Pool: of(2, 1), SharedCounters: sets}, {Pool: of(2, 1), Devices: parts("a", 1)}}},
		{"apart-overlap", 2, []spec{{Pool: of(3, 1), SharedCounters: sets}, {Pool: of(3, 1), Devices: parts("a", 2)}, {Pool: of(3, 1), Devices: parts("b", 2)}}},
	}
}

func TestSlicetestAllocatesAsARealSchedulerDoes(t *testing.T) {
	version := fmt.Sprintf("1.%d", modelledMinor(t))
	cp, err := controlplane.Start(controlplane.Options{})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, cp.Stop()) })
	cluster := slicetest.New(t, slicetest.Options{Version: version, FeatureGates: map[string]bool{"DRAPartitionableDevices": true, "DRADeviceTaints": true}})
	addSchedulableNode(t, cp.Client, cluster.Node().Name())
	for _, q := range questions() {
		q.pose(t, cluster.Client())
		q.pose(t, cp.Client)
		q.addPod(t, cp.Client)
	}
	// It starts last, so that its first verdict on each pod is based on everything.
	require.NoError(t, cp.StartScheduler())

	var met []string
	for _, q := range questions() {
		_, err := cluster.Node().Allocate(q.claim())
		if scheduled := q.awaitVerdict(t, cp.Client); assert.Equal(t, scheduled, err == nil, "%s: %v", q.name, err) && scheduled {
			met = append(met, q.name)
		}
	}
	t.Logf("Kubernetes %s meets %v", version, met)
	assert.Contains(t, met, "complete")
}

func addSchedulableNode(t *testing.T, client kubernetes.Interface, name string) {
	_, err := client.CoreV1().Nodes().Create(t.Context(), &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name}, Status: corev1.NodeStatus{Capacity: corev1.ResourceList{corev1.ResourcePods: resource.MustParse("100")}},
	}, metav1.CreateOptions{})
	require.NoError(t, err)
	// Admission marks a new node as not ready.
	_, err = client.CoreV1().Nodes().Patch(t.Context(), name, types.MergePatchType, []byte(`{"spec":{"taints":null}}`), metav1.PatchOptions{})
	require.NoError(t, err)
}

// pose stores the slices that the server takes, under a driver and a class that have the question's name.
func (q question) pose(t *testing.T, client kubernetes.Interface) {
	for i, spec := range q.slices {
		spec.Driver, spec.Pool.Name, spec.AllNodes = q.name, q.name, new(true)
		_, err := client.ResourceV1().ResourceSlices().Create(t.Context(), &resourceapi.ResourceSlice{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint(q.name, i)}, Spec: spec}, metav1.CreateOptions{})
		require.True(t, err == nil || apierrors.IsInvalid(err), "%v", err)
	}
	_, err := client.ResourceV1().DeviceClasses().Create(t.Context(), &resourceapi.DeviceClass{ObjectMeta: metav1.ObjectMeta{Name: q.name}, Spec: resourceapi.DeviceClassSpec{
		Selectors: []resourceapi.DeviceSelector{{CEL: &resourceapi.CELDeviceSelector{Expression: fmt.Sprintf("device.driver == %q", q.name)}}},
	}}, metav1.CreateOptions{})
	require.NoError(t, err)
}

func (q question) claim() resourceapi.DeviceClaim {
	return resourceapi.DeviceClaim{Requests: []resourceapi.DeviceRequest{{Name: "r", Exactly: &resourceapi.ExactDeviceRequest{DeviceClassName: q.name, Count: q.count}}}}
}

func (q question) addPod(t *testing.T, client kubernetes.Interface) {
	meta := metav1.ObjectMeta{Name: q.name}
	_, err := client.ResourceV1().ResourceClaims(metav1.NamespaceDefault).Create(t.Context(),
		&resourceapi.ResourceClaim{ObjectMeta: meta, Spec: resourceapi.ResourceClaimSpec{Devices: q.claim()}}, metav1.CreateOptions{})
	require.NoError(t, err)
	_, err = client.CoreV1().Pods(metav1.NamespaceDefault).Create(t.Context(), &corev1.Pod{ObjectMeta: meta, Spec: corev1.PodSpec{
		Containers: []corev1.Container{{Name: "c", Image: "none"}}, ResourceClaims: []corev1.PodResourceClaim{{Name: "c", ResourceClaimName: &q.name}},
	}}, metav1.CreateOptions{})
	require.NoError(t, err)
}

// awaitVerdict returns whether the pod gets its node, or is found to be unschedulable.
func (q question) awaitVerdict(t *testing.T, client kubernetes.Interface) (scheduled bool) {
	require.NoError(t, wait.PollUntilContextTimeout(t.Context(), 50*time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
		pod, err := client.CoreV1().Pods(metav1.NamespaceDefault).Get(ctx, q.name, metav1.GetOptions{})
		if err != nil {
			return false, err
		}
		scheduled = pod.Spec.NodeName != ""
		return scheduled || slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
			return c.Reason == corev1.PodReasonUnschedulable && strings.Contains(c.Message, "cannot allocate all claims")
		}), nil
	}), q.name)
	return scheduled
}
