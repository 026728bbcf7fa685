// Package controlplane runs a real Kubernetes control plane on loopback, or
// connects to an existing one.
package controlplane

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
)

// Options selects what to run. The zero value is etcd and the API server.
type Options struct {
	// Gates override the defaults, which turn on the DRA features that the
	// server has, up to list attributes.
	Gates map[string]bool
	// StockGates leaves the gates that Gates does not name as the server has them.
	StockGates bool
	// Flags are extra flags of the API server, without dashes.
	Flags map[string]string
	// Controllers adds the garbage collector and the claim controller.
	Controllers bool
	// Scheduler adds the scheduler.
	Scheduler bool
}

// ControlPlane is a cluster to test against.
type ControlPlane struct {
	// Config is an administrator's, without a rate limit.
	Config *rest.Config
	Client kubernetes.Interface
	// Kubeconfig is the path of a file with the same credentials.
	Kubeconfig string
	// Minor is the Kubernetes version that the server has or emulates: 37 for 1.37.
	Minor int

	env       *envtest.Environment
	dir       string
	processes []*Process
	// flags are those of the controller manager and the scheduler.
	flags []string
}

// Root returns the repository's root directory.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..", "..")
}

// Assets returns the directory of the binaries: KUBEBUILDER_ASSETS, or bin.
func Assets() string { return cmp.Or(os.Getenv("KUBEBUILDER_ASSETS"), filepath.Join(Root(), "bin")) }

// Minor returns the version of the API server in assets: 37 for 1.37.
func Minor(assets string) (int, error) { return minorOf(filepath.Join(assets, "kube-apiserver")) }

func minorOf(program string) (int, error) {
	output, err := exec.Command(program, "--version").Output()
	if err != nil {
		return 0, fmt.Errorf("%w (make control-plane builds it)", err)
	}
	parsed, err := version.ParseGeneric(strings.TrimPrefix(strings.TrimSpace(string(output)), "Kubernetes "))
	if err != nil {
		return 0, err
	}
	return int(parsed.Minor()), nil
}

// Connect uses an existing cluster.
func Connect(kubeconfig string) (*ControlPlane, error) {
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err != nil {
		return nil, err
	}
	cp := &ControlPlane{Kubeconfig: kubeconfig}
	if err := cp.connect(config); err != nil {
		return nil, err
	}
	info, err := cp.Client.Discovery().ServerVersion()
	if err != nil {
		return nil, err
	}
	_, err = fmt.Sscanf(cmp.Or(info.EmulationMinor, info.Minor), "%d", &cp.Minor)
	return cp, err
}

// Start starts a control plane, which has to be stopped.
func Start(options Options) (cp *ControlPlane, err error) {
	dir, err := os.MkdirTemp("", "slicekeeper-")
	if err != nil {
		return nil, err
	}
	server := &envtest.APIServer{CertDir: dir}
	cp = &ControlPlane{dir: dir, Kubeconfig: filepath.Join(dir, "kubeconfig"), env: &envtest.Environment{
		UseExistingCluster:       new(false),
		BinaryAssetsDirectory:    Assets(),
		ControlPlane:             envtest.ControlPlane{APIServer: server, Etcd: &envtest.Etcd{DataDir: filepath.Join(dir, "etcd")}},
		ControlPlaneStartTimeout: 2 * time.Minute,
	}}
	defer func(started *ControlPlane) {
		if err != nil {
			_ = started.Stop()
		}
	}(cp)

	cp.flags, err = cp.configure(Assets(), options)
	if err != nil {
		return nil, err
	}
	config, err := cp.env.Start()
	if err != nil {
		return nil, err
	}
	if err := errors.Join(cp.connect(config), os.WriteFile(cp.Kubeconfig, cp.env.KubeConfig, 0o600)); err != nil {
		return nil, err
	}

	cp.flags = append(cp.flags, "--kubeconfig="+cp.Kubeconfig, "--secure-port=0", "--leader-elect=false", "--kube-api-qps=500", "--kube-api-burst=500")
	if options.Controllers {
		err = cp.startControllers()
	}
	if options.Scheduler && err == nil {
		err = cp.StartScheduler()
	}
	if err != nil {
		return nil, err
	}
	return cp, nil
}

// extraAPIs are the versions of resource.k8s.io that older servers need turned on.
var extraAPIs = map[int]string{
	32: "resource.k8s.io/v1beta1=true",
	// Clients prefer v1beta2, but the node authorizer reads v1beta1.
	33: "resource.k8s.io/v1beta1=true,resource.k8s.io/v1beta2=true",
	// With device taints, the scheduler waits for DeviceTaintRules.
	34: "resource.k8s.io/v1alpha3=true",
}

