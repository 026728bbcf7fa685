package node_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/dynamic-resource-allocation/kubeletplugin"
	registerapi "k8s.io/kubelet/pkg/apis/pluginregistration/v1"

	"github.com/slicekeeper/slicekeeper/internal/controller"
	"github.com/slicekeeper/slicekeeper/internal/node"
	"github.com/slicekeeper/slicekeeper/internal/node/disk"
	"github.com/slicekeeper/slicekeeper/internal/node/health"
	"github.com/slicekeeper/slicekeeper/internal/node/registration"
	"github.com/slicekeeper/slicekeeper/internal/testcluster/fixture"
	"github.com/slicekeeper/slicekeeper/owner"
	"github.com/slicekeeper/slicekeeper/resourceslice"
)

// world is a node and a cluster on the virtual clock.
type world struct {
	*testing.T
	client *fake.Clientset
	dir    *slowDisk
	// failures answer the requests of a verb and a resource, such as "get resourceclaims".
	failures sync.Map
	// running has the names of the pods that do.
	running sync.Map
	filter  resourceslice.Filter
}

// slowDisk hangs in every call while it is stalled, and takes a while if it is sluggish.
type slowDisk struct {
	disk.Folder
	stalled, sluggish atomic.Bool
}

func (d *slowDisk) wait() {
	if d.sluggish.Load() {
		time.Sleep(1200 * time.Millisecond)
	}
	for d.stalled.Load() {
		time.Sleep(time.Second)
	}
}

func (d *slowDisk) Read(name string) ([]byte, error) {
	d.wait()
	return d.Folder.Read(name)
}

func (d *slowDisk) TryLock(name string) (disk.Lock, error) {
	d.wait()
	return d.Folder.TryLock(name)
}

func scenario(t *testing.T, run func(*world)) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{T: t, client: fake.NewSimpleClientset(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "n"}}), dir: &slowDisk{Folder: disk.Folder(t.TempDir())}}
		w.client.PrependReactor("*", "*", func(action clienttesting.Action) (bool, runtime.Object, error) {
			failure, _ := w.failures.Load(action.GetVerb() + " " + action.GetResource().Resource)
			err, _ := failure.(error)
			return err != nil, nil, err
		})
		defer w.dir.stalled.Store(false)
		run(w)
	})
}

// without returns a client of the same cluster that may not use a verb on slices.
func (w *world) without(verb string) kubernetes.Interface {
	client := fake.NewSimpleClientset()
	client.ReactionChain, client.WatchReactionChain = w.client.ReactionChain, w.client.WatchReactionChain
	client.PrependReactor(verb, "resourceslices", func(clienttesting.Action) (bool, runtime.Object, error) { return true, nil, forbidden })
	return client
}

// pod is a plugin without sockets.
type pod struct {
	*resourceslice.Controller
	*world
	name   string
	node   *node.Node
	driver kubeletplugin.DRAPlugin
}

type driver struct{ kubeletplugin.DRAPlugin }

func (driver) PrepareResourceClaims(context.Context, []*resourceapi.ResourceClaim) (map[types.UID]kubeletplugin.PrepareResult, error) {
	return nil, nil
}

func (driver) UnprepareResourceClaims(_ context.Context, claims []kubeletplugin.NamespacedObject) (map[types.UID]error, error) {
	return map[types.UID]error{claims[0].UID: nil}, nil
}

func (w *world) start(name string, config node.Config) *pod { return w.startOn(w.client, name, config) }

func (w *world) startOn(client kubernetes.Interface, name string, config node.Config) *pod {
	c, err := resourceslice.New(resourceslice.Options{
		DriverName: "d.example", KubeClient: client, Owner: owner.Node("n"), Filter: w.filter, ErrorHandler: func(context.Context, error, string) {},
	})
	require.NoError(w, err)
	config.DriverName, config.NodeName, config.Client, config.BootID = "d.example", "n", client, "boot"
	n := node.New((*controller.Controller)(c), config)
	go func() { _ = c.Start(w.Context()) }()
	w.running.Store(name, true)
	n.Start(w.Context(), node.Place{Pod: name, Overlaps: true, Dir: w.dir, Pods: neighbours{w, name}})
	w.Cleanup(n.Stop)
	return &pod{Controller: c, world: w, name: name, node: n, driver: n.Follow(driver{})}
}

