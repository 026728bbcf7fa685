package claims

import (
	"maps"
	"path/filepath"
	"slices"
	"sync"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/sets"
	resourceclient "k8s.io/client-go/kubernetes/typed/resource/v1"
	draclient "k8s.io/dynamic-resource-allocation/client"

	"github.com/slicekeeper/slicekeeper/internal/node/statefile"
	"github.com/slicekeeper/slicekeeper/resourceslice"
)

// Publisher stands between a driver and its controller. It remembers the
// submissions and, once it is opened, the prepared claims.
type Publisher struct {
	controller   *resourceslice.Controller
	driver, node string
	client       resourceclient.ResourceV1Interface

	// mu orders the submissions, and guards the rest.
	mu    sync.Mutex
	pools map[string]pool
	// elsewhere has the pools that a list showed not to be this node's.
	elsewhere sets.Set[string]
	// file is nil unless claims are followed, and keep says whether their devices stay.
	file *statefile.File[ledger]
	keep bool
	// revision is that of the ledger with which all pools were last compared.
	revision uint64
}

// pool is what the driver has said about a pool, and what came of it.
type pool struct {
	given Submission
	// removed is set if the pool exists only for the sake of its kept devices.
	removed bool
	kept    []snapshot
	sent    Submission
}

// NewPublisher returns a publisher that passes submissions on unchanged.
func NewPublisher(controller *resourceslice.Controller, options resourceslice.Options) *Publisher {
	return &Publisher{
		controller: controller, driver: options.DriverName, node: options.Owner.Name, client: draclient.New(options.KubeClient),
		pools: map[string]pool{}, elsewhere: sets.New[string](),
	}
}

// Open starts following claims, beginning with those that were prepared earlier.
func (p *Publisher) Open(dir string, keep bool, report func(error)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.file, p.keep = statefile.Open[ledger](filepath.Join(dir, "claims.json"), report), keep
}

// Submit adds or replaces one pool.
func (p *Publisher) Submit(name string, given Submission) error {
	p.begin()
	defer p.end()
	return p.acceptLocked(name, given).submit(p.controller, name)
}

// SubmitAll states the whole set of pools, through one of the controller's calls for that.
func (p *Publisher) SubmitAll(given map[string]resourceslice.Pool, form func(resourceslice.Pool) Submission, submit func(resourceslice.DriverResources) error) error {
	p.begin()
	defer p.end()
	clear(p.pools)
	all := map[string]resourceslice.Pool{}
	for name, content := range given {
		all[name] = p.acceptLocked(name, form(content)).Pool
	}
	for _, name := range p.keptPoolsLocked() {
		if _, wanted := given[name]; !wanted {
			all[name] = p.vacateLocked(name, false).Pool
		}
	}
	return submit(resourceslice.DriverResources{Pools: all})
}

// Remove removes one pool, but for its devices in use.
func (p *Publisher) Remove(name string) {
	p.begin()
	defer p.end()
	if slices.Contains(p.keptPoolsLocked(), name) {
		_ = p.vacateLocked(name, true).submit(p.controller, name) // The status shows a failure.
		return
	}
	delete(p.pools, name)
	p.controller.RemovePool(name)
}

// RemoveExcept removes the other pools, but for their devices in use.
func (p *Publisher) RemoveExcept(names []string) {
	p.begin()
	defer p.end()
	maps.DeleteFunc(p.pools, func(name string, _ pool) bool { return !slices.Contains(names, name) })
	kept := p.keptPoolsLocked()
	for _, name := range kept {
		if !slices.Contains(names, name) {
			_ = p.vacateLocked(name, true).submit(p.controller, name) // The status shows a failure.
		}
	}
	p.controller.RemovePoolsExcept(slices.Concat(names, kept)...)
}

// Forget drops all submissions, so that no change of claims publishes one again.
func (p *Publisher) Forget() {
	p.mu.Lock()
	defer p.mu.Unlock()
	clear(p.pools)
}

