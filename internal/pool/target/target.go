// Package target decides what a pool should hold: a driver's input, the rules'
// verdicts and the server's abilities go in, and slices and withheld devices come out.
// It has no client, clock or state.
//
// Every reason to withhold a device yields a [cause], and only [withhold] acts on them.
package target

import (
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/slicekeeper/slicekeeper/internal/pool/body"
	"github.com/slicekeeper/slicekeeper/internal/pool/fault"
	"github.com/slicekeeper/slicekeeper/internal/pool/feature"
	"github.com/slicekeeper/slicekeeper/internal/pool/input"
)

// Request is what is wanted of a pool.
type Request struct {
	// Input is nil if the pool is to be removed.
	Input *input.Input
	// Devices holds the devices of each of the input's bodies, after taint edits and rules.
	Devices [][]body.Device
	// Withheld lists the devices that rules withhold or have failed on.
	Withheld []Withholding
	// Dropped holds the feature gates that are off.
	Dropped feature.Set
	// Stripped is what admission takes from single devices.
	Stripped Stripped
	// Reserved is that of the pool's last target.
	Reserved sets.Set[string]
	// Lost is that of earlier targets, which may be another instance's.
	Lost sets.Set[string]
}

// Withholding is a device that is withheld.
type Withholding struct{ Device, Reason string }

// Target is what a pool should hold.
type Target struct {
	Bodies   []body.Body
	Withheld []Withholding
	// Faults says what the bodies lack for reasons that the driver or an administrator can mend.
	Faults []fault.Fault
	// Reserved holds the partitions that have a share of the hardware while the
	// server drops counters. One that is withheld may be in use, and keeps its share.
	Reserved sets.Set[string]
	// Lost holds the counter sets to name in [LostAnnotation].
	Lost sets.Set[string]
}
