// Package node puts the parts of a kubelet plugin around one controller. The parts
// watch the node and report facts: registration and election a role, health its
// taints, and claims the devices to keep.
//
// Sockets and files are behind interfaces, so a node also runs on a virtual clock.
package node

import (
	"context"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/client-go/kubernetes"
	draclient "k8s.io/dynamic-resource-allocation/client"
	"k8s.io/dynamic-resource-allocation/kubeletplugin"

	"github.com/slicekeeper/slicekeeper/internal/async/chore"
	"github.com/slicekeeper/slicekeeper/internal/controller"
	"github.com/slicekeeper/slicekeeper/internal/node/claims"
	"github.com/slicekeeper/slicekeeper/internal/node/disk"
	"github.com/slicekeeper/slicekeeper/internal/node/election"
	"github.com/slicekeeper/slicekeeper/internal/node/health"
	"github.com/slicekeeper/slicekeeper/internal/node/registration"
	"github.com/slicekeeper/slicekeeper/internal/pool/input"
)

// These bound the waits for a disk that may hang.
const (
	startPatience = time.Second
	stopPatience  = 2 * time.Second
	// submitPatience is spent at most once for as long as the disk hangs.
	submitPatience = 250 * time.Millisecond
)

// Config is nodeplugin.Config, which explains the features, and what the plugin runs on.
type Config struct {
	DriverName, NodeName string
	Client               kubernetes.Interface
	BootID               string

	DeviceHealth, KeepPreparedDevices, SingleWriter bool
	HealthSources                                   health.Sources
	RegistrationTimeout                             time.Duration
}

// Place is where a plugin has made its sockets. All but Registrar is unset if the
// driver listens at the DRA socket itself, and Registrar is nil if it does there.
type Place struct {
	Registrar, Service registration.Socket
	Pods               registration.Pods
	// Pod names the pod among its siblings. Overlaps is set if it can have any.
	Pod      string
	Overlaps bool
	Dir      disk.Dir
}

// Node is safe for concurrent use once Start has returned.
type Node struct {
	config Config
	core   *controller.Controller
	// Health is nil without Config.DeviceHealth, and claims if no feature needs them.
	Health *health.Tracker
	claims *claims.Tracker
	// Calls has to be told of each Prepare and Unprepare.
	Calls Calls

	// These are set by Start.
	Registration *registration.Monitor
	overlaps     bool
	cancel       context.CancelFunc
	// These run register, elect and tidy.
	registering, electing, tidying *chore.Chore
	running                        sync.WaitGroup
	// submitting is set from the first submission on.
	submitting atomic.Bool

	mu sync.Mutex
	standing
	// submitted is what the kubelet's health stream has been told of.
	submitted map[string]*input.Input
}

// New puts a controller that has yet to be started under the node's supervision.
func New(core *controller.Controller, config Config) *Node {
	n := &Node{config: config, core: core, registering: chore.New(), electing: chore.New(), tidying: chore.New(), cancel: func() {}}
	// Health needs the claims too: a pod's device may be one that a scan misses.
	if config.KeepPreparedDevices || config.DeviceHealth {
		n.claims = claims.NewTracker(claims.Config{
			Driver: config.DriverName, Controller: core, Client: draclient.New(config.Client), Keep: config.KeepPreparedDevices,
		})
	}
	if config.DeviceHealth {
		n.Health = health.NewTracker(health.Config{
			Driver: config.DriverName, Sources: config.HealthSources, BootID: config.BootID, Taint: core.SetHealthTaints, Report: core.Report,
			Known: func() health.Known { return health.Known{Submitted: core.Submitted(), Claimed: core.Kept()} },
		})
	}
	core.SetUnregistered(registration.ErrNotRegistered)
	core.Supervise(n.beforeSubmission, n.changed)
	return n
}

// Follow returns the driver as the kubelet is to call it.
func (n *Node) Follow(driver kubeletplugin.DRAPlugin) kubeletplugin.DRAPlugin {
	if n.claims == nil {
		return driver
	}
	return n.claims.Follow(driver)
}

// Start reads the saved state and gives the controller its first role. The parts
// run until ctx ends or Stop is called. Nothing may be submitted before it returns.
func (n *Node) Start(ctx context.Context, place Place) {
	ctx, n.cancel = context.WithCancel(ctx)
	n.overlaps = place.Overlaps
	n.Registration = registration.New(time.Now(), registration.Config{
		Registrar: place.Registrar, Service: place.Service, Pods: place.Pods, Timeout: n.config.RegistrationTimeout,
		Kubelet: registration.KubeletOf(n.config.Client.CoreV1().Nodes(), n.config.NodeName), Report: n.core.Report,
	})
	n.standing = standing{verdict: n.Registration.Verdict(time.Now()), elected: time.Now(), elects: n.config.SingleWriter}
	n.verdict.Covered = true // Until it has looked for siblings.

	if n.claims != nil {
		n.running.Go(func() { n.claims.File.Run(ctx, place.Dir) })
		_ = n.claims.File.Sync(startPatience) // It has been reported.
		n.running.Go(func() { n.claims.Audit(ctx) })
	}
	if n.Health != nil {
		n.Health.Declare(place.Pod)
		n.running.Go(func() { n.Health.File.Run(ctx, place.Dir) })
		_ = n.Health.File.Sync(startPatience)
	}
	if n.config.SingleWriter {
		n.turn = election.Unable
		n.running.Go(func() { n.elect(ctx, place) })
		n.electing.Await(startPatience)
	}
	if len(n.config.HealthSources) > 0 {
		n.running.Go(func() { n.tidy(ctx, place.Pods) })
		n.tidying.Await(startPatience)
	}
	n.running.Go(func() { n.register(ctx) })
	n.running.Go(func() { n.keepNote(ctx) })
	n.registering.Await(startPatience)
}

// Stop stops the controller and then the parts, and waits for their last saves.
func (n *Node) Stop() {
	n.core.Stop()
	n.changed()
	n.cancel()
	ended := make(chan struct{})
	go func() {
		n.running.Wait()
		close(ended)
	}()
	select {
	case <-ended:
	case <-time.After(stopPatience):
	}
}

// beforeSubmission catches up with an overlapping pod: it may just have prepared a
// claim whose device this one's scan already misses.
func (n *Node) beforeSubmission() {
	if n.overlaps && n.config.KeepPreparedDevices {
		_ = n.claims.File.Sync(submitPatience) // It has been reported.
	}
	// This settles who writes, before there is anything to disagree about.
	if !n.submitting.Swap(true) && n.overlaps && n.config.SingleWriter {
		n.electing.Await(submitPatience)
	}
}

// changed follows each pass of the controller.
func (n *Node) changed() {
	if n.claims != nil {
		n.claims.Record()
	}
	if n.Health == nil {
		return
	}
	submitted := n.core.Submitted()
	n.mu.Lock()
	same := maps.Equal(submitted, n.submitted)
	n.submitted = submitted
	n.mu.Unlock()
	if !same {
		n.Health.DevicesChanged()
	}
}
