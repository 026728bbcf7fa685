package election

import (
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slicekeeper/slicekeeper/internal/node/disk"
)

type node struct {
	t   *testing.T
	dir string
	now time.Time
}

func newNode(t *testing.T) *node {
	return &node{t: t, dir: filepath.Join(t.TempDir(), "state"), now: time.Now()}
}

func (n *node) join(pod string) *Member {
	return n.run(Join(disk.Folder(n.dir), pod, func(err error) { n.t.Log(err) }))
}

func (n *node) run(m *Member) *Member {
	var running sync.WaitGroup
	running.Go(func() { m.Roster.Run(n.t.Context(), m.dir) })
	n.t.Cleanup(running.Wait)
	n.t.Cleanup(m.Leave)
	return m
}

func (n *node) role(m *Member, able bool) Role {
	return n.roleWith(m, map[bool]Ability{true: All}[able])
}

func (n *node) roleWith(m *Member, ability Ability) (role Role) {
	require.NoError(n.t, m.Check(n.now, ability, func(r Role) { role = r }))
	return role
}

// overlap returns two pods after a handover.
func (n *node) overlap() (older, newer *Member) {
	older = n.join("z")
	require.Equal(n.t, Writer, n.role(older, true))
	newer = n.join("a")
	require.Equal(n.t, Unable, n.role(newer, false))
	require.Equal(n.t, Writer, n.role(older, true))
	require.Equal(n.t, Next, n.role(newer, true))
	require.NoError(n.t, older.Check(n.now, All, func(role Role) {
		require.Equal(n.t, Superseded, role)
		require.Equal(n.t, Next, n.role(newer, true), "the older pod has yet to stop writing")
	}))
	require.Equal(n.t, Writer, n.role(newer, true))
	return older, newer
}

func TestTheOlderPodTakesOverWhenTheNewerDies(t *testing.T) {
	n := newNode(t)
	older, newer := n.overlap()
	newer.Leave()
	assert.Equal(t, Writer, n.role(older, true))
}

func TestTheOlderPodTakesOverWhenTheNewerCannotPublish(t *testing.T) {
	n := newNode(t)
	older, newer := n.overlap()
	assert.Equal(t, Unable, n.role(newer, false))
	assert.Equal(t, Writer, n.role(older, true))
}

func TestPodsThatCannotPublishMayAllWithdraw(t *testing.T) {
	n := newNode(t)
	older, newer := n.join("z"), n.join("a")
	assert.Equal(t, Writer, n.role(older, false))
	assert.Equal(t, Writer, n.role(newer, false))
}

func TestARestartDoesNotMakeAPodNewer(t *testing.T) {
	n := newNode(t)
	older, newer := n.overlap()
	older.Leave()
	assert.Equal(t, Superseded, n.role(n.join("z"), true))
	assert.Equal(t, Writer, n.role(newer, true))
}

func TestAFrozenPredecessorIsNotWaitedForLong(t *testing.T) {
	n := newNode(t)
	n.role(n.join("z"), true)
	newer := n.join("a")
	assert.Equal(t, Next, n.role(newer, true))
	n.now = n.now.Add(Patience)
	assert.Equal(t, Writer, n.role(newer, true))
	assert.Equal(t, Writer, n.role(newer, true))
}

func TestTheOrderOutlastsTheDirectory(t *testing.T) {
	n := newNode(t)
	older, newer := n.overlap()
	require.NoError(t, os.RemoveAll(n.dir))
	assert.Equal(t, Writer, n.role(newer, true))
	assert.Equal(t, Superseded, n.role(older, true))
}

func TestWithoutLocksAPodWrites(t *testing.T) {
	m := Join(disk.Folder(filepath.Join(t.TempDir(), "no", "such")), "a", func(error) {})
	role := Next
	assert.ErrorIs(t, m.Check(time.Now(), All, func(r Role) { role = r }), os.ErrNotExist)
	assert.Equal(t, Writer, role)
}

func TestOldPodsAreForgotten(t *testing.T) {
	n := newNode(t)
	for i := range maxPods + 4 {
		m := n.join("pod-" + strconv.Itoa(i))
		assert.Equal(t, Writer, n.role(m, true))
		m.Leave()
	}
	locks, _ := filepath.Glob(filepath.Join(n.dir, "pod-*.lock"))
	assert.Len(t, locks, maxPods)
}
