package admission

import (
	"fmt"
	"math"
	"slices"
	"strconv"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/slicekeeper/slicekeeper/internal/pool/check"
)

// maxValidValues is a limit for which k8s.io/api has no exported constant.
const maxValidValues = 10

// policy checks how a capacity or a counter of some size may be requested.
func (r Rules) policy(p *resourceapi.CapacityRequestPolicy, size resource.Quantity, path *field.Path) field.ErrorList {
	switch {
	case p == nil || len(p.ValidValues) == 0 && p.ValidRange == nil:
		return nil
	case len(p.ValidValues) > 0 && p.ValidRange != nil:
		return field.ErrorList{field.Forbidden(path, "validValues and validRange exclude each other")}
	case p.Default == nil:
		return field.ErrorList{field.Required(path.Child("default"), "validValues and validRange need a default")}
	case p.ValidRange != nil:
		return r.validRange(*p.ValidRange, *p.Default, size, path.Child("validRange"))
	}
	return r.validValues(p.ValidValues, *p.Default, size, path.Child("validValues"))
}

func (r Rules) validValues(values []resource.Quantity, standard, size resource.Quantity, path *field.Path) field.ErrorList {
	// Without the gate, values that round up to the same integer count as one.
	key := func(q resource.Quantity) string { return strconv.FormatInt(q.Value(), 10) }
	if r.Enabled("DRAFractionalCapacityRange") {
		key = func(q resource.Quantity) string { return q.AsDec().String() }
	}
	return slices.Concat(
		check.AtMost(maxValidValues, len(values), path),
		check.Unique(values, path, key),
		unless(slices.IsSortedFunc(values, func(a, b resource.Quantity) int { return a.Cmp(b) }), field.Invalid(path, field.OmitValueType{}, "must ascend")),
		unless(slices.ContainsFunc(values, standard.Equal), field.Invalid(path, field.OmitValueType{}, "must include the default, "+standard.String())),
		check.EachItem(values, path, func(q resource.Quantity, path *field.Path) field.ErrorList {
			return notAbove(q, size, "the capacity", path)
		}),
	)
}

func (r Rules) validRange(v resourceapi.CapacityRequestPolicyRange, standard, size resource.Quantity, path *field.Path) field.ErrorList {
	if v.Min == nil {
		return field.ErrorList{field.Required(path.Child("min"), "")}
	}
	errs := slices.Concat(notAbove(*v.Min, size, "the capacity", path.Child("min")), notAbove(*v.Min, standard, "the default", path.Child("min")))
	if v.Max != nil {
		errs = slices.Concat(errs, notAbove(*v.Max, size, "the capacity", path.Child("max")), notAbove(standard, *v.Max, "max", path.Child("default")))
	}

	bounds := slices.DeleteFunc([]*resource.Quantity{&standard, v.Min, v.Max, v.Step}, func(q *resource.Quantity) bool { return q == nil })
	scale := resource.Scale(0)
	if r.Enabled("DRAFractionalCapacityRange") && slices.ContainsFunc(bounds, isFraction) {
		scale = resource.Milli
	}
	for _, q := range bounds {
		if scale == resource.Milli && !q.Equal(*resource.NewMilliQuantity(q.MilliValue(), q.Format)) {
			return append(errs, field.Invalid(path, q.String(), "must be a whole number of thousandths within 64 bits, as the range has fractions"))
		}
		if scale == 0 && r.Minor >= 37 && v.Step != nil && (q.Sign() < 0 || q.CmpInt64(math.MaxInt64) > 0) {
			return append(errs, field.Invalid(path, q.String(), "must be neither negative nor beyond 64 bits, as the range has a step"))
		}
	}
	if v.Step != nil {
		errs = append(errs, r.steps(v, standard, size, scale, path.Child("step"))...)
	}
	return errs
}

// steps checks that the default and the maximum can be reached from the minimum.
func (r Rules) steps(v resourceapi.CapacityRequestPolicyRange, standard, size resource.Quantity, scale resource.Scale, path *field.Path) field.ErrorList {
	// Servers before 1.37 take a negative step, and fail the request by dividing by a zero one.
	step := v.Step.ScaledValue(scale)
	if step == 0 || step < 0 && r.Minor >= 37 {
		return field.ErrorList{field.Invalid(path, v.Step.String(), "must be above zero")}
	}
	first := v.Min.DeepCopy()
	first.Add(*v.Step)
	errs := unless(first.Cmp(size) <= 0, field.Invalid(path, v.Step.String(), "leads from min to beyond the capacity, "+size.String()))
	for _, q := range []*resource.Quantity{&standard, v.Max} {
		if q != nil && (q.ScaledValue(scale)-v.Min.ScaledValue(scale))%step != 0 {
			errs = append(errs, field.Invalid(path, v.Step.String(), fmt.Sprintf("does not lead from min to %s", q)))
		}
	}
	return errs
}

func isFraction(q *resource.Quantity) bool {
	rounded := q.DeepCopy()
	return !rounded.RoundUp(0)
}

func notAbove(q, limit resource.Quantity, what string, path *field.Path) field.ErrorList {
	return unless(q.Cmp(limit) <= 0, field.Invalid(path, q.String(), fmt.Sprintf("must not exceed %s, %s", what, &limit)))
}

func notNegative(q *resource.Quantity, path *field.Path) field.ErrorList {
	return unless(q == nil || q.Sign() >= 0, field.Invalid(path, q.String(), "must not be negative"))
}

func positive(q *resource.Quantity, path *field.Path) field.ErrorList {
	return unless(q == nil || q.Sign() > 0, field.Invalid(path, q.String(), "must be above zero"))
}
