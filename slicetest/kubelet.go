package slicetest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	drapb "k8s.io/kubelet/pkg/apis/dra/v1"
	registerapi "k8s.io/kubelet/pkg/apis/pluginregistration/v1"
)

// Kubelet stands in for a node's kubelet. It calls plugins over their Unix
// sockets, so it needs the real clock: do not use it under testing/synctest.
type Kubelet struct {
	node *Node
	dir  string
	// plugins holds the endpoint of each registered driver.
	plugins map[string]string
}

// Kubelet returns the node's kubelet.
func (n *Node) Kubelet() *Kubelet {
	t := n.cluster.t
	t.Helper()
	if n.kubelet == nil {
		dir, err := os.MkdirTemp("", "kubelet") // The path of t.TempDir can be too long for a socket.
		n.cluster.must(err)
		t.Cleanup(func() { n.cluster.must(os.RemoveAll(dir)) })
		n.kubelet = &Kubelet{node: n, dir: dir, plugins: map[string]string{}}
	}
	return n.kubelet
}

// Dir returns the directory in which the kubelet looks for plugins. Pass it to
// kubeletplugin.RegistrarDirectoryPath. It can be the plugin's data directory too.
func (k *Kubelet) Dir() string { return k.dir }

// Register waits for a driver's plugin to appear in [Kubelet.Dir], and tells it
// that it is registered. It fails the test if none appears in 50 seconds, or if
// the plugin does not serve version v1 of the DRA service.
func (k *Kubelet) Register(driver string) {
	c := k.node.cluster
	c.t.Helper()
	var socket string
	var info *registerapi.PluginInfo
	if poll(c.context(), func() bool { socket, info = k.find(driver); return info != nil }) != nil {
		c.must(fmt.Errorf("no DRA plugin of driver %q has a registration socket in %s", driver, k.dir))
	}

	status := &registerapi.RegistrationStatus{PluginRegistered: slices.Contains(info.SupportedVersions, drapb.DRAPluginService)}
	if !status.PluginRegistered {
		status.Error = fmt.Sprintf("the plugin of driver %q serves %q, and not %s", driver, info.SupportedVersions, drapb.DRAPluginService)
	}
	_, err := call(c.context(), socket, registerapi.NewRegistrationClient, registerapi.RegistrationClient.NotifyRegistrationStatus, status)
	if !status.PluginRegistered {
		err = errors.New(status.Error)
	}
	c.must(err)
	k.plugins[driver] = cmp.Or(info.Endpoint, socket)
}

// find returns the registration socket of a driver and its answer, or nothing.
func (k *Kubelet) find(driver string) (string, *registerapi.PluginInfo) {
	entries, _ := os.ReadDir(k.dir) // Whatever could be read is worth trying.
	for _, entry := range entries {
		if entry.Type() != fs.ModeSocket {
			continue
		}
		socket := filepath.Join(k.dir, entry.Name())
		info, err := call(k.node.cluster.context(), socket, registerapi.NewRegistrationClient, registerapi.RegistrationClient.GetInfo, &registerapi.InfoRequest{})
		if err == nil && info.Type == registerapi.DRAPlugin && info.Name == driver {
			return socket, info
		}
	}
	return "", nil
}

// Restart does what a kubelet does when it starts: it wipes the node's slices,
// and then registers its plugins again.
func (k *Kubelet) Restart() {
	k.node.cluster.t.Helper()
	k.node.Wipe()
	for driver := range k.plugins {
		k.Register(driver)
	}
}

// Prepare has the plugin of each driver in an allocated claim prepare it, and
// returns the devices that they report.
func (k *Kubelet) Prepare(claim *resourceapi.ResourceClaim) ([]*drapb.Device, error) {
	var devices []*drapb.Device
	err := k.eachPlugin(claim, "prepare", func(endpoint string, claims []*drapb.Claim) error {
		response, err := call(k.node.cluster.context(), endpoint, drapb.NewDRAPluginClient, drapb.DRAPluginClient.NodePrepareResources, &drapb.NodePrepareResourcesRequest{Claims: claims})
		if err != nil {
			return err
		}
		devices = append(devices, response.Claims[string(claim.UID)].GetDevices()...)
		return outcome(response.Claims, claim)
	})
	if err != nil {
		return nil, err
	}
	return devices, nil
}

// Unprepare has the same plugins undo that. The claim stays allocated.
func (k *Kubelet) Unprepare(claim *resourceapi.ResourceClaim) error {
	return k.eachPlugin(claim, "unprepare", func(endpoint string, claims []*drapb.Claim) error {
		response, err := call(k.node.cluster.context(), endpoint, drapb.NewDRAPluginClient, drapb.DRAPluginClient.NodeUnprepareResources, &drapb.NodeUnprepareResourcesRequest{Claims: claims})
		if err != nil {
			return err
		}
		return outcome(response.Claims, claim)
	})
}

func (k *Kubelet) eachPlugin(claim *resourceapi.ResourceClaim, verb string, request func(endpoint string, claims []*drapb.Claim) error) error {
	if claim.Status.Allocation == nil {
		return fmt.Errorf("%s claim %q: it is not allocated", verb, claim.Name)
	}
	drivers := sets.New[string]()
	for _, result := range claim.Status.Allocation.Devices.Results {
		drivers.Insert(result.Driver)
	}
	for _, driver := range sets.List(drivers) {
		endpoint, registered := k.plugins[driver]
		if !registered {
			return fmt.Errorf("%s claim %q: driver %q is not registered", verb, claim.Name, driver)
		}
		if err := request(endpoint, []*drapb.Claim{{Namespace: claim.Namespace, Name: claim.Name, Uid: string(claim.UID)}}); err != nil {
			return fmt.Errorf("%s claim %q: driver %q: %w", verb, claim.Name, driver, err)
		}
	}
	return nil
}

// outcome returns the error in a plugin's answer, which has to be about the claim and no other.
func outcome[R interface{ GetError() string }](results map[string]R, claim *resourceapi.ResourceClaim) error {
	switch result, answered := results[string(claim.UID)]; {
	case !answered:
		return errors.New("the answer leaves the claim out")
	case len(results) > 1:
		return errors.New("the answer has claims that were not asked about")
	case result.GetError() != "":
		return errors.New(result.GetError())
	}
	return nil
}

// call makes one request on a connection of its own, so a plugin may restart between two.
func call[Client, Request, Response any](ctx context.Context, socket string, newClient func(grpc.ClientConnInterface) Client,
	method func(Client, context.Context, *Request, ...grpc.CallOption) (*Response, error), request *Request,
) (*Response, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	conn, err := grpc.NewClient("unix:"+socket, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		return nil, err
	}
	defer func() { _ = conn.Close() }()
	return method(newClient(conn), ctx, request)
}