func (p *pod) stop() {
	p.node.Stop()
	p.running.Delete(p.name)
}

// neighbours is what one pod sees of the others. It keeps no notes.
type neighbours struct {
	*world
	self string
}

func (neighbours) Note() (string, bool)   { return "", false }
func (neighbours) LeaveNote(string) error { return nil }
func (neighbours) RemoveNotes() error     { return nil }

func (n neighbours) Siblings() (siblings []registration.Sibling) {
	for name := range n.running.Range {
		if name != n.self {
			siblings = append(siblings, registration.Sibling{Name: fmt.Sprint(name)})
		}
	}
	return siblings
}

func (p *pod) scan(words string) { p.scanPool("p", words) }

func (p *pod) scanPool(name, words string) {
	spec := fixture.Sketch(words)
	_ = p.UpdateInventory(name, resourceslice.Inventory{Devices: spec.Devices, SharedCounters: spec.SharedCounters}) // Some are meant to be invalid.
}

func (p *pod) register(accepted bool) {
	p.node.Hear(&registerapi.RegistrationStatus{PluginRegistered: accepted}, nil)
}

func (p *pod) report(state health.State, device string) {
	require.NoError(p, p.node.Health.Report(health.Report{Pool: "p", Devices: []string{device}, Source: "ecc", State: state}))
}

// claim makes or replaces the claim that is named after its one device, and is reserved for some pods.
func (w *world) claim(device string, pods ...types.UID) *resourceapi.ResourceClaim {
	claim := &resourceapi.ResourceClaim{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: device, UID: types.UID(device)}}
	claim.Status.Allocation = &resourceapi.AllocationResult{Devices: resourceapi.DeviceAllocationResult{
		Results: []resourceapi.DeviceRequestAllocationResult{{Driver: "d.example", Pool: "p", Device: device}},
	}}
	for _, uid := range pods {
		claim.Status.ReservedFor = append(claim.Status.ReservedFor, resourceapi.ResourceClaimConsumerReference{UID: uid})
	}
	w.store(claim)
	return claim
}

func (w *world) store(claim *resourceapi.ResourceClaim) {
	w.deleteClaim(claim.Name)
	require.NoError(w, w.client.Tracker().Add(claim))
}

func (w *world) deleteClaim(name string) {
	_ = w.client.ResourceV1().ResourceClaims("ns").Delete(w.Context(), name, metav1.DeleteOptions{})
}

func (p *pod) prepare(claims ...*resourceapi.ResourceClaim) error {
	_, err := p.driver.PrepareResourceClaims(p.Context(), claims)
	return err
}

func (p *pod) unprepare(claim string) {
	_, err := p.driver.UnprepareResourceClaims(p.Context(), []kubeletplugin.NamespacedObject{{UID: types.UID(claim)}})
	require.NoError(p, err)
}

func (w *world) slices() []resourceapi.ResourceSlice {
	list, err := w.client.Tracker().List(resourceapi.SchemeGroupVersion.WithResource("resourceslices"), resourceapi.SchemeGroupVersion.WithKind("ResourceSlice"), "")
	require.NoError(w, err)
	return list.(*resourceapi.ResourceSliceList).Items
}

func (w *world) wipe() {
	for _, slice := range w.slices() {
		require.NoError(w, w.client.ResourceV1().ResourceSlices().Delete(w.Context(), slice.Name, metav1.DeleteOptions{}))
	}
}

// after returns the devices that are published some time from now, with a "!" for each taint.
func (w *world) after(d time.Duration) string {
	time.Sleep(d)
	synctest.Wait()
	var names []string
	for _, slice := range w.slices() {
		for _, device := range slice.Spec.Devices {
			names = append(names, device.Name+strings.Repeat("!", len(device.Taints)))
		}
	}
	slices.Sort(names)
	return strings.Join(names, " ")
}
