package validate

import (
	"math"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// maxExponent is that of a float64, and far beyond any real amount.
const maxExponent = 308

// amount checks a quantity that the scheduler adds, subtracts or compares. The
// server stores any. A negative one overcommits what it is charged to or fails
// every claim that considers its device, depending on the release.
func amount(q resource.Quantity, path *field.Path) field.ErrorList {
	switch {
	case IsAmount(q):
		return nil
	case !isComputable(q):
		return field.ErrorList{field.Invalid(path, field.OmitValueType{}, "must have an exponent between -308 and 308, or arithmetic on it can hang the scheduler")}
	default:
		return field.ErrorList{field.Invalid(path, q.String(), "must not be negative, or the scheduler fails or overcommits")}
	}
}

// maxCounterDigits is the most that parse into a plain integer.
const maxCounterDigits = 18

// counterAmount is [amount] for a counter, or for what a device takes of one.
func counterAmount(q resource.Quantity, path *field.Path) field.ErrorList {
	if isCounterAmount(q) {
		return nil
	}
	if errs := amount(q, path); errs != nil {
		return errs
	}
	return field.ErrorList{field.Invalid(path, q.String(), "must have at most 18 digits in decimal, or schedulers before 1.37 overcommit it")}
}

func isCounterAmount(q resource.Quantity) bool {
	if !IsAmount(q) {
		return false
	}
	var buffer [32]byte
	digits, _ := q.AsCanonicalBytes(buffer[:0])
	return len(digits) <= maxCounterDigits
}

// IsAmount is [amount] for loops in which building a path would cost the most.
func IsAmount(q resource.Quantity) bool { return q.Sign() >= 0 && isComputable(q) }

// isComputable must not compare q: that writes out all digits of 1e999999999.
func isComputable(q resource.Quantity) bool {
	if q.IsZero() {
		scale := q.AsDec().Scale()
		return -maxExponent <= scale && scale <= maxExponent
	}
	size := math.Abs(q.AsApproximateFloat64())
	return 0 < size && size <= math.MaxFloat64
}

func fitsInt64(q resource.Quantity) bool { return q.CmpInt64(math.MaxInt64) <= 0 }

// fitsMilli reports whether an int64 of thousandths holds q exactly.
func fitsMilli(q resource.Quantity) bool {
	return q.Cmp(*resource.NewMilliQuantity(q.MilliValue(), q.Format)) == 0
}
