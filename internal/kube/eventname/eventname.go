// Package eventname has the names by which the kubectl plugin knows the Events of
// package events. Drivers and plugins of different releases meet, so none may change.
package eventname

const (
	// Component is the source of every Event.
	Component = "slicekeeper"
	// DriverAnnotation is on every Event.
	DriverAnnotation = "slicekeeper/driver"
	// PoolAnnotation is on those about a pool.
	PoolAnnotation = "slicekeeper/pool"
)

// The reasons of Events on an owner.
const (
	PoolPublished = "PoolPublished"
	PoolRecovered = "PoolRecovered"
	PoolRemoved   = "PoolRemoved"
	PoolRefused   = "PoolRefused"
	PoolDegraded  = "PoolDegraded"
	PoolContested = "PoolContested"
	PoolEmptied   = "PoolEmptied"
	RulesApplied  = "RulesApplied"
)

// The reasons of Events on an owner that are about the devices of all its pools.
const (
	DevicesLeft      = "DevicesLeft"
	DevicesOffOffer  = "DevicesOffOffer"
	DevicesOnOffer   = "DevicesOnOffer"
	NoDevicesOnOffer = "NoDevicesOnOffer"
	ScanFailed       = "ScanFailed"
	ScanRecovered    = "ScanRecovered"
)

// The reasons of Events on a ConfigMap. RulesSuspect for a driver's defaults is on the owner.
const (
	RulesAccepted = "RulesAccepted"
	RulesRejected = "RulesRejected"
	RulesSuspect  = "RulesSuspect"
)
