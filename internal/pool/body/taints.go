package body

import (
	"slices"
	"time"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/conversion"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/utils/ptr"
)

// Semantic compares API values while ignoring what storing them may change: the
// spelling of a quantity, a taint's defaulted time and its fractions of a second.
var Semantic = func() conversion.Equalities {
	equalities := equality.Semantic.Copy()
	utilruntime.Must(equalities.AddFunc(equivalentTaints))
	return equalities
}()

// sameMeaning also takes false for unset, as the API does for each of a device's
// booleans. A server drops false with the field's gate.
var sameMeaning = func() conversion.Equalities {
	equalities := Semantic.Copy()
	utilruntime.Must(equalities.AddFunc(func(a, b *bool) bool { return ptr.Deref(a, false) == ptr.Deref(b, false) }))
	return equalities
}()

func equivalentTaints(a, b resourceapi.DeviceTaint) bool {
	return SameTaint(a, b) && (a.TimeAdded == nil || b.TimeAdded == nil || a.TimeAdded.Sub(b.TimeAdded.Time).Abs() <= time.Second)
}

// SameTaint reports whether two taints differ at most in when they were added.
func SameTaint(a, b resourceapi.DeviceTaint) bool {
	a.TimeAdded, b.TimeAdded = nil, nil
	return a == b
}

// Equal is the API machinery's semantic comparison, typed.
func Equal[T any](a, b T) bool { return equality.Semantic.DeepEqual(a, b) }

// Blocks reports whether a taint is meant to keep new pods off its device. One
// with a misspelt effect is. No server stores that, so for a stored taint this
// means NoSchedule or NoExecute.
func Blocks(taint resourceapi.DeviceTaint) bool {
	return taint.Effect != "" && taint.Effect != resourceapi.DeviceTaintEffectNone
}

// Evicts reports whether a taint ends the pods that have its device.
func Evicts(taint resourceapi.DeviceTaint) bool {
	return taint.Effect == resourceapi.DeviceTaintEffectNoExecute
}

// Stricter reports whether a taint has a stronger effect than another.
func Stricter(a, b resourceapi.DeviceTaint) bool {
	return Blocks(a) && !Blocks(b) || Evicts(a) && !Evicts(b)
}

// HasTaint reports whether the taints include one, whenever it was added.
func HasTaint(taints []resourceapi.DeviceTaint, taint resourceapi.DeviceTaint) bool {
	return slices.ContainsFunc(taints, func(other resourceapi.DeviceTaint) bool { return SameTaint(other, taint) })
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
