package slicetest

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/uuid"
	apiversion "k8s.io/apimachinery/pkg/version"
	fakediscovery "k8s.io/client-go/discovery/fake"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/slicekeeper/slicekeeper/internal/admission"
	"github.com/slicekeeper/slicekeeper/internal/memserver"
	"github.com/slicekeeper/slicekeeper/internal/release"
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
	// add reactors or read the actions. The default is an empty one.
	Fake *fake.Clientset
}

// Cluster is an API server with a scheduler. It ends with its test.
type Cluster struct {
	t       testing.TB
	server  *memserver.Server
	fake    *fake.Clientset
	client  kubernetes.Interface
	node    *Node
	release release.Release
	journal journal
	// claims counts those that the nodes have stored.
	claims int
	// outages counts those that have not ended.
	outages atomic.Int32
}

// New returns a cluster with one Node and no slices.
func New(t testing.TB, options Options) *Cluster {
	t.Helper()
	c := &Cluster{t: t, server: memserver.New(), fake: options.Fake}
	if c.fake == nil {
		c.fake = fake.NewSimpleClientset()
	}
	c.client = newClient(c.fake, c.server, c.reachable)
	c.Upgrade(options.Version, options.FeatureGates)
	c.node = c.AddNode(cmp.Or(options.NodeName, "node"), nil)
	t.Cleanup(c.server.BreakWatches)
	return c
}

// Client returns the cluster's client, which has no rate limit.
//
// ResourceSlices are served in resource.k8s.io/v1, with defaults, validation,
// dropped fields, dry runs, selectors, preconditions and watches. The beta
// versions of that group are not served. All else is [Options.Fake].
func (c *Cluster) Client() kubernetes.Interface { return c.client }

// Slices returns copies of the stored slices in name order, also during an outage.
func (c *Cluster) Slices() []resourceapi.ResourceSlice { return c.server.Slices() }

// Node returns the first Node.
func (c *Cluster) Node() *Node { return c.node }

// AddNode creates another Node, which declares the features that slices can need
// of a kubelet. If [Options.Fake] has one of that name, it is used as it is.
func (c *Cluster) AddNode(name string, labels map[string]string) *Node {
	c.t.Helper()
	if _, err := c.fake.Tracker().Get(nodeResource, "", name); err != nil {
		c.must(c.fake.Tracker().Add(&corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: name, UID: uuid.NewUUID(), Labels: labels},
			Status:     corev1.NodeStatus{DeclaredFeatures: []string{"DRANodeAllocatableResources", "DRAOptionalNodeOperations"}},
		}))
	}
	return &Node{cluster: c, name: name}
}

// StartOutage ends the watches of slices, and refuses the connection for every
// request until end is called.
func (c *Cluster) StartOutage() (end func()) {
	c.outages.Add(1)
	c.server.BreakWatches()
	return sync.OnceFunc(func() { c.outages.Add(-1) })
}

// Upgrade restarts the API server and the scheduler with a version and gates, as
// in [Options]. The version may also be the same, or older. Watches of slices end,
// and what is stored stays, even if the new version would refuse it.
func (c *Cluster) Upgrade(version string, featureGates map[string]bool) {
	c.t.Helper()
	next, err := release.New(version, featureGates)
	c.must(err)
	defer c.StartOutage()()
	c.release = next
	c.server.SetRules(journaled{Rules: admission.Rules{Release: next, Nodes: c.nodes}, journal: &c.journal})
	c.fake.Discovery().(*fakediscovery.FakeDiscovery).FakedServerVersion = versionInfo(next)
}

func versionInfo(r release.Release) *apiversion.Info {
	return &apiversion.Info{Major: "1", Minor: strconv.Itoa(r.Minor), GitVersion: fmt.Sprintf("v1.%d.0", r.Minor)}
}

func (c *Cluster) nodes() []corev1.Node {
	list, err := c.fake.Tracker().List(nodeResource, corev1.SchemeGroupVersion.WithKind("Node"), "")
	utilruntime.Must(err) // The tracker fails only for a type that it does not know.
	return list.(*corev1.NodeList).Items
}

func (c *Cluster) reachable() error {
	if c.outages.Load() > 0 {
		return &net.OpError{Op: "dial", Net: "tcp", Err: syscall.ECONNREFUSED}
	}
	return nil
}

// context outlives the test's own, so that a cleanup can still ask questions.
func (c *Cluster) context() context.Context { return context.WithoutCancel(c.t.Context()) }

func (c *Cluster) must(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatalf("slicetest: %v", err)
	}
}
