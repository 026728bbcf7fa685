package slicetest

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/slicekeeper/slicekeeper/internal/testcluster/admission"
	"github.com/slicekeeper/slicekeeper/internal/testcluster/memserver"
	"github.com/slicekeeper/slicekeeper/internal/testcluster/release"
)

// Options describes a cluster.
type Options struct {
	// Version is that of Kubernetes, from "1.34" to "1.38". It is required, so
	// that no update of this module changes what a test means.
	Version string
	// FeatureGates overrides the version's defaults for the gates that bear on
	// slices and their allocation, such as DRADeviceTaints. Any other gate, or one
	// that the version lacks or has locked, fails the test.
	FeatureGates map[string]bool
	// NodeName is the name of the first Node. The default is "node".
	NodeName string
	// Fake serves all resources but ResourceSlices. Set it to start with objects,
	// add reactors or read the actions. The default is an empty one. Slices that it
	// holds are created in the cluster, and fail the test if that refuses them.
	Fake *fake.Clientset
}

// Cluster is an API server with a scheduler. One from [New] is simulated, and ends
// with its test. One from [Attach] is real.
type Cluster struct {
	t          testing.TB
	client     kubernetes.Interface
	node       *Node
	publishers publishers
	timeout    time.Duration

	// remote is set if the cluster is real. The rest is then unused.
	remote *remote

	server   *memserver.Server
	entrance *entrance
	fake     *fake.Clientset
	// journal has all that the server has objected to, and losses those of
	// them that no controller of this library answers for.
	journal, losses journal
	// claims counts those that the nodes have stored.
	claims int
}

// New returns a cluster with one Node.
func New(t testing.TB, options Options) *Cluster {
	t.Helper()
	c := &Cluster{t: t, timeout: patience, server: memserver.New(), fake: options.Fake}
	if c.fake == nil {
		c.fake = fake.NewSimpleClientset()
	}
	c.entrance = &entrance{server: c.server}
	c.client = newClient(c.fake, c.entrance, &c.publishers)
	c.Upgrade(options.Version, options.FeatureGates)
	c.node = c.AddNode(cmp.Or(options.NodeName, "node"), nil)
	c.createSlicesOfFake()
	t.Cleanup(c.server.BreakWatches)
	return c
}

func (c *Cluster) createSlicesOfFake() {
	c.t.Helper()
	list, err := c.fake.Tracker().List(resourceapi.SchemeGroupVersion.WithResource("resourceslices"), resourceapi.SchemeGroupVersion.WithKind("ResourceSlice"), "")
	c.must(err)
	for _, slice := range list.(*resourceapi.ResourceSliceList).Items {
		if _, err := c.server.Apply(memserver.Request{Verb: "create", Slice: &slice}); err != nil {
			c.must(fmt.Errorf("slice %q of Options.Fake: %w", slice.Name, err))
		}
	}
}

// Client returns the cluster's client. Give it to the driver as it is, so that
// failures can quote this library's errors.
//
// That of a simulated cluster has no rate limit. ResourceSlices are served in
// resource.k8s.io/v1, with defaults, validation, dropped fields, dry runs, selectors,
// preconditions and watches. The beta versions of that group are not served. All
// else is [Options.Fake].
func (c *Cluster) Client() kubernetes.Interface { return c.client }

// Slices returns copies of the stored slices in name order, also during an outage.
func (c *Cluster) Slices() []resourceapi.ResourceSlice {
	c.t.Helper()
	if c.remote == nil {
		return c.server.Slices()
	}
	stored, err := c.remote.slices(c.context())
	c.must(err)
	return stored
}

// Node returns the first Node.
func (c *Cluster) Node() *Node { return c.node }

// AddNode creates a Node with these labels and its hostname label, which declares
// the features that slices can need of a kubelet. One that exists gains the labels
// instead, and a UID if it has none.
func (c *Cluster) AddNode(name string, nodeLabels map[string]string) *Node {
	c.t.Helper()
	c.needsSimulation("AddNode", "call Attach for each node")
	if stored, err := c.fake.Tracker().Get(nodeResource, "", name); err == nil {
		node := stored.(*corev1.Node)
		node.UID, node.Labels = cmp.Or(node.UID, uuid.NewUUID()), labels.Merge(node.Labels, nodeLabels)
		c.must(c.fake.Tracker().Update(nodeResource, node, ""))
	} else {
		c.must(c.fake.Tracker().Add(&corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: name, UID: uuid.NewUUID(), Labels: labels.Merge(labels.Set{corev1.LabelHostname: name}, nodeLabels)},
			Status:     corev1.NodeStatus{DeclaredFeatures: []string{"DRAExtraNodeAllocatableResources", "DRANodeAllocatableResources", "DRAOptionalNodeOperations"}},
		}))
	}
	return &Node{cluster: c, name: name}
}

// StartOutage ends the watches of slices, and refuses the connection for every
// request until end is called.
func (c *Cluster) StartOutage() (end func()) {
	c.t.Helper()
	c.needsSimulation("StartOutage", "stop the API server")
	c.entrance.startOutage()
	return sync.OnceFunc(c.entrance.endOutage)
}

// Upgrade restarts the API server and the scheduler with a version and gates, as
// in [Options]. The version may also be the same, or older. Watches of slices end,
// no request fails, and what is stored stays, even if the new version would refuse it.
func (c *Cluster) Upgrade(version string, featureGates map[string]bool) {
	c.t.Helper()
	c.needsSimulation("Upgrade", "upgrade the cluster and call Attach again")
	next, err := release.New(version, featureGates)
	c.must(err)
	c.restart(next)
}

func (c *Cluster) restart(next release.Release) {
	c.entrance.restart(next, journaled{Rules: admission.Rules{Release: next, Nodes: c.nodes}, cluster: c})
}

func (c *Cluster) nodes() []corev1.Node {
	list, err := c.fake.Tracker().List(nodeResource, corev1.SchemeGroupVersion.WithKind("Node"), "")
	utilruntime.Must(err) // The tracker fails only for a type that it does not know.
	return list.(*corev1.NodeList).Items
}

// context outlives the test's own, so that a cleanup can still ask questions.
func (c *Cluster) context() context.Context { return context.WithoutCancel(c.t.Context()) }

func (c *Cluster) must(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatalf("slicetest: %v", err)
	}
}
