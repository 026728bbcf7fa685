package differential

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"sync"
	"testing"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/fake"
	resourceclient "k8s.io/client-go/kubernetes/typed/resource/v1"
	"k8s.io/client-go/util/workqueue"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/slicekeeper/slicekeeper/internal/testcluster/release"
	"github.com/slicekeeper/slicekeeper/slicetest"
	"github.com/slicekeeper/slicekeeper/test/integration/controlplane"
)

var (
	seeds     = flag.Int("differential.slices", 2000, "how many slices to create for each setting of the gates")
	firstSeed = flag.Int("differential.seed", 0, "the first seed")
)

const (
	// One slice in updateEvery is also stored, and then updated.
	updateEvery = 5
	workers     = 4
)

var dryRun = []string{metav1.DryRunAll}

// pair is a real server and its model, with the same version and gates.
type pair struct {
	actual, model resourceclient.ResourceSliceInterface
	minor         int
}

// modelledMinor returns the version of the servers under test, or skips the test.
func modelledMinor(t *testing.T) int {
	if os.Getenv("SLICEKEEPER_KUBECONFIG") != "" {
		t.Skip("needs a control plane of its own")
	}
	ctrllog.SetLogger(logr.Discard())
	minor, err := controlplane.Minor(controlplane.Assets())
	require.NoError(t, err)
	if minor < release.Oldest {
		t.Skipf("slicetest has no model of Kubernetes 1.%d", minor)
	}
	return minor
}

func TestSlicetestAnswersAsARealServerDoes(t *testing.T) {
	minor := modelledMinor(t)
	version := fmt.Sprintf("1.%d", minor)
	stock, err := release.New(version, nil)
	require.NoError(t, err)

	cp, err := controlplane.Start(controlplane.Options{StockGates: true})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, cp.Stop()) })
	others := fake.NewSimpleClientset()
	addNodes(t, minor, cp.Client, others)
	cluster := slicetest.New(t, slicetest.Options{Version: version, Fake: others})
	p := pair{actual: cp.Client.ResourceV1().ResourceSlices(), model: cluster.Client().ResourceV1().ResourceSlices(), minor: minor}
	restart := func(gates map[string]bool) {
		all := maps.Clone(gates)
		maps.Copy(all, dependencies(minor, gates))
		require.NoError(t, cp.StopAPIServer())
		require.NoError(t, cp.StartAPIServer(controlplane.Assets(), controlplane.Options{StockGates: true, Gates: all}))
		cluster.Upgrade(version, gates)
	}

	t.Run("requests", p.compareRequests)
	t.Run("default gates", func(t *testing.T) { p.compareSlices(t, 0) })
	restart(allGates(stock, true))
	t.Run("all gates on", func(t *testing.T) { p.compareSlices(t, 1) })
	restart(allGates(stock, false))
	t.Run("all gates off", func(t *testing.T) { p.compareSlices(t, 2) })
}

// addNodes gives each cluster a node whose kubelet lets devices take its resources, and one whose does not.
func addNodes(t *testing.T, minor int, clients ...kubernetes.Interface) {
	current, other := "DRANodeAllocatableResources", "DRAExtraNodeAllocatableResources"
	if minor >= 38 {
		current, other = other, current
	}
	for _, client := range clients {
		for _, node := range []*corev1.Node{
			{ObjectMeta: metav1.ObjectMeta{Name: "node"}, Status: corev1.NodeStatus{DeclaredFeatures: []string{current}}},
			{ObjectMeta: metav1.ObjectMeta{Name: "old", Labels: map[string]string{"rack": "a"}}, Status: corev1.NodeStatus{DeclaredFeatures: []string{other}}},
		} {
			_, err := client.CoreV1().Nodes().Create(t.Context(), node, metav1.CreateOptions{})
			require.NoError(t, err)
		}
	}
}

// allGates sets each gate that governs slices and can be set.
func allGates(r release.Release, on bool) map[string]bool {
	forClaims := []string{"DRAAdminAccess", "DRAPrioritizedList", "DRAResourceClaimDeviceStatus"}
	gates := map[string]bool{}
	for _, gate := range r.Gates() {
		if !r.Locks(gate) && !slices.Contains(forClaims, gate) {
			gates[gate] = on
		}
	}
	return gates
}

// dependencies returns the other gates without which a server would not start.
func dependencies(minor int, gates map[string]bool) map[string]bool {
	others := map[string]bool{}
	if gates["DRAPartitionableDevicesType"] {
		others["DRAResourcePoolStatus"] = true
	}
	if on, set := gates["DRADeviceTaints"]; set && !on && minor >= 37 {
		others["DRADeviceTaintRules"] = false
	}
	return others
}

