package nodeplugin_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"os"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/dynamic-resource-allocation/kubeletplugin"

	"github.com/slicekeeper/slicekeeper/nodeplugin"
	"github.com/slicekeeper/slicekeeper/owner"
	"github.com/slicekeeper/slicekeeper/resourceslice"
)

func ExampleStart() {
	ctx, client := context.Background(), fake.NewClientset(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "worker"}})
	dir, err := os.MkdirTemp("", "plugin")
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = os.RemoveAll(dir) }()

	plugin, err := nodeplugin.Start(ctx, &driver{},
		resourceslice.Options{DriverName: "gpu.example.com", KubeClient: client, Owner: owner.Node("worker")},
		kubeletplugin.RegistrarDirectoryPath(dir), kubeletplugin.PluginDataDirectoryPath(dir))
	if err != nil {
		log.Print(err)
		return
	}
	defer plugin.Stop()

	err = plugin.UpdateInventory("worker", resourceslice.Inventory{Devices: []resourceapi.Device{{Name: "gpu-0"}}})
	fmt.Println(err, plugin.Wait(ctx), plugin.Status().Pools["worker"].DevicesPublished)
	// Output: <nil> <nil> 1
}

func ExampleConfig_Start() {
	ctx, client := context.Background(), fake.NewClientset(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "worker"}})
	dir, err := os.MkdirTemp("", "plugin")
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = os.RemoveAll(dir) }()

	config := nodeplugin.Config{DeviceHealth: true, KeepPreparedDevices: true, SingleWriter: true}
	plugin, err := config.Start(ctx, &driver{},
		resourceslice.Options{DriverName: "gpu.example.com", KubeClient: client, Owner: owner.Node("worker")},
		kubeletplugin.RegistrarDirectoryPath(dir), kubeletplugin.PluginDataDirectoryPath(dir), kubeletplugin.RollingUpdate("pod-uid"))
	if err != nil {
		log.Print(err)
		return
	}
	defer plugin.Stop()

	mux := http.NewServeMux()
	mux.Handle("/healthz", plugin.LivenessHandler())
	mux.Handle("/readyz", plugin.ReadinessHandler())

	if err := errors.Join(
		plugin.ReportHealth(nodeplugin.HealthReport{Pool: "worker", Devices: []string{"gpu-0"}, Source: "ecc", State: nodeplugin.HealthStateUnhealthy}),
		plugin.UpdateInventory("worker", resourceslice.Inventory{Devices: []resourceapi.Device{{Name: "gpu-0"}}}),
		plugin.Wait(ctx),
	); err != nil {
		log.Print(err)
		return
	}
	published, err := client.ResourceV1().ResourceSlices().List(ctx, metav1.ListOptions{})
	taint := published.Items[0].Spec.Devices[0].Taints[0]
	fmt.Println(err, taint.Key, taint.Effect)
	// Output: <nil> health.gpu.example.com/ecc NoSchedule
}
