package body

import (
	"slices"
	"time"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/conversion"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
)

// Semantic compares API values while ignoring what storing them may change: the
// spelling of a quantity, a taint's defaulted time and its fractions of a second.
var Semantic = func() conversion.Equalities {
	equalities := equality.Semantic.Copy()
	utilruntime.Must(equalities.AddFunc(func(a, b resourceapi.DeviceTaint) bool {
		if !SameTaint(a, b) {
			return false
		}
		return a.TimeAdded == nil || b.TimeAdded == nil || a.TimeAdded.Sub(b.TimeAdded.Time).Abs() <= time.Second
	}))
	return equalities
}()

// SameTaint reports whether two taints differ at most in when they were added.
func SameTaint(a, b resourceapi.DeviceTaint) bool {
	a.TimeAdded, b.TimeAdded = nil, nil
	return Equal(a, b)
}

// Equal is the API machinery's semantic comparison, typed.
func Equal[T any](a, b T) bool { return equality.Semantic.DeepEqual(a, b) }

// Blocks reports whether a taint keeps new pods off its device.
func Blocks(taint resourceapi.DeviceTaint) bool {
	return taint.Effect == resourceapi.DeviceTaintEffectNoSchedule || taint.Effect == resourceapi.DeviceTaintEffectNoExecute
}

// SetTaint adds a taint, replacing one of the same key and effect. It may
// change the list in place.
func SetTaint(taints []resourceapi.DeviceTaint, taint resourceapi.DeviceTaint) []resourceapi.DeviceTaint {
	i := slices.IndexFunc(taints, func(t resourceapi.DeviceTaint) bool {
		return t.Key == taint.Key && t.Effect == taint.Effect
	})
	if i < 0 {
		return append(taints, taint)
	}
	taints[i] = taint
	return taints
}
