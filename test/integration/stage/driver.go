package stage

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/slicekeeper/slicekeeper/test/integration/controlplane"
)

// DriverPod is one instance of the driver.
type DriverPod struct {
	*controlplane.Process
	UID types.UID
	// Kubeconfig has the pod's token.
	Kubeconfig string
	address    string
}

// StartPlugin starts a pod of the DaemonSet. Without an inventory file it
// publishes this machine's hardware.
func (s *Stage) StartPlugin(ctx context.Context, k *Kubelet, inventory string) (*DriverPod, error) {
	return s.startPod(ctx, "node", k.Node, "-inventory="+inventory, "-sysfs=/sys",
		"-registrar-dir="+k.registryDir(), "-plugins-dir="+k.dir, "-cdi-dir="+k.CDIDir())
}

// StartCentral starts a pod of the Deployment on a node.
func (s *Stage) StartCentral(ctx context.Context, k *Kubelet, flags ...string) (*DriverPod, error) {
	return s.startPod(ctx, "central", k.Node, flags...)
}

var servingAt = regexp.MustCompile(`"Serving HTTP" address="([^"]+)"`)

func (s *Stage) startPod(ctx context.Context, workload, node string, flags ...string) (*DriverPod, error) {
	spec, err := s.podSpec(workload)
	if err != nil {
		return nil, err
	}
	spec.NodeName = node
	pod, err := s.Client.CoreV1().Pods(Namespace).Create(ctx, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{GenerateName: workload + "-"}, Spec: spec}, metav1.CreateOptions{})
	if err != nil {
		return nil, err
	}
	p := &DriverPod{UID: pod.UID, Kubeconfig: filepath.Join(s.Dir, pod.Name+".kubeconfig")}
	if err := s.writeKubeconfig(ctx, pod, p.Kubeconfig); err != nil {
		return nil, err
	}

	// The manifest's arguments come first, and later flags override them.
	expand := strings.NewReplacer("$(NODE_NAME)", node, "$(POD_UID)", string(pod.UID), "/etc/inventories", deployDir())
	var args []string
	for _, arg := range spec.Containers[0].Args {
		args = append(args, expand.Replace(arg))
	}
	args = append(append(args, "-kubeconfig="+p.Kubeconfig, "-listen=127.0.0.1:0", "-scan-interval=100ms"), flags...)
	if p.Process, err = controlplane.Run(filepath.Join(s.Dir, pod.Name+".log"), filepath.Join(controlplane.Root(), "bin", "driver"), args...); err != nil {
		return nil, fmt.Errorf("%w (make driver builds it)", err)
	}
	s.pods = append(s.pods, p)

	if err := Await(ctx, "the driver's HTTP server", func(context.Context) (bool, error) {
		if match := servingAt.FindStringSubmatch(p.Log()); match != nil {
			p.address = match[1]
		}
		return p.address != "", nil
	}); err != nil {
		return nil, fmt.Errorf("%w\n%s", err, p.Log())
	}
	return p, nil
}

// writeKubeconfig gets a token that is bound to the pod, and so names its node.
func (s *Stage) writeKubeconfig(ctx context.Context, pod *corev1.Pod, path string) error {
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{
		ExpirationSeconds: new(int64(24 * 3600)),
		BoundObjectRef:    &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Pod", Name: pod.Name, UID: pod.UID},
	}}
	token, err := s.Client.CoreV1().ServiceAccounts(Namespace).CreateToken(ctx, pod.Spec.ServiceAccountName, request, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	return clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"stage": {Server: s.Config.Host, CertificateAuthorityData: s.Config.CAData}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"pod": {Token: token.Status.Token}},
		Contexts:       map[string]*clientcmdapi.Context{"stage": {Cluster: "stage", AuthInfo: "pod"}},
		CurrentContext: "stage",
	}, path)
}

// Get returns the response from one of the driver's HTTP endpoints.
func (p *DriverPod) Get(ctx context.Context, path string) (ok bool, text string) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+p.address+path, nil)
	if err != nil {
		return false, err.Error()
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return false, err.Error()
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	return err == nil && response.StatusCode == http.StatusOK, string(body)
}

// AwaitReady waits for the readiness probe to pass.
func (p *DriverPod) AwaitReady(ctx context.Context) error {
	return retry(ctx, func() error {
		if ok, text := p.Get(ctx, "/readyz"); !ok {
			return fmt.Errorf("not ready: %s\n%s", text, p.Log())
		}
		return nil
	})
}

// GPUInventory returns the text of the shipped inventory, with some devices tainted.
func GPUInventory(sick ...string) (string, error) {
	content, err := os.ReadFile(filepath.Join(deployDir(), "gpus.yaml"))
	text := string(content)
	for _, device := range sick {
		line := "  - name: " + device + "\n"
		text = strings.Replace(text, line, line+"    taints: [{key: example.com/overheated, effect: NoSchedule}]\n", 1)
	}
	return text, err
}

// Mount writes a file the way the kubelet updates a mounted ConfigMap, by
// swapping a symbolic link, and returns its path.
func (s *Stage) Mount(name, text string) (string, error) {
	version, err := os.MkdirTemp(s.Dir, "..version")
	if err != nil {
		return "", err
	}
	link, path := filepath.Join(s.Dir, "..data-"+name), filepath.Join(s.Dir, name)
	err = errors.Join(os.WriteFile(filepath.Join(version, name), []byte(text), 0o600), os.Symlink(version, link+".new"), os.Rename(link+".new", link))
	if _, absent := os.Lstat(path); err == nil && absent != nil {
		err = os.Symlink(filepath.Join(link, name), path)
	}
	return path, err
}
