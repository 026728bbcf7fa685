// Package fault says why a pool is not stored as it was submitted. Package
// resourceslice turns each fault into one of its exported errors, where the
// fields are explained.
package fault

import (
	resourceapi "k8s.io/api/resource/v1"

	"github.com/slicekeeper/slicekeeper/internal/pool/validate"
	"github.com/slicekeeper/slicekeeper/owner"
)

// Fault is one of the types in this package.
type Fault interface{ fault() }

type (
	// Invalid is input that failed the local checks.
	Invalid struct{ Problems []validate.Problem }

	// Refused is a write that the server will not take.
	Refused struct {
		Slice   int
		Devices []string
		Err     error
	}

	// Failed is a request that may pass next time.
	Failed struct{ Err error }

	// Imposed is a reason that holds for all pools, and is reported once for all.
	Imposed struct{ Err error }

	// Conflict is a slice of another owner in a wanted pool.
	Conflict struct {
		SliceName string
		Owner     owner.Owner
	}

	// Move is devices that have yet to leave another pool.
	Move struct {
		From    string
		Devices []string
	}

	// StillOffered is devices whose bad news is not stored.
	StillOffered struct{ Devices []string }
	// Rival is another writer that keeps undoing repairs.
	Rival struct{ Manager string }

	// FeatureGate is a gate that is off, and the devices that are withheld for it.
	FeatureGate struct {
		Gate     string
		Withheld []string
	}

	// Dropped is a slice that the server does not store whole.
	Dropped struct {
		Slice           int
		Desired, Actual *resourceapi.ResourceSlice
	}

	// Filter is rules that failed on some devices.
	Filter struct {
		Withheld []string
		Err      error
	}
)

func (Invalid) fault()      {}
func (Refused) fault()      {}
func (Failed) fault()       {}
func (Imposed) fault()      {}
func (Conflict) fault()     {}
func (Move) fault()         {}
func (Rival) fault()        {}
func (FeatureGate) fault()  {}
func (Dropped) fault()      {}
func (Filter) fault()       {}
func (StillOffered) fault() {}
