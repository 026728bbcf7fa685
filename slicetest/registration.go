package slicetest

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"

	"google.golang.org/grpc"
	"google.golang.org/grpc/connectivity"
	drapb "k8s.io/kubelet/pkg/apis/dra/v1"
	registerapi "k8s.io/kubelet/pkg/apis/pluginregistration/v1"
)

// instance is one registered process of a driver. A rolling update has two.
type instance struct {
	endpoint string
	// conn carries no calls. A plugin may take a kubelet that is not connected for gone.
	conn *grpc.ClientConn
}

// registrar is a plugin's registration socket, with its answer.
type registrar struct {
	socket string
	info   *registerapi.PluginInfo
}

// Register waits for a driver's plugin to appear in [Kubelet.Dir], connects to it
// and tells it that it is registered. It fails the test if none appears in 50
// seconds, or if the plugin does not serve version v1 of the DRA service.
//
// Call it again for each further instance, as in a rolling update. Claims go to
// the newest one that runs.
func (k *Kubelet) Register(driver string) {
	c := k.node.cluster
	c.t.Helper()
	var found []registrar
	if c.poll(func() bool { found = k.find(driver); return len(found) > 0 }) != nil {
		c.must(fmt.Errorf("no DRA plugin of driver %q has a registration socket in %s", driver, k.dir))
	}
	for _, r := range found {
		c.must(k.register(r))
	}
}

// Restart does what a kubelet does when it starts: it wipes the node's slices,
// and then registers again those of its drivers that still run.
func (k *Kubelet) Restart() {
	c := k.node.cluster
	c.t.Helper()
	k.disconnect()
	k.node.Wipe()
	drivers := slices.Sorted(maps.Keys(k.plugins))
	clear(k.plugins)
	for _, driver := range drivers {
		for _, r := range k.find(driver) {
			c.must(k.register(r))
		}
	}
}

func (k *Kubelet) find(driver string) (found []registrar) {
	entries, _ := os.ReadDir(k.dir) // Whatever could be read is worth trying.
	for _, entry := range entries {
		if entry.Type() != fs.ModeSocket {
			continue
		}
		socket := filepath.Join(k.dir, entry.Name())
		info, err := call(k.node.cluster.context(), socket, registerapi.NewRegistrationClient, registerapi.RegistrationClient.GetInfo, &registerapi.InfoRequest{})
		if err == nil && info.Type == registerapi.DRAPlugin && info.Name == driver {
			found = append(found, registrar{socket: socket, info: info})
		}
	}
	return found
}

// register tells a plugin how connecting to it went.
func (k *Kubelet) register(r registrar) error {
	refusal := k.connect(r)
	status := &registerapi.RegistrationStatus{PluginRegistered: refusal == nil}
	if refusal != nil {
		status.Error = refusal.Error()
	}
	_, err := call(k.node.cluster.context(), r.socket, registerapi.NewRegistrationClient, registerapi.RegistrationClient.NotifyRegistrationStatus, status)
	return cmp.Or(refusal, err)
}

func (k *Kubelet) connect(r registrar) error {
	driver, endpoint := r.info.Name, cmp.Or(r.info.Endpoint, r.socket)
	if !slices.Contains(r.info.SupportedVersions, drapb.DRAPluginService) {
		return fmt.Errorf("the plugin of driver %q serves %q, and not %s", driver, r.info.SupportedVersions, drapb.DRAPluginService)
	}
	conn, err := dial(endpoint)
	if err != nil {
		return err
	}
	if k.node.cluster.poll(func() bool { conn.Connect(); return conn.GetState() == connectivity.Ready }) != nil {
		return errors.Join(fmt.Errorf("the plugin of driver %q does not answer at %s", driver, endpoint), conn.Close())
	}
	// An instance that is known keeps its age.
	if i := slices.IndexFunc(k.plugins[driver], func(known instance) bool { return known.endpoint == endpoint }); i >= 0 {
		_ = k.plugins[driver][i].conn.Close()
		k.plugins[driver][i].conn = conn
	} else {
		k.plugins[driver] = append(k.plugins[driver], instance{endpoint: endpoint, conn: conn})
	}
	return nil
}

func (k *Kubelet) disconnect() {
	for _, instances := range k.plugins {
		for _, known := range instances {
			_ = known.conn.Close() // That fails only if it is closed already.
		}
	}
}

// endpoint returns that of the newest instance that listens, or else of the newest.
func (k *Kubelet) endpoint(driver string) (_ string, registered bool) {
	instances := k.plugins[driver]
	if len(instances) == 0 {
		return "", false
	}
	for _, known := range slices.Backward(instances) {
		if conn, err := net.Dial("unix", known.endpoint); err == nil {
			_ = conn.Close()
			return known.endpoint, true
		}
	}
	return instances[len(instances)-1].endpoint, true
}
