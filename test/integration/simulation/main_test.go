package simulation

import (
	"flag"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-logr/logr"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/klog/v2"

	"github.com/slicekeeper/slicekeeper/internal/async/chore"
	"github.com/slicekeeper/slicekeeper/internal/async/workqueue"
)

var (
	firstSeed  = flag.Uint64("seed", 1, "the seed of the first story; each further one takes the next")
	verbosity  = flag.Int("log", -1, "the verbosity of the publisher's log in the trace")
	traceLines = flag.Int("lines", 120, "how many lines of the trace a failure prints")
	maxFailed  = flag.Int64("failures", 3, "after how many failed stories a test gives up")
)

func TestMain(m *testing.M) {
	workqueue.Stagger, chore.Stagger = time.Nanosecond, 1009*time.Nanosecond
	klog.SetLogger(logr.Discard())
	// These pause by a time that they keep across stories, each of which has its own clock.
	utilruntime.ErrorHandlers = nil
	os.Exit(m.Run())
}

// forEachSeed plays one seed after another on every core, for as long as more are
// wanted. It returns how many it has played.
func forEachSeed(wanted func(played int64) bool, play func(seed uint64) (passed bool)) int64 {
	var next, played, failed atomic.Int64
	var wg sync.WaitGroup
	for range runtime.GOMAXPROCS(0) {
		wg.Go(func() {
			for n := next.Add(1) - 1; (n == 0 || wanted(n)) && failed.Load() < *maxFailed; n = next.Add(1) - 1 {
				played.Add(1)
				if !play(*firstSeed + uint64(n)) {
					failed.Add(1)
				}
			}
		})
	}
	wg.Wait()
	return played.Load()
}
