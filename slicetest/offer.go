package slicetest

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/slicekeeper/slicekeeper/internal/testcluster/scheduler"
)

const (
	// patience outlasts the 30 seconds for which upstream's controller puts off a
	// repair, and ends before that needs [UpstreamQueue].
	patience = 50 * time.Second
	// maxQuoted bounds a list of names in a message.
	maxQuoted = 10
)

// Offered returns, as "pool/device" and sorted, each device that a claim for just
// that one would get now. Such a claim tolerates no taint and asks for no capacity.
func (n *Node) Offered() []string {
	n.cluster.t.Helper()
	return sortedNames(n.offered(n.snapshot()), shortName)
}

// WaitForOffer waits until exactly these devices are [Node.Offered].
//
// After 50 seconds, which take no time under testing/synctest, it fails the test
// with the difference, its likely causes, the errors of this library's controllers,
// and what the server has refused or dropped.
func (n *Node) WaitForOffer(devices ...string) {
	n.cluster.t.Helper()
	var s scheduler.Scheduler
	var missing, surplus []string
	err := n.cluster.poll(func() bool {
		last := s
		if s = n.snapshot(); sameState(last, s) {
			return false // Asking about each device again would take the most time.
		}
		offered := n.offered(s)
		wanted, unknown, err := resolve(devices, offered)
		n.cluster.must(err)
		missing, surplus = unknown, sortedNames(slices.DeleteFunc(offered, func(d scheduler.Device) bool { return slices.Contains(wanted, d) }), shortName)
		return len(missing)+len(surplus) == 0
	})
	if err != nil {
		published, _, _ := resolve(missing, s.Devices()) // An ambiguous name only costs the explanation.
		n.cluster.must(fmt.Errorf("node %q of %s does not offer what it should\n  missing: %s\n  unexpected: %s%s",
			n.name, s.Release, quoted(missing), quoted(surplus), n.explain(s, published)))
	}
}

func sameState(a, b scheduler.Scheduler) bool {
	return equality.Semantic.DeepEqual(a.Node, b.Node) && equality.Semantic.DeepEqual(a.InUse, b.InUse) &&
		equality.Semantic.DeepEqual(a.Slices, b.Slices)
}

func (n *Node) offered(s scheduler.Scheduler) []scheduler.Device {
	n.cluster.t.Helper()
	devices, err := s.Offered(n.cluster.context())
	if err != nil {
		n.cluster.must(n.verdict(s, nil, err))
	}
	return devices
}

// explain lists what may keep devices off offer, each on a line of its own.
func (n *Node) explain(s scheduler.Scheduler, wanted []scheduler.Device) string {
	var text strings.Builder
	listed := 0
	for _, pool := range s.Pools() {
		spec := pool.Slices[0].Spec
		if err := pool.Usable(n.cluster.context()); err != nil {
			fmt.Fprintf(&text, "\n  pool %q %s", spec.Pool.Name, cmp.Or(fault(pool.Slices), "cannot be used: "+err.Error()))
			continue
		}
		for _, device := range wanted {
			if listed == maxQuoted || device.Driver != spec.Driver || device.Pool != spec.Pool.Name {
				continue
			}
			if why := hindrance(n.cluster.context(), pool, device); why != "" {
				fmt.Fprintf(&text, "\n  device %q of pool %q %s", device.Name, device.Pool, why)
				listed++
			}
		}
	}
	return text.String() + n.cluster.objections()
}

// resolve finds the devices that names stand for, and returns the names that fit none.
func resolve(names []string, among []scheduler.Device) (found []scheduler.Device, unknown []string, err error) {
	byName := map[string][]scheduler.Device{}
	for _, d := range among {
		for _, name := range []string{d.Name, shortName(d), fullName(d)} {
			byName[name] = append(byName[name], d)
		}
	}
	for _, name := range names {
		switch fits := byName[name]; len(fits) {
		case 0:
			unknown = append(unknown, name)
		case 1:
			found = append(found, fits[0])
		default:
			return nil, nil, fmt.Errorf("%q fits several devices, so add the pool or the driver: %s", name, quoted(sortedNames(fits, fullName)))
		}
	}
	return found, unknown, nil
}

func shortName(d scheduler.Device) string { return d.Pool + "/" + d.Name }

func fullName(d scheduler.Device) string { return d.Driver + "/" + shortName(d) }

func sortedNames(devices []scheduler.Device, name func(scheduler.Device) string) []string {
	var names []string
	for _, device := range devices {
		names = append(names, name(device))
	}
	slices.Sort(names)
	return names
}

func quoted(names []string) string {
	if len(names) > maxQuoted {
		return fmt.Sprintf("%q and %d more", names[:maxQuoted], len(names)-maxQuoted)
	}
	return fmt.Sprintf("%q", names)
}

// poll tries often at first, for a test on the real clock, and then seldom, for one on a fake clock.
func (c *Cluster) poll(done func() bool) error {
	ctx, cancel := context.WithTimeout(c.context(), c.timeout)
	defer cancel()
	delay := wait.Backoff{Duration: time.Millisecond, Factor: 1.5, Cap: time.Second, Steps: math.MaxInt}.DelayFunc()
	return delay.Until(ctx, true, true, func(context.Context) (bool, error) { return done(), nil })
}
