package stage

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/record"
	"k8s.io/klog/v2"
	registerapi "k8s.io/kubelet/pkg/apis/pluginregistration/v1"
	"k8s.io/kubernetes/pkg/kubelet/cm/dra"
	"k8s.io/kubernetes/pkg/kubelet/config"
	"k8s.io/kubernetes/pkg/kubelet/pluginmanager"
	"tags.cncf.io/container-device-interface/pkg/cdi"
)

// Kubelet is the kubelet's plugin manager and DRA manager, with a node's identity.
type Kubelet struct {
	Node string

	dir     string
	client  kubernetes.Interface
	manager *dra.Manager
	stop    func()
}

// AddNode creates a schedulable node in a rack, and starts its kubelet.
func (s *Stage) AddNode(ctx context.Context, name, rack string) (*Kubelet, error) {
	nodes := s.Client.CoreV1().Nodes()
	if _, err := nodes.Create(ctx, &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{RackLabel: rack}},
		Status:     corev1.NodeStatus{Capacity: corev1.ResourceList{corev1.ResourcePods: resource.MustParse("100")}},
	}, metav1.CreateOptions{}); err != nil {
		return nil, err
	}
	// Admission marks a new node as not ready, and no node controller runs here.
	if _, err := nodes.Patch(ctx, name, types.MergePatchType, []byte(`{"spec":{"taints":null}}`), metav1.PatchOptions{}); err != nil {
		return nil, err
	}

	identity := rest.CopyConfig(s.Config)
	identity.Impersonate = rest.ImpersonationConfig{UserName: "system:node:" + name, Groups: []string{"system:nodes", "system:authenticated"}}
	client, err := kubernetes.NewForConfig(identity)
	if err != nil {
		return nil, err
	}
	k := &Kubelet{Node: name, dir: filepath.Join(s.Dir, name), client: client, stop: func() {}}
	s.kubelets = append(s.kubelets, k)
	return k, k.Start(ctx)
}

func (k *Kubelet) registryDir() string { return filepath.Join(k.dir, "registry") }

// CDIDir returns where a container runtime would look for CDI specs.
func (k *Kubelet) CDIDir() string { return filepath.Join(k.dir, "cdi") }

// Start starts the kubelet, which first of all deletes its node's slices.
func (k *Kubelet) Start(ctx context.Context) error {
	if err := os.MkdirAll(k.registryDir(), 0o750); err != nil {
		return err
	}
	manager, err := dra.NewManager(klog.FromContext(ctx), k.client, k.dir)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	// While its sources are not ready, the kubelet does not unprepare on its own.
	notReady := config.NewSourcesReady(func(sets.Set[string]) bool { return false })
	getNode := func(ctx context.Context) (*corev1.Node, error) {
		return k.client.CoreV1().Nodes().Get(ctx, k.Node, metav1.GetOptions{})
	}
	if err := manager.Start(ctx, func() []*corev1.Pod { return k.activePods(ctx) }, getNode, notReady); err != nil {
		cancel()
		return err
	}
	plugins := pluginmanager.NewPluginManager(k.registryDir(), &record.FakeRecorder{})
	plugins.AddHandler(registerapi.DRAPlugin, manager.GetWatcherHandler())
	go plugins.Run(ctx, notReady, ctx.Done())
	k.manager, k.stop = manager, func() { cancel(); manager.Stop() }
	return nil
}

func (k *Kubelet) activePods(ctx context.Context) []*corev1.Pod {
	list, err := k.client.CoreV1().Pods("").List(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName=" + k.Node})
	if err != nil {
		return nil
	}
	var pods []*corev1.Pod
	for i := range list.Items {
		pods = append(pods, &list.Items[i])
	}
	return pods
}

// Stop stops the kubelet.
func (k *Kubelet) Stop() { k.stop() }

// FinishEviction waits until a pod is being deleted, and then ends it as a kubelet would.
func (k *Kubelet) FinishEviction(ctx context.Context, name string) error {
	pods := k.client.CoreV1().Pods(Namespace)
	var pod *corev1.Pod
	err := Await(ctx, "the eviction of pod "+name, func(ctx context.Context) (done bool, err error) {
		pod, err = pods.Get(ctx, name, metav1.GetOptions{})
		return err == nil && pod.DeletionTimestamp != nil, err
	})
	if err != nil {
		return err
	}
	if err := k.Unprepare(ctx, pod); err != nil {
		return err
	}
	return pods.Delete(ctx, name, *metav1.NewDeleteOptions(0))
}

// Prepare prepares a pod's claims, and returns the environment that the CDI
// specs give its container. Like a kubelet, it retries.
func (k *Kubelet) Prepare(ctx context.Context, pod *corev1.Pod) ([]string, error) {
	if err := retry(ctx, func() error { return k.manager.PrepareResources(ctx, pod) }); err != nil {
		return nil, err
	}
	info, err := k.manager.GetResources(pod, &pod.Spec.Containers[0])
	if err != nil {
		return nil, err
	}
	specs, err := cdi.NewCache(cdi.WithSpecDirs(k.CDIDir()), cdi.WithAutoRefresh(false))
	if err != nil {
		return nil, err
	}
	var env []string
	for _, wanted := range info.CDIDevices {
		device := specs.GetDevice(wanted.Name)
		if device == nil {
			return nil, fmt.Errorf("no CDI spec has %s", wanted.Name)
		}
		env = append(env, device.ContainerEdits.Env...)
	}
	return env, nil
}

// Unprepare releases a pod's claims.
func (k *Kubelet) Unprepare(ctx context.Context, pod *corev1.Pod) error {
	return retry(ctx, func() error { return k.manager.UnprepareResources(ctx, pod) })
}

func retry(ctx context.Context, attempt func() error) error {
	var last error
	if err := Await(ctx, "success", func(context.Context) (bool, error) { last = attempt(); return last == nil, nil }); err != nil {
		return fmt.Errorf("%w: %w", err, last)
	}
	return nil
}
