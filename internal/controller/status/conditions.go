package status

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/slicekeeper/slicekeeper/internal/pool/fault"
)

var errNotSubmitted = errors.New("the driver has not submitted anything yet")

// Conditions is what holds for all pools.
type Conditions struct {
	// Starting says why the existing slices are not known yet, and Stopped why
	// the controller no longer runs.
	Starting, Stopped error
	// Watch is why the view may be out of date.
	Watch error
	// Set is what was wrong with the last whole set, apart from its pools.
	Set       error
	Submitted bool
	// Filter is why the newest rules may not be in force, and NoRules why none are.
	Filter, NoRules error
	// Withdrawn is why no device may be on offer.
	Withdrawn error
	// Scan is why the driver cannot look for its devices.
	Scan error
	// Unregistered is why the kubelet does not have the plugin, if this is one.
	Unregistered error
}

// Health returns why the controller does not see the slices, or nil.
func (c Conditions) Health() error { return cmp.Or(c.Stopped, c.Watch, c.Starting) }

// Err returns what is wrong beyond single pools and the filter.
func (c Conditions) Err() error { return errors.Join(c.Health(), c.Set, c.Withdrawn) }

// Conditions returns the current ones.
func (b *Board) Conditions() Conditions {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.conditions
}

// Update changes the conditions. The function must do nothing else.
func (b *Board) Update(change func(*Conditions)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	change(&b.conditions)
	for w := range b.waiters {
		w.wake()
	}
}

// describe says what is wrong with each of some pools.
func (b *Board) describe(names []string) (errs []error) {
	for i, name := range names {
		switch p := b.pools[name]; {
		case len(errs) == fault.MaxListed:
			return append(errs, fmt.Errorf("and up to %d more pools", len(names)-i))
		case p == nil || p.state == Published:
		case p.state != Pending:
			errs = append(errs, p.err)
		case p.err != nil:
			errs = append(errs, fmt.Errorf("pool %q is pending; its last error was: %w", name, p.err))
		default:
			errs = append(errs, fmt.Errorf("pool %q is pending", name))
		}
	}
	return errs
}
