package integration

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/slicekeeper/slicekeeper/slicetest"
	"github.com/slicekeeper/slicekeeper/test/integration/controlplane"
	"github.com/slicekeeper/slicekeeper/test/integration/stage"
)

// pageStep matches a code block that follows the name of its file, or one with commands.
var pageStep = regexp.MustCompile("(?ms)^(?:`([\\w./]+)`:\n\n```\\w+|```sh)\n(.*?)^```$")

// The driver runs as a process with the rights of its manifests. Package realnode runs it as a pod.
func TestYourFirstDriver(t *testing.T) {
	needsMinor(t, 34, "resource.k8s.io/v1")
	cp := private(t, controlplane.Options{Scheduler: true})
	ctx, dir := t.Context(), followPage(t, "first-driver.md")
	for _, manifest := range []string{"driver.yaml", "pod.yaml"} {
		must(stage.Apply(ctx, cp.Config, must(os.ReadFile(filepath.Join(dir, "deploy", manifest)))(t)))(t)
	}

	const node = "worker"
	addReadyNode(t, cp, node)
	bus := t.TempDir()
	for name, text := range must(cp.Client.CoreV1().ConfigMaps(metav1.NamespaceSystem).Get(ctx, "widgets", metav1.GetOptions{}))(t).Data {
		require.NoError(t, os.WriteFile(filepath.Join(bus, name), []byte(text), 0o600))
	}
	// Registering takes only sockets, so a simulated cluster's kubelet will do.
	kubelet := slicetest.New(t, slicetest.Options{Version: "1.37"}).Node().Kubelet()
	driver := must(controlplane.Run(filepath.Join(dir, "log"), filepath.Join(dir, "widgets"),
		"-kubeconfig="+kubeconfigOf(t, cp, metav1.NamespaceSystem, "widgets"), "-node-name="+node, "-listen=127.0.0.1:0",
		"-bus="+bus, "-cdi-dir="+t.TempDir(), "-registrar-dir="+kubelet.Dir(), "-data-dir="+kubelet.Dir()))(t)
	defer driver.Kill()
	kubelet.Register(stage.MinimalDriver)

	claims := cp.Client.ResourceV1().ResourceClaims(metav1.NamespaceDefault)
	var claim *resourceapi.ResourceClaim
	require.NoError(t, stage.Await(ctx, "the scheduler", func(ctx context.Context) (done bool, err error) {
		claim, err = claims.Get(ctx, "blue-widget", metav1.GetOptions{})
		return err == nil && claim.Status.Allocation != nil, err
	}), driver.Log())
	prepared := must(kubelet.Prepare(claim))(t)
	require.Len(t, prepared, 1)
	assert.Equal(t, "widget-b2", prepared[0].DeviceName)
	slicetest.Attach(t, cp.Client, slicetest.AttachOptions{NodeName: node}).Node().WaitForOffer("widget-a1")

	// As the claim controller does once the pod has ended.
	require.NoError(t, stage.Await(ctx, "the pod's binding", func(ctx context.Context) (bool, error) {
		pod, err := cp.Client.CoreV1().Pods(metav1.NamespaceDefault).Get(ctx, "widget-user", metav1.GetOptions{})
		return err == nil && stage.Scheduled(pod), err
	}))
	must(claims.Patch(ctx, claim.Name, types.MergePatchType, []byte(`{"status": {"allocation": null, "reservedFor": null}}`), metav1.PatchOptions{}, "status"))(t)
	assert.NoError(t, stage.RunMinimalTest(ctx, dir, cp.Kubeconfig, node), driver.Log())
}

// followPage writes the files of a page of the manual into an empty folder, and runs its commands there.
func followPage(t *testing.T, name string) (dir string) {
	dir = t.TempDir()
	page := must(os.ReadFile(filepath.Join(controlplane.Root(), "docs", name)))(t)
	for _, step := range pageStep.FindAllStringSubmatch(string(page), -1) {
		file, text := step[1], step[2]
		if file != "" {
			require.NoError(t, os.MkdirAll(filepath.Join(dir, filepath.Dir(file)), 0o700))
			require.NoError(t, os.WriteFile(filepath.Join(dir, file), []byte(text), 0o600))
			continue
		}
		command := exec.CommandContext(t.Context(), "sh", "-exc", text)
		command.Dir, command.Env = dir, append(os.Environ(), "SLICEKEEPER="+controlplane.Root())
		output, err := command.CombinedOutput()
		require.NoError(t, err, string(output))
	}
	return dir
}

// addReadyNode creates a Node that has room for a pod.
func addReadyNode(t *testing.T, cp *controlplane.ControlPlane, name string) {
	nodes := cp.Client.CoreV1().Nodes()
	node := must(nodes.Create(t.Context(), &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Status:     corev1.NodeStatus{Allocatable: corev1.ResourceList{corev1.ResourcePods: resource.MustParse("1")}},
	}, metav1.CreateOptions{}))(t)
	node.Spec.Taints = nil // Admission has marked it as not ready.
	must(nodes.Update(t.Context(), node, metav1.UpdateOptions{}))(t)
}

// kubeconfigOf returns the path of a file with a service account's token.
func kubeconfigOf(t *testing.T, cp *controlplane.ControlPlane, namespace, account string) string {
	token := must(cp.Client.CoreV1().ServiceAccounts(namespace).CreateToken(t.Context(), account, &authenticationv1.TokenRequest{}, metav1.CreateOptions{}))(t)
	config := must(clientcmd.LoadFromFile(cp.Kubeconfig))(t)
	config.AuthInfos[config.Contexts[config.CurrentContext].AuthInfo] = &clientcmdapi.AuthInfo{Token: token.Status.Token}
	path := filepath.Join(t.TempDir(), "kubeconfig")
	require.NoError(t, clientcmd.WriteToFile(*config, path))
	return path
}
