package topology_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/url"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/metadata/fake"
	"k8s.io/client-go/rest"

	"github.com/slicekeeper/slicekeeper/internal/pool/check"
	"github.com/slicekeeper/slicekeeper/topology"
)

func node(name string, labels map[string]string) *metav1.PartialObjectMetadata {
	return &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Node"}, ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels}}
}

func fakeClient(nodes ...runtime.Object) *fake.FakeMetadataClient {
	scheme := fake.NewTestScheme()
	if err := metav1.AddMetaToScheme(scheme); err != nil {
		log.Fatal(err)
	}
	return fake.NewSimpleMetadataClient(scheme, nodes...)
}

func TestOnlyChangesOfMembershipAreReported(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, nodes := fakeClient(), corev1.SchemeGroupVersion.WithResource("nodes")
		calls := make(chan []topology.Group, 10)
		watcher, err := topology.New(topology.Options{
			MetadataClient: client, Label: "rack", Selector: "tier!=spare", OnChange: func(_ context.Context, groups []topology.Group) { calls <- groups },
		})
		require.NoError(t, err)
		go func() { assert.NoError(t, watcher.Start(t.Context())) }()
		assert.Empty(t, <-calls)
		synctest.Wait()

		require.NoError(t, client.Tracker().Add(node("a", map[string]string{"rack": "1"})))
		assert.Equal(t, []topology.Group{{Value: "1", Nodes: []string{"a"}, NodeSelector: &corev1.NodeSelector{
			NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{
				{Key: "rack", Operator: corev1.NodeSelectorOpIn, Values: []string{"1"}},
				{Key: "tier", Operator: corev1.NodeSelectorOpNotIn, Values: []string{"spare"}},
			}}},
		}}}, <-calls)

		require.NoError(t, client.Tracker().Update(nodes, node("a", map[string]string{"rack": "1", "other": "x"}), ""))
		require.NoError(t, client.Tracker().Add(node("b", map[string]string{"rack": "1", "tier": "spare"})))
		synctest.Wait()
		assert.Empty(t, calls)

		require.NoError(t, client.Tracker().Update(nodes, node("a", map[string]string{"rack": "2"}), ""))
		assert.Equal(t, "2", (<-calls)[0].Value)
		require.NoError(t, client.Tracker().Delete(nodes, "", "a"))
		assert.Empty(t, <-calls)
	})
}

// refusing is a server that is down. It collects the queries.
type refusing chan url.Values

func (r refusing) RoundTrip(request *http.Request) (*http.Response, error) {
	r <- request.URL.Query()
	return nil, syscall.ECONNREFUSED
}

func TestWithoutAConsistentListNothingIsReportedAndStoppingIsPrompt(t *testing.T) {
	// The default handlers pace themselves by the real clock, decades ahead of the bubble's.
	handlers := utilruntime.ErrorHandlers
	utilruntime.ErrorHandlers = nil
	t.Cleanup(func() { utilruntime.ErrorHandlers = handlers })

	synctest.Test(t, func(t *testing.T) {
		queries := make(refusing, 100)
		watcher, err := topology.New(topology.Options{
			MetadataClient: metadata.NewForConfigOrDie(&rest.Config{Transport: queries}), Label: "rack",
			OnChange: func(context.Context, []topology.Group) { assert.Fail(t, "groups were reported") },
		})
		require.NoError(t, err)
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
		defer cancel()

		started := time.Now()
		require.NoError(t, watcher.Start(ctx))
		assert.Equal(t, 5*time.Minute, time.Since(started))
		assert.Equal(t, url.Values{"labelSelector": {"rack"}}, <-queries)
	})
}

func TestPoolNamesAreLegalAndDistinct(t *testing.T) {
	seen := map[string]bool{}
	for _, value := range []string{"rack-1", "Rack-1", "rack_1", "rack.1", "rack..1", ""} {
		name := topology.Group{Value: value}.PoolName()
		assert.Empty(t, check.PoolName(name, nil), name)
		assert.False(t, seen[name], name)
		seen[name] = true
	}
	assert.True(t, seen["rack-1"])
}

func TestBadOptionsAreNamed(t *testing.T) {
	options := topology.Options{MetadataClient: fakeClient(), OnChange: func(context.Context, []topology.Group) {}}
	_, err := topology.New(options)
	assert.ErrorContains(t, err, "Options.Label")
	options.Label, options.Selector = "rack", "a in"
	_, err = topology.New(options)
	assert.ErrorContains(t, err, "Options.Selector")
}

func ExampleWatcher() {
	ctx, cancel := context.WithCancel(context.Background())
	watcher, err := topology.New(topology.Options{
		MetadataClient: fakeClient(node("a", map[string]string{"rack": "r1"}), node("b", map[string]string{"rack": "r1"})),
		Label:          "rack",
		OnChange: func(_ context.Context, groups []topology.Group) {
			// A driver would submit a pool with each group's NodeSelector here.
			fmt.Println(groups[0].PoolName(), groups[0].Nodes)
			cancel()
		},
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(watcher.Start(ctx))
	// Output:
	// r1 [a b]
	// <nil>
}
