package simulation

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/slicekeeper/slicekeeper/internal/memserver"
)

// cluster is what stays the same during one run.
type cluster struct {
	// inline is the layout of Kubernetes 1.34: counter sets beside their devices.
	inline bool
	// These are the feature gates that are on.
	taints, counters, groups, lists bool

	rateLimited, sharded bool
}

func newCluster(r *rand.Rand) cluster {
	return cluster{
		inline: r.IntN(3) == 0, taints: r.IntN(3) > 0, counters: r.IntN(8) > 0, groups: r.IntN(2) == 0, lists: r.IntN(2) == 0,
		rateLimited: r.IntN(2) == 0, sharded: r.IntN(4) == 0,
	}
}

// admit drops fields and refuses slices as this cluster's server does.
func (c cluster) admit(r memserver.Request) error {
	spec := &r.Slice.Spec
	if !c.counters {
		spec.SharedCounters = nil
	}
	var errs field.ErrorList
	if !c.inline && len(spec.Devices) > 0 && len(spec.SharedCounters) > 0 {
		errs = append(errs, field.Invalid(field.NewPath("spec"), "", "devices and counter sets exclude each other"))
	}
	poisoned := false
	for i := range spec.Devices {
		device := &spec.Devices[i]
		c.drop(device)
		path := field.NewPath("spec", "devices").Index(i)
		if c.inline && len(device.ConsumesCounters) > 0 && len(spec.SharedCounters) == 0 {
			errs = append(errs, field.Invalid(path.Child("consumesCounters"), "", "the counter set is not in this slice"))
		}
		for name := range device.Attributes {
			switch at := path.Child("attributes").Key(string(name)); {
			case name == "peers" && !c.lists:
				errs = append(errs, field.Required(at, "exactly one value must be specified"))
			case name == "refused":
				errs = append(errs, field.Invalid(at.Child("bool"), true, "not here"))
			case name == "poison":
				poisoned = true
			}
		}
	}
	switch {
	case len(errs) > 0:
		return apierrors.NewInvalid(schema.GroupKind{}, r.Name, errs)
	case poisoned && !r.DryRun:
		return apierrors.NewInternalError(errors.New("the storage chokes on this slice"))
	}
	return nil
}

func (c cluster) drop(device *resourceapi.Device) {
	if !c.taints {
		device.Taints = nil
	}
	if !c.counters {
		device.ConsumesCounters = nil
	}
	for i := range device.ConsumesCounters {
		if !c.groups {
			device.ConsumesCounters[i].CompatibilityGroups = nil
		}
	}
}

// longestWatchPause is how long after an outage the library may still be unable
// to see what a crashed instance has written.
const longestWatchPause = 30 * time.Second

var errLost = errors.New("connection reset")

// network stands between the library and the server, and fails requests.
type network struct {
	cluster cluster
	server  *memserver.Server
	judge   *judge
	// late counts the writes that are still on their way.
	late sync.WaitGroup

	mu   sync.Mutex
	rand *rand.Rand
	// lossRate is the share of requests that meet a fault of their own.
	lossRate float64
	// outage fails all requests until outageEnd.
	outage    error
	outageEnd time.Time
	// banned names a device whose slices a policy refuses, stored or not.
	banned string
	// instance counts the driver's restarts.
	instance int
}

func (n *network) set(change func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	change()
}

func (n *network) admit(r memserver.Request) error {
	var outage error
	var banned string
	var fault, instance int
	var latency, lateness time.Duration
	n.set(func() {
		if time.Now().Before(n.outageEnd) {
			outage = n.outage
		}
		if n.rand.Float64() < n.lossRate {
			fault = 1 + n.rand.IntN(6)
		}
		latency, lateness = time.Duration(n.rand.IntN(50))*time.Millisecond, time.Duration(n.rand.IntN(10_000))*time.Millisecond
		instance, banned = n.instance, n.banned
	})
	if outage != nil {
		n.judge.hindered()
		return outage
	}
	if r.Slice != nil {
		if err := n.cluster.admit(r); err != nil {
			return err
		}
		if slices.ContainsFunc(r.Slice.Spec.Devices, func(d resourceapi.Device) bool { return d.Name == banned }) {
			return apierrors.NewInvalid(schema.GroupKind{}, r.Name, nil)
		}
	} else if r.Verb != "delete" {
		return nil
	}

	select {
	case <-time.After(latency):
	case <-r.Cancelled():
		n.deliverLate(r, lateness, instance)
		return context.Canceled
	}
	if fault == 0 {
		return nil
	}
	if r.IsWrite() { // A failed dry run does not keep a write from being possible.
		defer n.judge.hinder()()
	}
	switch fault {
	case 1:
		n.judge.logf("  the reply to %s is lost", describe(r))
		_, _ = n.server.Apply(r) // The client never learns how it went.
	case 2, 3:
		n.deliverLate(r, lateness, instance)
	case 4:
		n.judge.logf("  %s hangs", describe(r))
		<-r.Cancelled()
	case 5:
		return apierrors.NewInternalError(errLost)
	}
	return errLost
}

func (n *network) deliverLate(r memserver.Request, lateness time.Duration, sender int) {
	if !r.IsWrite() {
		return
	}
	n.judge.logf("  %s is delayed by %s", describe(r), lateness)
	n.late.Go(func() {
		time.Sleep(lateness)
		var orphan bool
		var seenBy time.Time
		n.set(func() { orphan, seenBy = sender != n.instance, n.outageEnd.Add(longestWatchPause) })
		if orphan && time.Now().Before(seenBy) {
			n.judge.locked(func() { n.judge.excuse(seenBy.Add(deadline)) })
		}
		n.judge.logf("  %s arrives late", describe(r))
		n.judge.lateWrite(r.Name, r.Verb == "create", orphan, func() { _, _ = n.server.Apply(r) })
	})
}

func describe(r memserver.Request) string {
	if r.DryRun {
		return "a dry run"
	}
	return fmt.Sprintf("the %s of %s", r.Verb, shortName(r.Name))
}
