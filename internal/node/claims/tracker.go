// Package claims follows the claims that the kubelet prepares, and tells the
// controller which devices they have. A device is kept while its claim may use
// it. It is tainted meanwhile, so keeping it a little too long does no harm.
package claims

import (
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	resourceclient "k8s.io/client-go/kubernetes/typed/resource/v1"

	"github.com/slicekeeper/slicekeeper/internal/controller"
	"github.com/slicekeeper/slicekeeper/internal/node/statefile"
	"github.com/slicekeeper/slicekeeper/internal/pool/kept"
)

// Config is what a tracker works with.
type Config struct {
	Driver     string
	Controller *controller.Controller
	Client     resourceclient.ResourceClaimsGetter
	// Keep says whether claimed devices stay published. Otherwise they are known only for their health.
	Keep bool
}

// Tracker is safe for concurrent use.
type Tracker struct {
	config  Config
	started time.Time
	// File has to be run.
	File *statefile.File[ledger]

	// mu puts the reports to the controller into one order, and guards recorded.
	mu sync.Mutex
	// recorded has the controller's copies as they were last saved.
	recorded map[string]kept.Copies
}

// NewTracker returns a tracker that takes over the claims which were prepared earlier.
func NewTracker(config Config) *Tracker {
	t := &Tracker{config: config, started: time.Now()}
	t.File = statefile.New[ledger](statefile.Options{Name: "claims.json", Report: config.Controller.Report, Loaded: t.report})
	return t
}

// report tells the controller which devices are claimed.
func (t *Tracker) report() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.config.Controller.SetKept(t.File.Get().copies(), t.config.Keep)
	t.recordLocked()
}

// Record saves the controller's copies of the claimed devices, for a later instance.
func (t *Tracker) Record() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.recordLocked()
}

// recordLocked replaces a snapshot only when its own copy changes. Two pods that
// disagree about a device would otherwise answer each other's writes for ever.
func (t *Tracker) recordLocked() {
	saved, current := t.File.Get().Snapshots, t.config.Controller.Kept()
	news := map[deviceID]snapshot{}
	for pool, copies := range current {
		for name, c := range copies {
			_, isSaved := saved[pool][name]
			// An earlier release refuses a whole file over one device without its counter sets.
			whole := c != nil && len(c.Header.SharedCounters) == len(c.Device.CounterSets())
			if whole && (!isSaved || !c.Equal(t.recorded[pool][name])) {
				news[deviceID{pool, name}] = snapshotOf(c)
			}
		}
	}
	t.recorded = current
	if len(news) > 0 {
		t.File.Apply(func(l ledger) (ledger, bool) { return l.record(news) })
	}
}

func (t *Tracker) release(uid types.UID, c claim) {
	if t.File.Apply(func(l ledger) (ledger, bool) { return l.release(uid, c.Asked) }) {
		t.report()
	}
}

// missing returns a function that tells whether a claim has a device which only it keeps known.
func (t *Tracker) missing() func(claim) bool {
	submitted, claimed := t.config.Controller.Submitted(), t.config.Controller.Kept()
	return func(c claim) bool {
		return slices.ContainsFunc(c.Devices, func(id deviceID) bool {
			return claimed[id.Pool][id.Device] != nil && submitted[id.Pool].Device(id.Device) == nil
		})
	}
}
