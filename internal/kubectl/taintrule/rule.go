// Package taintrule reads and writes DeviceTaintRules, and knows those that make up a cordon.
package taintrule

import (
	"encoding/json"

	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Rule is a DeviceTaintRule of any version. No release of client-go has them all.
type Rule struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              Spec `json:"spec"`
}

// Spec is the spec of a [Rule].
type Spec struct {
	// DeviceSelector selects nothing if it is nil.
	DeviceSelector *Selector               `json:"deviceSelector,omitempty"`
	Taint          resourceapi.DeviceTaint `json:"taint"`
}

// Selector selects the devices of a [Rule].
type Selector struct {
	Names `json:",inline"`
	// DeviceClassName and Selectors exist only up to Kubernetes 1.34.
	DeviceClassName string            `json:"deviceClassName,omitempty"`
	Selectors       []json.RawMessage `json:"selectors,omitempty"`
}

// Names selects devices by name. An empty field selects all.
type Names struct {
	Driver string `json:"driver,omitempty"`
	Pool   string `json:"pool,omitempty"`
	Device string `json:"device,omitempty"`
}

// ByName reports whether names alone decide what is selected.
func (s *Selector) ByName() bool { return s.DeviceClassName == "" && len(s.Selectors) == 0 }

// Index finds the rules that select a device.
type Index map[Names][]*Rule

// Add adds a rule that selects by name.
func (x Index) Add(rule *Rule) {
	names := rule.Spec.DeviceSelector.Names
	x[names] = append(x[names], rule)
}

// Selecting returns the rules that select a device.
func (x Index) Selecting(driver, pool, device string) []*Rule {
	var found []*Rule
	for _, driverOrAny := range []string{"", driver} {
		for _, poolOrAny := range []string{"", pool} {
			found = append(found, x[Names{Driver: driverOrAny, Pool: poolOrAny}]...)
			found = append(found, x[Names{Driver: driverOrAny, Pool: poolOrAny, Device: device}]...)
		}
	}
	return found
}
