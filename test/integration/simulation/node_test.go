package simulation

import (
	"flag"
	"maps"
	"slices"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
)

var (
	wantedNodes     = flag.Int64("nodes", 60, "how many stories TestNode plays")
	wantedNodeTwins = flag.Int64("node-twins", 15, "how many stories TestNodeTwin plays with both plugins")
)

// TestNode judges the kubelet plugin by both halves of the first rule. It demands every
// healthy device, which is more than upstream offers, so upstream's runs decide no verdict.
func TestNode(t *testing.T) {
	stories := forEachSeed(func(played int64) bool { return played < *wantedNodes }, func(seed uint64) bool {
		s := playNode(t, seed, startLibraryPlugin, false)
		return assert.Empty(t, s.trace.violation, "seed %d\n%s", seed, s.trace)
	})
	t.Logf("%d stories from seed %d", stories, *firstSeed)
}

// TestNodeTwin plays each story with the library and with upstream's Helper, and adds up the harms.
func TestNodeTwin(t *testing.T) {
	var mu sync.Mutex
	type sum struct{ ours, theirs float64 }
	sums := map[string]sum{}
	stories := forEachSeed(func(played int64) bool { return played < *wantedNodeTwins }, func(seed uint64) bool {
		s, twin := playNode(t, seed, startLibraryPlugin, false), playNode(t, seed, startUpstreamPlugin, true)
		mu.Lock()
		defer mu.Unlock()
		for name, seconds := range s.judge.seconds {
			sums[name] = sum{sums[name].ours + seconds, sums[name].theirs}
		}
		for name, seconds := range twin.judge.seconds {
			sums[name] = sum{sums[name].ours, sums[name].theirs + seconds}
		}
		return assert.Empty(t, s.trace.violation, "seed %d\n%s", seed, s.trace)
	})
	t.Logf("%d stories from seed %d, in device-seconds: slicekeeper, upstream", stories, *firstSeed)
	for _, name := range slices.Sorted(maps.Keys(sums)) {
		t.Logf("%8.0f %8.0f  %s", sums[name].ours, sums[name].theirs, name)
	}
}

func TestNodeReplay(t *testing.T) {
	forEachSeed(func(played int64) bool { return played < *wantedReplays }, func(seed uint64) bool {
		return assertSame(t, seed, playNode(t, seed, startLibraryPlugin, false).trace.lines, playNode(t, seed, startLibraryPlugin, false).trace.lines)
	})
}

func playNode(t *testing.T, seed uint64, startPlugin func(*nodeStory, *process) plugin, lenient bool) (s *nodeStory) {
	synctest.Test(t, func(t *testing.T) {
		s = newNodeStory(t, seed, startPlugin)
		s.judge.lenient = lenient
		s.play()
	})
	return s
}
