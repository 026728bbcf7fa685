package nodeplugin_test

import (
	"context"
	"errors"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/dynamic-resource-allocation/kubeletplugin"

	"github.com/slicekeeper/slicekeeper/internal/node/disk"
	"github.com/slicekeeper/slicekeeper/nodeplugin"
	"github.com/slicekeeper/slicekeeper/resourceslice"
)

var singleWriter = nodeplugin.Config{SingleWriter: true}

func TestARejectedPluginIsOffOfferUntilItIsRegistered(t *testing.T) {
	p := newNode(t).start(nodeplugin.Config{}, "a")
	p.scan("a")
	p.register("no common version")
	assert.ErrorContains(t, p.Ready(nil), "the kubelet rejected it: no common version")
	p.awaitPublished()
	assert.ErrorIs(t, p.Wait(t.Context()), nodeplugin.ErrNotRegistered)
	err := p.nextError()
	assert.ErrorIs(t, err, nodeplugin.ErrNotRegistered)
	assert.ErrorIs(t, err, kubeletplugin.ErrRecoverable)

	p.Stop()
	assert.Empty(t, p.driver.errs, "one problem is one report")
	p = p.start(nodeplugin.Config{}, "a")
	require.NoError(t, p.UpdateInventory("n", inventory("a")))
	waited := make(chan error)
	go func() { waited <- p.Wait(t.Context()) }()
	assert.ErrorContains(t, p.Controller.Wait(t.Context()), "no common version")
	assert.Zero(t, p.GetStats())

	p.register("")
	require.NoError(t, <-waited, "it waits for a kubelet that has yet to answer")
	assert.Equal(t, []string{"a"}, p.published())
	assert.NoError(t, p.Ready(nil))
}

func TestARejectedPluginWithdrawsAnEarlierInstancesSlices(t *testing.T) {
	p := newNode(t).start(nodeplugin.Config{}, "a")
	p.scan("a")
	p.Stop()
	p.start(nodeplugin.Config{}, "b").register("no")
	p.awaitPublished()
}

func TestARejectedPodDoesNotWithdrawWhatItsSiblingServes(t *testing.T) {
	n := newNode(t)
	older, newer := n.start(nodeplugin.Config{}, "a"), n.start(nodeplugin.Config{}, "b")
	older.register("")
	older.scan("a")
	newer.scan("a")
	newer.register("no")
	assert.ErrorIs(t, newer.Wait(t.Context()), nodeplugin.ErrNotRegistered)
	require.Error(t, newer.Ready(nil))
	require.NoError(t, newer.Controller.Wait(t.Context()))
	assert.Zero(t, newer.GetStats().NumDeletes)

	older.Stop()
	n.awaitPublished()
}

func TestOnlyTheNewerPodWrites(t *testing.T) {
	n := newNode(t)
	older := n.start(singleWriter, "a")
	older.scan("old")
	newer := n.start(singleWriter, "b")
	older.scan("old", "older")
	assert.Equal(t, []string{"old", "older"}, n.published(), "the newer pod has nothing to publish yet")

	writes := older.GetStats()
	newer.scan("new")
	assert.Equal(t, []string{"new"}, n.published())
	older.scan("oldest")
	assert.Equal(t, writes, older.GetStats())
	assert.NoError(t, older.Ready(nil))
	assert.NoError(t, newer.Ready(nil))

	newer.Stop()
	n.awaitPublished("oldest")
}

func TestTheOlderPodWritesWhileTheKubeletRejectsTheNewer(t *testing.T) {
	n := newNode(t)
	older, newer := n.start(singleWriter, "a"), n.start(singleWriter, "b")
	older.scan("old")
	newer.scan("new")
	newer.register("no")
	n.awaitPublished("old")
	newer.register("")
	n.awaitPublished("new")
}

func TestTheOlderPodWritesWhileTheNewerCannotReachTheServer(t *testing.T) {
	n := newNode(t)
	older, cutOff := n.start(singleWriter, "a"), *n
	older.scan("old")
	cutOff.client = fake.NewClientset()
	cutOff.answerLists(errUnreachable)
	require.NoError(t, cutOff.start(singleWriter, "b").UpdateInventory("n", inventory("new")))
	older.settled() // This makes it look at the other pod.
	older.scan("older")
	assert.Equal(t, []string{"older"}, n.published())
}

// unreadableRules is a filter that never has any.
type unreadableRules struct{ reported chan struct{} }

func (u unreadableRules) Run(ctx context.Context, update func(resourceslice.FilterFunc, error)) {
	update(nil, errors.New("unreadable"))
	close(u.reported)
	<-ctx.Done()
}

func TestTheOlderPodWritesWhileTheNewerHasNoRules(t *testing.T) {
	n := newNode(t)
	older := n.start(singleWriter, "a")
	older.scan("old")
	filter := unreadableRules{make(chan struct{})}
	n.filter = filter
	newer := n.start(singleWriter, "b")
	<-filter.reported
	require.NoError(t, newer.UpdateInventory("n", inventory("new")))
	older.settled() // This makes it look at the other pod.
	older.scan("older")
	assert.Equal(t, []string{"older"}, n.published())
}

func TestTheOlderPodWritesWhileTheNewerWaitsForItsRules(t *testing.T) {
	n := newNode(t)
	older := n.start(singleWriter, "a")
	older.scan("old")
	n.filter = make(filter, 1)
	require.NoError(t, n.start(singleWriter, "b").UpdateInventory("n", inventory("new")))
	older.settled() // This makes it look at the other pod.
	older.scan("older")
	assert.Equal(t, []string{"older"}, n.published())
}

func TestAPoolOutsideTheirSetDoesNotMakeBothPodsWrite(t *testing.T) {
	n := newNode(t)
	n.pools = []string{"n"}
	older, newer := n.start(singleWriter, "a"), n.start(singleWriter, "b")
	for _, p := range []*pod{older, newer} {
		pool := resourceslice.Pool{AllNodes: true, Slices: []resourceslice.Slice{{Devices: inventory(p.uid).Devices}}}
		p.Update(&resourceslice.DriverResources{Pools: map[string]resourceslice.Pool{"n": pool, "outside": pool}})
	}
	n.awaitPublished("b")
	require.ErrorContains(t, older.Wait(t.Context()), "outside") // This makes it look at the other pod.
	assert.True(t, older.Status().StandBy)
}

func TestAPodIsNotReadyBeforeItsTurn(t *testing.T) {
	n := newNode(t)
	dir := disk.Folder(filepath.Join(n.dir, "slicekeeper"))
	able, ableErr := dir.TryLock("older.lock")
	writer, writerErr := dir.TryLock("writer.lock")
	require.NoError(t, errors.Join(ableErr, writerErr, dir.Replace("pods.json", []byte(`{"version": 1, "state": ["older"]}`))))
	defer able.Release()

	p := n.start(singleWriter, "a")
	p.register("")
	require.NoError(t, p.UpdateInventory("n", inventory("a")))
	require.NoError(t, p.Controller.Wait(t.Context()))
	assert.Empty(t, p.published())
	assert.ErrorContains(t, p.Ready(nil), "an older pod")
	assert.Contains(t, ask(p.ReadinessHandler()), "an older pod")

	writer.Release()
	assert.Equal(t, []string{"a"}, p.settled())
	assert.Empty(t, ask(p.ReadinessHandler()))
}
