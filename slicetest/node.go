package slicetest

import (
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/slicekeeper/slicekeeper/internal/testcluster/memserver"
	"github.com/slicekeeper/slicekeeper/internal/testcluster/scheduler"
)

// ErrUnschedulable is matched by the error for a claim that the node's devices cannot meet.
var ErrUnschedulable = errors.New("the claim cannot be met")

var nodeResource = corev1.SchemeGroupVersion.WithResource("nodes")

// Node answers as the scheduler would for a pod on one node.
//
// The answers hold for the slices that are stored at that moment, and for the
// devices in use: those of all allocated ResourceClaims in the cluster. Delete a
// claim, or call [Node.Release], to free its devices. Outages do not affect them.
type Node struct {
	cluster *Cluster
	name    string
	kubelet *Kubelet
}

// Name returns the name of the Node.
func (n *Node) Name() string { return n.name }

// Wipe deletes the node's slices of all drivers, as a kubelet does when it starts.
func (n *Node) Wipe() {
	n.cluster.t.Helper()
	n.cluster.needsSimulation("Wipe", "restart the kubelet")
	selector := fields.OneTermEqualSelector(resourceapi.ResourceSliceSelectorNodeName, n.name)
	_, err := n.cluster.server.Apply(memserver.Request{Verb: "deletecollection", FieldSelector: selector.String()})
	n.cluster.must(err)
}

// CanAllocate reports whether one claim could get all of the devices. It cannot
// if one is not published for this node.
func (n *Node) CanAllocate(devices ...string) bool {
	n.cluster.t.Helper()
	_, err := n.try(n.snapshot(), devices)
	if !errors.Is(err, ErrUnschedulable) {
		n.cluster.must(err)
	}
	return err == nil
}

// Use allocates the devices to a new claim and stores that, or fails the test.
// The claim has a request for each, called request-0, request-1 and so on. Like
// that of [Node.Allocate], it is reserved for a pod of its name, which is not stored.
func (n *Node) Use(devices ...string) *resourceapi.ResourceClaim {
	n.cluster.t.Helper()
	n.cluster.needsSimulation("Use", "run a pod with a claim")
	claim, err := n.try(n.snapshot(), devices)
	n.cluster.must(err)
	n.cluster.store(claim)
	return claim
}

// Allocate allocates devices to a new claim in the default namespace, and stores
// that. A request without a class may get any device. Other classes are read from
// the cluster. The claim is defaulted, but not validated.
//
// An error matches [ErrUnschedulable] unless the attempt itself failed, as it does
// for a selector that reads an attribute which some device lacks, or when the
// allocator has too many combinations to try.
func (n *Node) Allocate(spec resourceapi.DeviceClaim) (*resourceapi.ResourceClaim, error) {
	n.cluster.t.Helper()
	n.cluster.needsSimulation("Allocate", "run a pod with the claim")
	s, claim := n.snapshot(), newClaim(spec)
	allocation, err := s.AllocateBounded(n.cluster.context(), claim)
	if err := n.verdict(s, allocation, err); err != nil {
		return nil, err
	}
	claim.Status.Allocation = allocation
	n.cluster.store(claim)
	return claim, nil
}

// Release deletes a claim, which frees its devices.
func (n *Node) Release(claim *resourceapi.ResourceClaim) {
	n.cluster.t.Helper()
	n.cluster.needsSimulation("Release", "delete the pod and its claim")
	n.cluster.must(n.cluster.fake.Tracker().Delete(claimResource, claim.Namespace, claim.Name))
}

// try returns an allocated claim for the named devices.
func (n *Node) try(s scheduler.Scheduler, names []string) (*resourceapi.ResourceClaim, error) {
	devices, unknown, err := resolve(names, s.Devices())
	if err != nil {
		return nil, err
	}
	if len(unknown) > 0 {
		return nil, fmt.Errorf("%w on node %q of %s: no slice for it has %s%s", ErrUnschedulable, n.name, s.Release, quoted(unknown), n.explain(s, nil))
	}
	claim, allocation, err := s.AllocateDevices(n.cluster.context(), devices...)
	if err := n.verdict(s, allocation, err, devices...); err != nil {
		return nil, fmt.Errorf("allocate %s: %w", quoted(names), err)
	}
	claim.Status.Allocation = allocation
	return claim, nil
}

func (n *Node) verdict(s scheduler.Scheduler, allocation *resourceapi.AllocationResult, err error, wanted ...scheduler.Device) error {
	switch {
	case allocation != nil:
		return nil
	case err == nil, scheduler.IsUnusablePool(err):
		return fmt.Errorf("%w on node %q of %s%s", ErrUnschedulable, n.name, s.Release, n.explain(s, wanted))
	default:
		return fmt.Errorf("the scheduler of %s fails on node %q: %w", s.Release, n.name, err)
	}
}

// snapshot returns what the scheduler knows now.
func (n *Node) snapshot() scheduler.Scheduler {
	c := n.cluster
	c.t.Helper()
	if c.remote != nil {
		s, err := c.remote.snapshot(c.context(), n.name)
		c.must(err)
		return s
	}
	node, err := c.fake.Tracker().Get(nodeResource, "", n.name)
	c.must(err)
	s := scheduler.Scheduler{Release: c.entrance.currentRelease(), Node: node.(*corev1.Node), InUse: c.inUse(), Classes: classes{tracker: c.fake.Tracker()}}
	for _, slice := range c.Slices() {
		s.Slices = append(s.Slices, &slice)
	}
	return s
}
