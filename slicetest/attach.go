package slicetest

import (
	"cmp"
	"errors"
	"fmt"
	"testing"
	"time"

	"k8s.io/client-go/kubernetes"
)

// AttachOptions says what to look at in a real cluster.
type AttachOptions struct {
	// NodeName is the Node that [Cluster.Node] returns. It is required.
	NodeName string
	// DriverName hides the slices of all other drivers. The default is to see all.
	DriverName string
	// FeatureGates tells how the scheduler differs from its version's defaults. A gate
	// that it does not name counts as on if a stored slice has its fields.
	FeatureGates map[string]bool
	// Timeout is how long methods wait. The default is 50 seconds.
	Timeout time.Duration
}

// Attach returns a real cluster of Kubernetes 1.34 or later, such as one of kind.
// It never writes to it. The client has to get the Node, and to list ResourceSlices,
// DeviceTaintRules and the ResourceClaims of all namespaces.
//
// [Cluster.Slices], [Node.Offered], [Node.WaitForOffer], [Node.CanAllocate] and
// [Node.CheckUpgrade] work for any driver, wherever it runs. They put what is stored
// to the allocator in this process, not to the cluster's scheduler. Methods that would
// change the cluster fail the test, and say what to do instead.
func Attach(t testing.TB, client kubernetes.Interface, options AttachOptions) *Cluster {
	t.Helper()
	c := &Cluster{t: t, timeout: cmp.Or(options.Timeout, patience)}
	if client == nil || options.NodeName == "" {
		c.must(errors.New("a client and AttachOptions.NodeName are required"))
	}
	c.client = observedClient{Interface: client, publishers: &c.publishers}
	c.node = &Node{cluster: c, name: options.NodeName}

	var err error
	c.remote, err = newRemote(client, options)
	c.must(err)
	c.node.snapshot() // A wrong name or a missing right fails here, and not in some later question.
	return c
}

// observedClient learns of this library's controllers that run in the test's own process.
type observedClient struct {
	kubernetes.Interface
	*publishers
}

func (c *Cluster) needsSimulation(method, instead string) {
	c.t.Helper()
	if c.remote != nil {
		c.must(fmt.Errorf("%s works only on a simulated cluster, from New; on a real one, %s", method, instead))
	}
}
