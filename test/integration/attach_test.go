package integration

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	upstream "k8s.io/dynamic-resource-allocation/resourceslice"

	"github.com/slicekeeper/slicekeeper/internal/testcluster/fixture"
	"github.com/slicekeeper/slicekeeper/owner"
	"github.com/slicekeeper/slicekeeper/slicetest"
)

// addNode creates a Node without a kubelet, for the time of a test.
func addNode(t *testing.T, name string) {
	nodes := shared.Client.CoreV1().Nodes()
	must(nodes.Create(t.Context(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{}))(t)
	t.Cleanup(func() { assert.NoError(t, nodes.Delete(context.Background(), name, metav1.DeleteOptions{})) })
}

func TestSlicetestAttachesToARealCluster(t *testing.T) {
	t.Parallel()
	needsMinor(t, 36, "partitions by default")
	const driver, name = "attach.example.com", "attach"
	addNode(t, name)
	controller := must(upstream.StartController(t.Context(), upstream.Options{
		DriverName: driver, KubeClient: shared.Client, Owner: owner.Node(name),
		Resources: fixture.Only(name, upstream.Pool{Slices: []upstream.Slice{
			{SharedCounters: []resourceapi.CounterSet{fixture.CounterSet("gpu", 1, 2)}},
			{Devices: []resourceapi.Device{fixture.Partition("gpu", "gpu", 1, 2), fixture.Partition("gpu-a", "gpu", 1, 1), fixture.Partition("gpu-b", "gpu", 1, 1)}},
		}}),
	}))(t)
	defer controller.Stop()

	node := slicetest.Attach(t, shared.Client, slicetest.AttachOptions{NodeName: name, DriverName: driver}).Node()
	node.WaitForOffer("gpu", "gpu-a", "gpu-b")
	assert.True(t, node.CanAllocate("gpu-a", "gpu-b"))
	assert.False(t, node.CanAllocate("gpu", "gpu-a"))

	dump := filepath.Join(t.TempDir(), "slices.json")
	request := shared.Client.ResourceV1().RESTClient().Get().Resource("resourceslices").Param("fieldSelector", "spec.driver="+driver)
	require.NoError(t, os.WriteFile(dump, must(request.SetHeader("Accept", "application/json").DoRaw(t.Context()))(t), 0o600))
	assert.Zero(t, node.CheckUpgrade(slicetest.UpgradeOptions{Baseline: dump, IdentityAttribute: "serial"}))

	if shared.Minor < 37 {
		return // DeviceTaintRules are off by default.
	}
	const rules = "/apis/resource.k8s.io/v1/devicetaintrules"
	server := shared.Client.Discovery().RESTClient()
	rule := fmt.Sprintf(`{"metadata": {"name": %q}, "spec": {
		"deviceSelector": {"driver": %q, "device": "gpu-b"}, "taint": {"key": "example.com/repair", "effect": "NoSchedule"}}}`, name, driver)
	require.NoError(t, server.Post().AbsPath(rules).SetHeader("Content-Type", "application/json").Body([]byte(rule)).Do(t.Context()).Error())
	defer func() { assert.NoError(t, server.Delete().AbsPath(rules, name).Do(t.Context()).Error()) }()
	node.WaitForOffer("gpu", "gpu-a")
}
