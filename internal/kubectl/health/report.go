// Package health finds the problems of pools and of their nodes, and names each one's cause.
package health

import (
	"fmt"
	"slices"
	"time"

	"github.com/slicekeeper/slicekeeper/internal/kube/eventname"
)

// The causes beyond those of package census. A problem from an Event has its reason as the cause.
const (
	AllocatedDeviceGone = "AllocatedDeviceGone"
	AllTainted          = "AllTainted"
	CordonIncomplete    = "CordonIncomplete"
	NoDevices           = "NoDevices"
	NoNode              = "NoNode"
	NoPool              = "NoPool"
	DevicesNotReady     = "DevicesNotReady"
	StaleCondition      = "StaleCondition"
	TooFewDevices       = "TooFewDevices"
	TooManyDevices      = "TooManyDevices"
)

// Report is what [Check] finds.
type Report struct {
	// Total counts all pools that were asked for, also those that are not listed.
	Total int    `json:"total"`
	Pools []Pool `json:"pools"`
	// Problems are those that belong to no pool.
	Problems []OtherProblem `json:"problems"`
	Rules    []RulesProblem `json:"rules"`
	// Notices tell of devices that have left, which alone does not fail the check.
	Notices []OtherProblem `json:"notices"`
	// Complete is set if everything could be checked. Otherwise Notes say what could not.
	Complete bool     `json:"complete"`
	Notes    []string `json:"notes"`
	// Time is that from which ages are counted.
	Time time.Time `json:"time,omitzero"`
}

// Failed reports whether a problem was found.
func (r *Report) Failed() bool {
	return len(r.Problems) > 0 ||
		slices.ContainsFunc(r.Pools, func(pool Pool) bool { return len(pool.Problems) > 0 }) ||
		slices.ContainsFunc(r.Rules, func(p RulesProblem) bool { return p.Cause == eventname.RulesRejected })
}

// Pool is one row of a [Report].
type Pool struct {
	Driver     string   `json:"driver"`
	Pool       string   `json:"pool"`
	Nodes      []string `json:"nodes"`
	Generation int64    `json:"generation"`
	Slices     int      `json:"slices"`
	// SlicesExpected is how many the slices say there are.
	SlicesExpected int64 `json:"slicesExpected"`
	Devices        int   `json:"devices"`
	// Offered counts the devices without a blocking taint, if the pool is usable. They may be in use.
	Offered int `json:"offered"`
	// Tainted includes Cordoned.
	Tainted  int `json:"tainted"`
	Cordoned int `json:"cordoned"`
	// InUse and Free are nil if the claims could not be read.
	InUse    *int      `json:"inUse"`
	Free     *int      `json:"free"`
	Cordons  []Cordon  `json:"cordons"`
	Problems []Problem `json:"problems"`
}

// Cordon is a device that is out of service on purpose.
type Cordon struct {
	Device string    `json:"device"`
	Reason string    `json:"reason"`
	Since  time.Time `json:"since,omitzero"`
}

// Problem is one thing that is wrong.
type Problem struct {
	Cause   string `json:"cause"`
	Message string `json:"message"`
	// Since is set for what a driver has said, in an Event or a condition.
	Since time.Time `json:"since,omitzero"`
}

// OtherProblem is one of a node, or of a driver as a whole.
type OtherProblem struct {
	Driver string `json:"driver,omitempty"`
	Node   string `json:"node,omitempty"`
	Problem
}

// RulesProblem is what a driver has said about a ConfigMap with rules.
type RulesProblem struct {
	Driver    string `json:"driver"`
	ConfigMap string `json:"configMap"`
	Problem
}

func problem(cause, format string, args ...any) Problem {
	return Problem{Cause: cause, Message: fmt.Sprintf(format, args...)}
}
