package taintrule

import (
	"crypto/sha256"
	"fmt"

	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Cordons outlast the release that made them, so none of these may change.
const (
	// CordonKey is the key of a cordon's taint.
	CordonKey = "slicekeeper/cordoned"

	managerLabel     = "app.kubernetes.io/managed-by"
	manager          = "kubectl-slicekeeper"
	deviceAnnotation = "slicekeeper/cordoned-device"
	nodeAnnotation   = "slicekeeper/node"
	reasonAnnotation = "slicekeeper/reason"
)

// Cordon takes one device out of service. It has a rule for that device and for each that
// overlaps it. Two cordons share no rule, so either can end without the other.
type Cordon struct {
	Driver, Pool, Device string
	// Node is empty for a device that is local to none.
	Node   string
	Reason string
}

// Rule returns the cordon's rule for one device of its pool.
func (c Cordon) Rule(device string, effect resourceapi.DeviceTaintEffect) *Rule {
	return &Rule{
		ObjectMeta: metav1.ObjectMeta{
			Name:        c.ruleName(device),
			Labels:      map[string]string{managerLabel: manager},
			Annotations: map[string]string{deviceAnnotation: c.Device, nodeAnnotation: c.Node, reasonAnnotation: c.Reason},
		},
		Spec: Spec{
			DeviceSelector: &Selector{Names: Names{Driver: c.Driver, Pool: c.Pool, Device: device}},
			Taint:          resourceapi.DeviceTaint{Key: CordonKey, Effect: effect},
		},
	}
}

// ruleName is the same each time, so a command that is repeated makes no second rule.
func (c Cordon) ruleName(device string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%s\n%s\n%s", c.Driver, c.Pool, c.Device))
	return fmt.Sprintf("cordon-%x-%s", sum[:6], device)
}

// Cordon returns the cordon that a rule is part of. Someone's copy of such a rule is part of none.
func (r *Rule) Cordon() (Cordon, bool) {
	selector := r.Spec.DeviceSelector
	if selector == nil || r.Labels[managerLabel] != manager || r.Spec.Taint.Key != CordonKey {
		return Cordon{}, false
	}
	c := Cordon{
		Driver: selector.Driver,
		Pool:   selector.Pool,
		Device: r.Annotations[deviceAnnotation],
		Node:   r.Annotations[nodeAnnotation],
		Reason: r.Annotations[reasonAnnotation],
	}
	return c, r.Name == c.ruleName(selector.Device)
}
