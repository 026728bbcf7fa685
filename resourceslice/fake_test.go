package resourceslice_test

import (
	"context"
	"os/exec"
	"reflect"
	"runtime"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/fake"
	upstream "k8s.io/dynamic-resource-allocation/resourceslice"

	"github.com/slicekeeper/slicekeeper/internal/testcluster/fixture"
	"github.com/slicekeeper/slicekeeper/owner"
	"github.com/slicekeeper/slicekeeper/resourceslice"
)

func stored(t require.TestingT, client kubernetes.Interface) []resourceapi.ResourceSlice {
	list, err := client.ResourceV1().ResourceSlices().List(context.Background(), metav1.ListOptions{})
	require.NoError(t, err)
	return list.Items
}

func TestOnTheFakeClientset(t *testing.T) {
	simulate(t, func(w *world) {
		client := fake.NewClientset(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "a"}})
		withUID := owner.Node("b")
		withUID.UID = "no-such-node"
		a := w.start(resourceslice.Options{KubeClient: client, Owner: owner.Node("a"), Resources: fixture.Only("a", fixture.Pool(3, 1))})
		b := w.start(resourceslice.Options{KubeClient: client, Owner: withUID, Resources: fixture.Only("b", fixture.Pool(1, 1))})
		exporter := w.start(resourceslice.Options{KubeClient: client, Owner: owner.Node("a"), PoolNames: []string{"x"}, Resources: fixture.Only("x", fixture.SharedPool(1, 1))})
		require.Len(w, stored(w, client), 5)

		for devices := 2; devices < 10; devices++ {
			require.NoError(w, a.UpdatePool("a", fixture.Pool(3, devices)))
			require.NoError(w, a.Wait(w.Context()))
			require.NoError(w, a.Ready(nil))
		}
		require.NoError(w, exporter.Withdraw(w.Context()))
		for _, slice := range stored(w, client) {
			require.NoError(w, client.ResourceV1().ResourceSlices().Delete(w.Context(), slice.Name, metav1.DeleteOptions{}))
		}
		synctest.Wait()
		assert.Len(w, stored(w, client), 4)
		assert.Equal(w, resourceslice.Stats{NumCreates: 6, NumUpdates: 24}, a.GetStats())
		assert.Equal(w, resourceslice.Stats{NumCreates: 2}, b.GetStats())
		assert.Empty(w, w.errors())
	})
}

func TestManyWritesDoNotOverflowTheFakeWatch(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	simulate(t, func(w *world) {
		client := fake.NewSimpleClientset()
		c := w.start(resourceslice.Options{KubeClient: client, Resources: fixture.Only("p", fixture.SharedPool(300, 1))})
		require.NoError(w, c.Wait(w.Context()))
		require.NoError(w, c.Withdraw(w.Context()))
		assert.Empty(w, stored(w, client))
	})
}

// Under make compat, this meets fields that did not exist when it was written.
func TestEveryFieldOfSliceIsPublished(t *testing.T) {
	for _, field := range reflect.VisibleFields(reflect.TypeFor[resourceslice.Slice]()) {
		t.Run(field.Name, func(t *testing.T) {
			slice := resourceslice.Slice{}
			value := reflect.ValueOf(&slice).Elem().FieldByIndex(field.Index)
			switch {
			case field.Name == "Devices":
				slice.Devices = []resourceapi.Device{{Name: "d"}}
			case field.Name == "SharedCounters":
				slice.SharedCounters = []resourceapi.CounterSet{fixture.CounterSet("set", 1, 1)}
			case value.Kind() == reflect.Pointer:
				value.Set(reflect.New(field.Type.Elem()))
			default:
				value.Set(reflect.MakeSlice(field.Type, 1, 1))
			}
			simulate(t, func(w *world) {
				w.publish(resourceslice.Pool{AllNodes: true, Slices: []resourceslice.Slice{slice}})
				published := reflect.ValueOf(w.Slices()[0].Spec).FieldByName(field.Name)
				assert.True(w, equality.Semantic.DeepEqual(value.Interface(), published.Interface()))
			})
		})
	}
}

func TestUpstreamsAPIIsCovered(t *testing.T) {
	for _, theirs := range reflect.VisibleFields(reflect.TypeFor[upstream.Options]()) {
		ours, _ := reflect.TypeFor[resourceslice.Options]().FieldByName(theirs.Name)
		assert.Equal(t, theirs.Type, ours.Type, theirs.Name)
	}
	for method := range reflect.TypeFor[*upstream.Controller]().Methods() {
		_, found := reflect.TypeFor[*resourceslice.Controller]().MethodByName(method.Name)
		assert.True(t, found, method.Name)
	}
	assert.Zero(t, upstream.Stats(resourceslice.Stats{}))
	assert.Equal(t, upstream.DefaultSyncDelay, resourceslice.DefaultSyncDelay)
	assert.Equal(t, upstream.DefaultMutationCacheTTL, resourceslice.DefaultMutationCacheTTL)
}

func TestTheCoreLinksNoHeavyDependency(t *testing.T) {
	output, err := exec.CommandContext(t.Context(), "go", "list", "-deps", ".", "../owner").Output()
	require.NoError(t, err)
	require.Contains(t, string(output), "client-go")
	for _, unwanted := range []string{"google.golang.org/grpc", "cel-go", "prometheus", "controller-runtime", "k8s.io/kubernetes/"} {
		assert.NotContains(t, string(output), unwanted)
	}
}
