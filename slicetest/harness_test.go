package slicetest_test

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	upstream "k8s.io/dynamic-resource-allocation/resourceslice"

	"github.com/slicekeeper/slicekeeper/internal/testcluster/fixture"
	"github.com/slicekeeper/slicekeeper/owner"
	"github.com/slicekeeper/slicekeeper/resourceslice"
	"github.com/slicekeeper/slicekeeper/slicetest"
)

const driver = "d.example"

var (
	versions     = []string{"1.34", "1.35", "1.36", "1.37", "1.38"}
	withCounters = map[string]bool{"DRAPartitionableDevices": true}
)

type spec = resourceapi.ResourceSliceSpec

// publishers start a controller for the first node, with one pool "p".
var publishers = map[string]func(*testing.T, *slicetest.Cluster, resourceslice.Pool){
	"slicekeeper": func(t *testing.T, cluster *slicetest.Cluster, pool resourceslice.Pool) {
		c, err := resourceslice.StartController(t.Context(), resourceslice.Options{
			DriverName: driver, KubeClient: cluster.Client(), Owner: owner.Node(cluster.Node().Name()), Resources: fixture.Only("p", pool), ErrorHandler: ignore,
		})
		require.NoError(t, err)
		t.Cleanup(c.Stop)
	},
	"upstream": func(t *testing.T, cluster *slicetest.Cluster, pool resourceslice.Pool) {
		c, err := upstream.StartController(t.Context(), upstream.Options{
			DriverName: driver, KubeClient: cluster.Client(), Owner: owner.Node(cluster.Node().Name()), Resources: fixture.Only("p", pool), ErrorHandler: ignore,
			Queue: slicetest.UpstreamQueue(),
		})
		require.NoError(t, err)
		t.Cleanup(c.Stop)
	},
}

func publishInventory(t *testing.T, cluster *slicetest.Cluster, inventory resourceslice.Inventory) {
	c, err := resourceslice.StartController(t.Context(), resourceslice.Options{
		DriverName: driver, KubeClient: cluster.Client(), Owner: owner.Node(cluster.Node().Name()),
	})
	require.NoError(t, err)
	t.Cleanup(c.Stop)
	require.NoError(t, c.UpdateInventory("p", inventory))
}

func ignore(context.Context, error, string) {}

// bubble runs a subtest on a fake clock. It fails if it leaves a goroutine behind.
func bubble(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) { synctest.Test(t, test) })
}

// create stores a slice. By default it is the only one of the first node's pool "p".
func create(t *testing.T, cluster *slicetest.Cluster, s spec) (*resourceapi.ResourceSlice, error) {
	s.Driver, s.Pool.Name, s.Pool.ResourceSliceCount = driver, cmp.Or(s.Pool.Name, "p"), cmp.Or(s.Pool.ResourceSliceCount, 1)
	if s.NodeName == nil && s.NodeSelector == nil && s.PerDeviceNodeSelection == nil {
		s.NodeName = new(cluster.Node().Name())
	}
	slice := &resourceapi.ResourceSlice{ObjectMeta: metav1.ObjectMeta{GenerateName: "slice-"}, Spec: s}
	return cluster.Client().ResourceV1().ResourceSlices().Create(t.Context(), slice, metav1.CreateOptions{})
}

func store(t *testing.T, cluster *slicetest.Cluster, specs ...spec) {
	for _, s := range specs {
		_, err := create(t, cluster, s)
		require.NoError(t, err)
	}
}

// gpu returns a device, its two halves and their counters.
func gpu() ([]resourceapi.Device, []resourceapi.CounterSet) {
	const name = "gpu"
	return []resourceapi.Device{fixture.Partition(name, name, 1, 2), fixture.Partition(name+"-a", name, 1, 1), fixture.Partition(name+"-b", name, 1, 1)},
		[]resourceapi.CounterSet{fixture.CounterSet(name, 1, 2)}
}

// recorder is a test that keeps its failures to itself.
type recorder struct {
	testing.TB
	message string
}

func (r *recorder) Fatalf(format string, args ...any) {
	r.message = fmt.Sprintf(format, args...)
	runtime.Goexit()
}

func (r *recorder) Errorf(format string, args ...any) { r.message += fmt.Sprintf(format, args...) }

// failure returns the message with which f fails, if it does.
func (r *recorder) failure(f func()) string {
	r.message = ""
	var running sync.WaitGroup
	running.Go(f)
	running.Wait()
	return r.message
}
