// Package conditionname has the name and the times by which the kubectl plugin knows
// a driver's Node condition. Drivers and plugins of different releases meet, so none may change.
package conditionname

import (
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

const (
	// Heartbeat is how often a driver renews lastHeartbeatTime.
	Heartbeat = 5 * time.Minute
	// StaleAfter is the age from which a heartbeat shows that the driver has stopped. It allows for one that is missed.
	StaleAfter = 2*Heartbeat + time.Minute
)

const suffix = "/DevicesReady"

// Type returns the type of a driver's condition.
func Type(driver string) corev1.NodeConditionType {
	return corev1.NodeConditionType(strings.ToLower(driver) + suffix)
}

// Driver returns the name, in lower case, of the driver that a type belongs to.
func Driver(conditionType corev1.NodeConditionType) (driver string, ok bool) {
	return strings.CutSuffix(string(conditionType), suffix)
}
