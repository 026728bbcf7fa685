package slicetest

import (
	"context"
	"errors"
	"fmt"
	"os"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	drapb "k8s.io/kubelet/pkg/apis/dra/v1"
)

// Kubelet stands in for a node's kubelet. It calls plugins over their Unix
// sockets, so it needs the real clock: do not use it under testing/synctest.
type Kubelet struct {
	node *Node
	dir  string
	// plugins holds the registered instances of each driver, oldest first.
	plugins map[string][]instance
}

// Kubelet returns the node's kubelet.
func (n *Node) Kubelet() *Kubelet {
	t := n.cluster.t
	t.Helper()
	n.cluster.needsSimulation("Kubelet", "deploy the driver and run a pod")
	if n.kubelet == nil {
		dir, err := os.MkdirTemp("", "kubelet") // The path of t.TempDir can be too long for a socket.
		n.cluster.must(err)
		n.kubelet = &Kubelet{node: n, dir: dir, plugins: map[string][]instance{}}
		t.Cleanup(func() {
			n.kubelet.disconnect()
			n.cluster.must(os.RemoveAll(dir))
		})
	}
	return n.kubelet
}

// Dir returns the directory in which the kubelet looks for plugins. Pass it to
// kubeletplugin.RegistrarDirectoryPath. It can be one driver's data directory too.
func (k *Kubelet) Dir() string { return k.dir }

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
		endpoint, registered := k.endpoint(driver)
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
	conn, err := dial(socket)
	if err != nil {
		return nil, err
	}
	defer func() { _ = conn.Close() }()
	return method(newClient(conn), ctx, request)
}

func dial(socket string) (*grpc.ClientConn, error) {
	return grpc.NewClient("unix:"+socket, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithIdleTimeout(0))
}