// compareSlices runs one round, with seeds of its own. Those of updates are the same
// in each round, so that they meet slices that were stored under other gates.
func (p pair) compareSlices(t *testing.T, round int) {
	var mu sync.Mutex
	tally := map[string]int{}
	workqueue.ParallelizeUntil(t.Context(), workers, *seeds, func(i int) {
		if t.Failed() {
			return
		}
		outcomes := []string{p.compareCreate(t, *firstSeed+round**seeds+i)}
		if i%updateEvery == 0 {
			outcomes = append(outcomes, p.compareUpdates(t, *firstSeed+i)...)
		}
		for _, outcome := range outcomes {
			mu.Lock()
			tally[outcome]++
			mu.Unlock()
		}
	})
	t.Logf("Kubernetes 1.%d: %v", p.minor, tally)
	if t.Failed() {
		return
	}
	assert.Greater(t, tally["create accepted"]+tally["create dropped"], *seeds/5)
	assert.Greater(t, tally["create refused"], *seeds/5)
	assert.Greater(t, tally["update accepted"]+tally["update dropped"], *seeds/200)
	assert.Greater(t, tally["update refused"], *seeds/200)
}

func (p pair) compareCreate(t *testing.T, seed int) (outcome string) {
	slice := newGenerator(seed, p.minor).slice()
	return p.compare(t, seed, "create", slice, func(c resourceclient.ResourceSliceInterface) (*resourceapi.ResourceSlice, error) {
		return c.Create(t.Context(), slice, metav1.CreateOptions{DryRun: dryRun})
	})
}

func (p pair) compareUpdates(t *testing.T, seed int) (outcomes []string) {
	g := newGenerator(seed, p.minor)
	slice := g.slice()
	if slice.Name == "" {
		return nil
	}
	// The slice may be refused, or be there from an earlier round, or both.
	_, _ = p.model.Create(t.Context(), slice, metav1.CreateOptions{})
	if _, err := p.actual.Create(t.Context(), slice, metav1.CreateOptions{}); err != nil {
		if _, err := p.actual.Get(t.Context(), slice.Name, metav1.GetOptions{}); err != nil {
			return nil
		}
	}
	for _, changed := range []*resourceapi.ResourceSlice{slice, g.changed(slice), g.changed(slice)} {
		outcomes = append(outcomes, p.compare(t, seed, "update", changed, func(c resourceclient.ResourceSliceInterface) (*resourceapi.ResourceSlice, error) {
			return c.Update(t.Context(), changed, metav1.UpdateOptions{DryRun: dryRun})
		}))
	}
	return outcomes
}

// compare sends a request to both, and returns what the real server did.
func (p pair) compare(t *testing.T, seed int, verb string, sent *resourceapi.ResourceSlice, send func(resourceclient.ResourceSliceInterface) (*resourceapi.ResourceSlice, error)) string {
	actual, model := answerTo(sent)(send(p.actual)), answerTo(sent)(send(p.model))
	if !assert.ObjectsAreEqual(actual.verdict, model.verdict) {
		t.Errorf("seed %d: %s\nreal:  %v %+v\nmodel: %v %+v\nsent:  %s", seed, verb, actual.err, actual.verdict, model.err, model.verdict, encode(sent))
	}
	return verb + " " + actual.outcome
}

// verdict is what has to be the same in two answers.
type verdict struct {
	Reason metav1.StatusReason
	// Blamed holds the devices that a refusal points to. Publishers act on that.
	Blamed     []string
	Spec       string
	Generation int64
}

type answer struct {
	verdict
	outcome string
	err     error
}

var (
	deviceField = regexp.MustCompile(`^spec\.devices\[\d+\]`)
	// defaultedTime is the moment of a request, which differs between the two.
	defaultedTime = regexp.MustCompile(`"timeAdded":"2[^"]*"`)
)

func answerTo(sent *resourceapi.ResourceSlice) func(*resourceapi.ResourceSlice, error) answer {
	return func(stored *resourceapi.ResourceSlice, err error) answer {
		if err != nil {
			return answer{verdict: verdict{Reason: apierrors.ReasonForError(err), Blamed: blamed(sent, err)}, outcome: "refused", err: err}
		}
		spec := encode(stored.Spec)
		a := answer{verdict: verdict{Spec: defaultedTime.ReplaceAllString(spec, `"timeAdded":"now"`), Generation: stored.Generation}, outcome: "accepted"}
		if defaultedTime.MatchString(spec) {
			a.Generation = 0 // It depends on whether a second has passed since the create.
		}
		if len(spec) < len(encode(sent.Spec)) {
			a.outcome = "dropped"
		}
		return a
	}
}

func blamed(sent *resourceapi.ResourceSlice, err error) []string {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	// In a list that is too long, only some of a server's checks go on.
	if !ok || status.ErrStatus.Details == nil || len(sent.Spec.Devices) > resourceapi.ResourceSliceMaxDevicesWithAdvancedFeatures {
		return nil
	}
	devices := sets.New[string]()
	for _, cause := range status.ErrStatus.Details.Causes {
		devices.Insert(deviceField.FindString(cause.Field))
	}
	return sets.List(devices.Delete(""))
}

func encode[T any](value T) string {
	text, err := json.Marshal(value)
	if err != nil {
		return err.Error()
	}
	return string(text)
}
