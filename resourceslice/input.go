package resourceslice

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/slicekeeper/slicekeeper/internal/body"
	"github.com/slicekeeper/slicekeeper/internal/ownership"
	"github.com/slicekeeper/slicekeeper/internal/validate"
)

// These limits are far above real use, and stop a runaway loop in a driver
// from reaching the API server.
const (
	maxPools          = 100_000
	maxSlicesPerPool  = 4096
	maxDevicesPerPool = 100_000
)

// Validate runs the checks that [Controller.PublishResources] would run in a
// controller with these options, and returns an [InvalidError] for each bad
// pool, joined. It needs no KubeClient. A server may still refuse what passes.
func Validate(options Options, resources DriverResources) error {
	if err := options.validate(false); err != nil {
		return err
	}
	scope, rules := options.scope(), options.rules()
	errs := []error{checkPoolCount(len(resources.Pools))}
	for _, name := range slices.Sorted(maps.Keys(resources.Pools)) {
		errs = append(errs, checkScope(scope, name), draftPool(name, resources.Pools[name]).seal(rules, nil).refusal())
	}
	return errors.Join(errs...)
}

func checkScope(scope ownership.Scope, pool string) error {
	if scope.HasPool(pool) {
		return nil
	}
	return invalidPool(pool, field.Invalid(field.NewPath("name"), pool, "is not among this controller's pools: "+list(scope.Pools(), ", ")))
}

func checkPoolCount(count int) error {
	if count > maxPools {
		return fmt.Errorf("%d pools are too many: the limit is %d", count, maxPools)
	}
	return nil
}

// settings is the part of a submission that is not slice content.
type settings struct {
	generation                        int64
	inventory, unordered, skipInvalid bool
}

// draft is a submitted pool that still shares memory with the driver.
type draft struct {
	name string
	// specs has one entry for each slice, or a single one for an inventory.
	specs []body.Spec
	settings
	// malformed is a fault that the specs do not show.
	malformed *field.Error
}

func draftPool(name string, pool Pool) draft {
	specs, lost := body.FromPool(pool)
	d := draft{name: name, specs: specs, settings: settings{generation: pool.Generation}}
	if len(lost) > 0 {
		d.malformed = field.Forbidden(field.NewPath(lost[0]), "this release of slicekeeper cannot publish the field")
	}
	return d
}

// input is a submitted pool, encoded, checked and immutable.
type input struct {
	bodies []body.Body
	settings
	// invalid is why the pool cannot be published.
	invalid *InvalidError
	// unread is set if the pool was refused without a look at its devices.
	unread bool
	// skipped is why some devices of an inventory are left out.
	skipped *InvalidError
	// health sums up the taints, to tell when a change is urgent.
	health string
}

// seal encodes and checks a draft. If it equals the previous input, that is
// returned, so an unchanged pool costs one encoding and nothing else.
func (d draft) seal(rules validate.Rules, previous *input) *input {
	if err := d.unreadable(); err != nil {
		in := &input{invalid: invalidPool(d.name, err), unread: true}
		if previous != nil && previous.unread && previous.invalid.Error() == in.invalid.Error() {
			return previous
		}
		return in
	}
	specs := d.specs // The checks get the original, so that errors have the driver's positions.
	if d.unordered {
		specs = []body.Spec{sortedByName(specs[0])}
	}
	in := &input{bodies: body.EncodeAll(specs), settings: d.settings}
	// A shuffle moves the faults of an unordered inventory.
	reusable := previous != nil && !previous.unread && (!d.unordered || previous.invalid == nil)
	if reusable && previous.settings == in.settings && slices.EqualFunc(previous.bodies, in.bodies, body.Body.Identical) {
		return previous
	}
	in.health = healthOf(specs)

	var problems []validate.Problem
	if d.inventory {
		problems = rules.Inventory(d.name, d.specs[0])
	} else {
		problems = rules.Pool(d.name, d.specs)
	}
	if len(problems) == 0 {
		return in
	}
	err := &InvalidError{Pool: d.name}
	for _, p := range problems {
		err.Problems = append(err.Problems, Problem{Slice: p.Slice, Device: ptr.Deref(p.Device, ""), Err: p.Err})
	}
	if d.skipInvalid && !slices.ContainsFunc(problems, func(p validate.Problem) bool { return p.Device == nil }) {
		in.skipped = err
	} else {
		in.invalid = err
	}
	return in
}

func (d draft) unreadable() *field.Error {
	if len(d.specs) > maxSlicesPerPool {
		return field.TooMany(field.NewPath("slices"), len(d.specs), maxSlicesPerPool)
	}
	devices, counterSets := 0, 0
	for i := range d.specs {
		devices += len(d.specs[i].Devices)
		counterSets += len(d.specs[i].SharedCounters)
	}
	if devices > maxDevicesPerPool {
		return field.TooMany(field.NewPath("devices"), devices, maxDevicesPerPool)
	}
	if counterSets > maxDevicesPerPool {
		return field.TooMany(field.NewPath("sharedCounters"), counterSets, maxDevicesPerPool)
	}
	return d.malformed
}

func healthOf(specs []body.Spec) string {
	var health strings.Builder
	for i := range specs {
		for _, device := range specs[i].Devices {
			for _, taint := range device.Taints {
				fmt.Fprintln(&health, device.Name, taint.Key, taint.Effect)
			}
		}
	}
	return health.String()
}

// The following methods treat a nil input as a pool without devices.

func (in *input) refusal() error {
	if in == nil || in.invalid == nil {
		return nil
	}
	return in.invalid
}

func (in *input) content() []body.Body {
	if in == nil {
		return nil
	}
	return in.bodies
}

func (in *input) wantsNoSlice() bool { return in == nil || !in.unread && len(in.bodies) == 0 }

func (in *input) tainted() bool { return in != nil && in.health != "" }

func deviceNames(bodies []body.Body) sets.Set[string] {
	names := make(sets.Set[string], body.CountDevices(bodies))
	for _, b := range bodies {
		names.Insert(b.Devices()...)
	}
	return names
}
