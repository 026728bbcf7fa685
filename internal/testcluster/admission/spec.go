package admission

import (
	"fmt"
	"slices"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/slicekeeper/slicekeeper/internal/pool/body"
	"github.com/slicekeeper/slicekeeper/internal/pool/check"
)

// spec validates a spec that replaces old, which is nil for a create.
func (r Rules) spec(spec, old *resourceapi.ResourceSliceSpec) field.ErrorList {
	path := field.NewPath("spec")
	errs := slices.Concat(
		check.DriverName(spec.Driver, path.Child("driver")),
		pool(spec.Pool, path.Child("pool")),
		nodeSelection(spec, path),
		r.counterLayout(spec, path),
		r.partitionType(spec, old, path),
		skippedOperations(spec, path.Child("skipNodeOperations")),
	)
	if old == nil {
		old = &resourceapi.ResourceSliceSpec{}
	} else {
		errs = slices.Concat(errs,
			apivalidation.ValidateImmutableField(spec.Driver, old.Driver, path.Child("driver")),
			apivalidation.ValidateImmutableField(spec.Pool.Name, old.Pool.Name, path.Child("pool", "name")),
			apivalidation.ValidateImmutableField(spec.NodeName, old.NodeName, path.Child("nodeName")),
		)
	}

	// 1.38 is stricter than what came before, and lets a stored list stay as it is.
	if r.Minor < 38 || !equality.Semantic.DeepEqual(spec.SharedCounters, old.SharedCounters) {
		errs = append(errs, r.counterSets(spec.SharedCounters, path.Child("sharedCounters"))...)
	}
	if r.Minor < 38 || !equality.Semantic.DeepEqual(spec.Devices, old.Devices) || !equality.Semantic.DeepEqual(spec.PerDeviceNodeSelection, old.PerDeviceNodeSelection) {
		errs = append(errs, r.devices(spec, old, path.Child("devices"))...)
	}
	return errs
}

func pool(pool resourceapi.ResourcePool, path *field.Path) field.ErrorList {
	return slices.Concat(
		check.PoolName(pool.Name, path.Child("name")),
		apivalidation.ValidateNonnegativeField(pool.Generation, path.Child("generation")),
		unless(pool.ResourceSliceCount > 0, field.Invalid(path.Child("resourceSliceCount"), pool.ResourceSliceCount, "must be at least 1")),
	)
}

func (r Rules) devices(spec, old *resourceapi.ResourceSliceSpec, path *field.Path) field.ErrorList {
	// A server does not look into a list that is too long.
	if errs := r.deviceCount(spec, path); errs != nil {
		return errs
	}
	return slices.Concat(
		check.Unique(spec.Devices, path, func(d resourceapi.Device) string { return d.Name }),
		check.EachItem(spec.Devices, path, func(d resourceapi.Device, path *field.Path) field.ErrorList { return r.device(&d, spec, old, path) }),
	)
}

func (r Rules) deviceCount(spec *resourceapi.ResourceSliceSpec, path *field.Path) field.ErrorList {
	if r.Minor >= 35 && len(spec.Devices) > body.MaxAdvancedDevices {
		for i := range spec.Devices {
			if how := body.EncodeDevice(&spec.Devices[i]).Advanced(); how != "" {
				err := field.TooMany(path, len(spec.Devices), body.MaxAdvancedDevices)
				err.Detail += fmt.Sprintf(", because device %q %s", spec.Devices[i].Name, how)
				return field.ErrorList{err}
			}
		}
	}
	return check.AtMost(body.MaxDevices, len(spec.Devices), path)
}

func skippedOperations(spec *resourceapi.ResourceSliceSpec, path *field.Path) field.ErrorList {
	const prepare, unprepare, all = "NodePrepareResources", "NodeUnprepareResources", "*"
	known, skipped := []string{prepare, unprepare, all}, optional[[]string](spec, "SkipNodeOperations")
	return slices.Concat(
		check.Distinct(skipped, path),
		check.EachItem(skipped, path, func(operation string, path *field.Path) field.ErrorList {
			return unless(slices.Contains(known, operation), field.NotSupported(path, operation, known))
		}),
		unless(!slices.Contains(skipped, prepare) || slices.Contains(skipped, unprepare) || slices.Contains(skipped, all),
			field.Invalid(path, skipped, "must have "+unprepare+" if it has "+prepare)),
	)
}

// unless returns the error if a value is not legal.
func unless(legal bool, err *field.Error) field.ErrorList {
	if legal {
		return nil
	}
	return field.ErrorList{err}
}