// Sync takes in the claims that an overlapping pod has prepared or unprepared.
func (p *Publisher) Sync() {
	p.begin()
	defer p.end()
}

// Devices yields the submitted devices, and then those in use.
func (p *Publisher) Devices(yield func(pool string, device *resourceapi.Device) bool) {
	p.mu.Lock()
	pools, snapshots := maps.Clone(p.pools), p.ledgerLocked().Snapshots
	p.mu.Unlock()
	for name, pool := range pools {
		for _, device := range pool.sent.devices() {
			if !yield(name, device) {
				return
			}
		}
	}
	for name := range snapshots {
		for _, shot := range missing(pools[name].sent, snapshots[name]) {
			if !yield(name, &shot.Device) {
				return
			}
		}
	}
}

// Published returns the devices that the controller has been given for a pool.
func (p *Publisher) Published(name string) []*resourceapi.Device {
	p.mu.Lock()
	defer p.mu.Unlock()
	var devices []*resourceapi.Device
	for _, device := range p.pools[name].sent.devices() {
		devices = append(devices, device)
	}
	return devices
}

// begin locks, and reads the file: the other pod may just have prepared a claim
// whose device this one's scan already misses.
func (p *Publisher) begin() {
	p.mu.Lock()
	if p.file != nil {
		_ = p.file.Sync() // It has been reported.
		p.catchUpLocked()
	}
}

func (p *Publisher) end() {
	defer p.mu.Unlock()
	if p.file != nil {
		p.catchUpLocked()
	}
}

// catchUpLocked brings snapshots and pools into line with the claims, and saves.
func (p *Publisher) catchUpLocked() {
	if _, revision := p.file.Get(); revision == p.revision {
		return
	}
	for name, pool := range p.pools {
		p.file.Apply(func(l ledger) (ledger, bool) { return l.complete(name, pool.given) })
		p.reviseLocked(name, pool)
	}
	_, p.revision = p.file.Get()
	_ = p.file.Sync() // It has been reported.
}

func (p *Publisher) reviseLocked(name string, old pool) {
	next := p.mergeLocked(name, pool{given: old.given, removed: old.removed})
	switch {
	case equality.Semantic.DeepEqual(next.kept, old.kept):
	case next.removed && len(next.kept) == 0:
		delete(p.pools, name)
		p.controller.RemovePool(name)
	default:
		_ = next.sent.submit(p.controller, name) // The driver has had this error for its submission.
	}
}

func (p *Publisher) acceptLocked(name string, given Submission) Submission {
	next := p.mergeLocked(name, pool{given: given})
	if p.file != nil {
		p.file.Apply(func(l ledger) (ledger, bool) { return l.record(name, next.sent, next.keeps) })
	}
	return next.sent
}

// vacateLocked returns a pool of nothing but its devices in use.
func (p *Publisher) vacateLocked(name string, mayBeInventory bool) Submission {
	frame := missing(Submission{}, p.ledgerLocked().Snapshots[name])[0].Frame
	if frame.Inventory == nil || !mayBeInventory {
		frame.Inventory, frame.Pool.Slices = nil, nil
	}
	return p.mergeLocked(name, pool{given: frame, removed: true}).sent
}

func (p *Publisher) mergeLocked(name string, next pool) pool {
	if p.keep {
		next.kept = missing(next.given, p.ledgerLocked().Snapshots[name])
	}
	next.sent = restore(next.given, p.driver, next.kept)
	p.pools[name] = next
	return next
}

func (p *Publisher) keptPoolsLocked() []string {
	var names []string
	for name, snapshots := range p.ledgerLocked().Snapshots {
		if p.keep && len(snapshots) > 0 {
			names = append(names, name)
		}
	}
	return names
}

func (p *Publisher) ledgerLocked() (l ledger) {
	if p.file != nil {
		l, _ = p.file.Get()
	}
	return l
}

func (p pool) keeps(device string) bool {
	return slices.ContainsFunc(p.kept, func(shot snapshot) bool { return shot.Device.Name == device })
}
