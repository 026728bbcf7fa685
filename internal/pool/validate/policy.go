package validate

import (
	"math"
	"slices"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/slicekeeper/slicekeeper/internal/pool/check"
)

// requestPolicy checks that the scheduler can compute with the policy of a
// capacity or a counter. Whether its values agree is left to the server.
func requestPolicy(policy *resourceapi.CapacityRequestPolicy, path *field.Path) field.ErrorList {
	if policy == nil {
		return nil
	}
	return slices.Concat(
		check.EachItem(policy.ValidValues, path.Child("validValues"), amount),
		bound(policy.Default, policy.ValidRange, path.Child("default")),
		validRange(policy.ValidRange, path.Child("validRange")),
	)
}

func validRange(r *resourceapi.CapacityRequestPolicyRange, path *field.Path) field.ErrorList {
	if r == nil {
		return nil
	}
	errs := slices.Concat(bound(r.Min, r, path.Child("min")), bound(r.Max, r, path.Child("max")), bound(r.Step, r, path.Child("step")))
	if r.Min == nil {
		errs = append(errs, field.Required(path.Child("min"), ""))
	}
	if r.Step != nil && r.Step.IsZero() {
		errs = append(errs, field.Invalid(path.Child("step"), "0", "must not be zero, as the scheduler divides by it"))
	}
	return errs
}

// bound checks an optional value of a policy that has the given range, or none.
func bound(q *resource.Quantity, r *resourceapi.CapacityRequestPolicyRange, path *field.Path) field.ErrorList {
	if q == nil {
		return nil
	}
	errs := amount(*q, path)
	if errs == nil && r != nil && r.Step != nil && !fitsInt64(*q) {
		return field.ErrorList{field.Invalid(path, new(*q).String(), "must fit in 64 bits, in which the scheduler counts steps")}
	}
	return errs
}

// canRound reports whether the scheduler can round an amount up to a step of a
// valid range. It counts in thousandths if the range fits in those, and otherwise
// in whole units. An amount that does not fit fails the claim.
func canRound(q resource.Quantity, r *resourceapi.CapacityRequestPolicyRange) bool {
	if r.Step == nil || q.Cmp(*r.Min) < 0 {
		return true
	}
	fits, scale := fitsInt64, resource.Scale(0)
	if fitsMilli(*r.Min) && fitsMilli(*r.Step) && (r.Max == nil || fitsMilli(*r.Max)) {
		fits, scale = fitsMilli, resource.Milli
	}
	if !fits(q) {
		return false
	}
	value, step := q.ScaledValue(scale), r.Step.ScaledValue(scale)
	past := (value - r.Min.ScaledValue(scale)) % step
	return past == 0 || step-past <= math.MaxInt64-value
}