// configure sets the API server's flags, and returns those for all components.
func (cp *ControlPlane) configure(assets string, options Options) (common []string, err error) {
	server := cp.env.ControlPlane.APIServer
	server.Path = filepath.Join(assets, "kube-apiserver")
	server.Args = nil //nolint:staticcheck // Start fills it in, and it would override new flags at a restart.
	if cp.Minor, err = Minor(assets); err != nil {
		return nil, err
	}

	gates := cp.gates(options)
	flags := map[string]string{
		"feature-gates":                           gates,
		"authorization-mode":                      "Node,RBAC",
		"enable-admission-plugins":                "NodeRestriction",
		"advertise-address":                       "127.0.0.1",
		"endpoint-reconciler-type":                "none",
		"shutdown-watch-termination-grace-period": "1s",
		"shutdown-send-retry-after":               "true",
		"runtime-config":                          extraAPIs[cp.Minor],
	}
	maps.Copy(flags, options.Flags)
	for name, value := range flags {
		server.Configure().Set(name, value)
	}
	return []string{"--feature-gates=" + gates}, nil
}

func (cp *ControlPlane) gates(options Options) string {
	var gates []string
	overrides := options.Gates
	if options.StockGates {
		for gate, on := range overrides {
			gates = append(gates, fmt.Sprintf("%s=%t", gate, on))
		}
		return strings.Join(gates, ",")
	}
	for gate, minors := range map[string]struct{ from, to int }{
		"DynamicResourceAllocation":  {32, 33},
		"DRADeviceTaints":            {33, 99},
		"DRAPartitionableDevices":    {33, 99},
		"DRADeviceBindingConditions": {34, 99},
		"DRAConsumableCapacity":      {34, 99},
		"DRAListTypeAttributes":      {36, 99},
	} {
		if on, overridden := overrides[gate]; minors.from <= cp.Minor && cp.Minor <= minors.to {
			gates = append(gates, fmt.Sprintf("%s=%t", gate, on || !overridden))
		}
	}
	for gate, on := range overrides {
		if !slices.ContainsFunc(gates, func(g string) bool { return strings.HasPrefix(g, gate+"=") }) && cp.Minor >= 37 {
			gates = append(gates, fmt.Sprintf("%s=%t", gate, on))
		}
	}
	return strings.Join(gates, ",")
}

func (cp *ControlPlane) connect(config *rest.Config) (err error) {
	cp.Config = rest.CopyConfig(config)
	cp.Config.QPS, cp.Config.WarningHandler = -1, rest.NoWarnings{}
	cp.Client, err = kubernetes.NewForConfig(cp.Config)
	return err
}

func (cp *ControlPlane) run(name string, flags ...string) error {
	log := filepath.Join(cp.dir, fmt.Sprintf("%s-%d.log", name, len(cp.processes)))
	process, err := Run(log, filepath.Join(Assets(), name), slices.Concat(cp.flags, flags)...)
	if err == nil {
		cp.processes = append(cp.processes, process)
	}
	return err
}

// startControllers makes a controller manager that is newer than the API server
// emulate that one's version, since it may not be ahead of it.
func (cp *ControlPlane) startControllers() error {
	const program = "kube-controller-manager"
	minor, err := minorOf(filepath.Join(Assets(), program))
	if err != nil {
		return err
	}
	flags := []string{"--controllers=garbagecollector,resourceclaim-controller,namespace"}
	if minor > cp.Minor {
		flags = append(flags, fmt.Sprintf("--emulated-version=1.%d", cp.Minor))
	}
	return cp.run(program, flags...)
}

// StartScheduler adds the scheduler to a control plane that was started without.
func (cp *ControlPlane) StartScheduler() error { return cp.run("kube-scheduler") }

// StartEviction adds the controller that evicts pods from devices with a NoExecute taint.
func (cp *ControlPlane) StartEviction() error {
	return cp.run("kube-controller-manager", "--controllers=device-taint-eviction-controller")
}

// StopAPIServer stops only the API server. The data stays.
func (cp *ControlPlane) StopAPIServer() error { return cp.env.ControlPlane.APIServer.Stop() }

// StartAPIServer starts it again at the same address, from the binary in assets.
func (cp *ControlPlane) StartAPIServer(assets string, options Options) error {
	if _, err := cp.configure(assets, options); err != nil {
		return err
	}
	return cp.env.ControlPlane.APIServer.Start()
}

// Stop ends what Start started and removes its files.
func (cp *ControlPlane) Stop() error {
	if cp.env == nil {
		return nil
	}
	for _, process := range cp.processes {
		process.Kill()
	}
	return errors.Join(cp.env.Stop(), os.RemoveAll(cp.dir))
}
