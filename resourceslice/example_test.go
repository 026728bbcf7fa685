package resourceslice_test

import (
	"context"
	"fmt"
	"log"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/slicekeeper/slicekeeper/owner"
	"github.com/slicekeeper/slicekeeper/resourceslice"
)

// This is how upstream's controller is used, with a Wait added.
func ExampleStartController() {
	ctx := context.Background()
	controller, err := resourceslice.StartController(ctx, resourceslice.Options{
		DriverName: "gpu.example.com",
		KubeClient: fake.NewClientset(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "worker"}}),
		Owner:      owner.Node("worker"),
		Resources: &resourceslice.DriverResources{Pools: map[string]resourceslice.Pool{
			"worker": {Slices: []resourceslice.Slice{{Devices: []resourceapi.Device{{Name: "gpu-0"}}}}},
		}},
	})
	if err != nil {
		log.Fatal(err)
	}
	defer controller.Stop()

	fmt.Println(controller.Wait(ctx), controller.Status().Pools["worker"].State)
	// Output: <nil> Published
}

func ExampleController_UpdateInventory() {
	ctx := context.Background()
	controller, err := resourceslice.New(resourceslice.Options{DriverName: "net.example.com", KubeClient: fake.NewClientset()})
	if err != nil {
		log.Fatal(err)
	}
	go func() {
		if err := controller.Start(ctx); err != nil {
			log.Print(err)
		}
	}()
	defer controller.Stop()

	inventory := resourceslice.Inventory{AllNodes: true}
	for i := range 200 {
		inventory.Devices = append(inventory.Devices, resourceapi.Device{Name: fmt.Sprint("link-", i)})
	}
	fmt.Println(controller.UpdateInventory("fabric", inventory))
	controller.RemovePoolsExcept("fabric")
	fmt.Println(controller.Wait(ctx))

	down := resourceapi.DeviceTaint{Key: "net.example.com/down", Effect: resourceapi.DeviceTaintEffectNoSchedule}
	fmt.Println(controller.SetDeviceTaint("fabric", "link-7", down), controller.Wait(ctx))
	fmt.Printf("%+v\n", controller.GetStats())
	// Output:
	// <nil>
	// <nil>
	// <nil> <nil>
	// {NumCreates:4 NumUpdates:1 NumDeletes:0}
}

func ExampleValidate() {
	options := resourceslice.Options{DriverName: "gpu.example.com", Owner: owner.Node("worker")}
	fmt.Println(resourceslice.Validate(options, resourceslice.DriverResources{Pools: map[string]resourceslice.Pool{
		"worker": {Slices: []resourceslice.Slice{{Devices: []resourceapi.Device{{Name: "gpu-0"}, {Name: "gpu-0"}}}}},
	}}))
	// Output: pool "worker" is invalid: slice 0: device "gpu-0": devices[1].name: Duplicate value: "gpu-0"
}
