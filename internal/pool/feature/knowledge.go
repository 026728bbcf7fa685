package feature

// Knowledge is what a server's answers have shown. Its version would not tell:
// feature gates, emulation and vendors' suffixes all get in the way.
type Knowledge struct {
	// Current holds the gates whose last answer can still be relied on.
	Current Set
	// Dropped holds the gates that were off at the last answer, however old.
	Dropped Set
	// Confirmed holds the gates that were on at the last answer, if the watch has not broken since.
	Confirmed Set
	// Layout is where counter sets go.
	Layout Layout
	// WasInline is set if that was Inline at the last answer, however old.
	WasInline bool
}

// Layout is where a server wants counter sets.
type Layout int

const (
	// UnknownLayout means that the server has to be asked.
	UnknownLayout Layout = iota
	// Apart is in slices of their own.
	Apart
	// Inline is beside the devices that consume them, as on Kubernetes 1.33 and 1.34.
	Inline
)

// Off returns the gates that are known to be off.
func (k Knowledge) Off() Set { return k.Dropped & k.Current }

// With returns the knowledge after newer answers.
func (k Knowledge) With(newer Knowledge) Knowledge {
	k.Current, k.Dropped = k.Current|newer.Current, k.Dropped&^newer.Current|newer.Off()
	k.Confirmed = (k.Confirmed | newer.Current) &^ k.Dropped
	if newer.Layout != UnknownLayout {
		k.Layout, k.WasInline = newer.Layout, newer.Layout == Inline
	}
	return k
}

// Outdated returns what is left once the server may have changed.
func (k Knowledge) Outdated() Knowledge {
	return Knowledge{Dropped: k.Dropped, Confirmed: k.Confirmed, WasInline: k.WasInline}
}

// FromReply returns what one write shows, given the gates that are used by the
// slice that it replaced, by the one sent and by the one stored. A server keeps
// what the replaced slice used even while its gate is off.
func FromReply(replaced, sent, stored Set) Knowledge {
	dropped := sent &^ stored &^ EffectNone // Only a refusal shows that one.
	if dropped.Has(PartitionableDevices) {
		dropped &^= OfCounters
	}
	return Knowledge{Current: sent&stored&^replaced | dropped, Dropped: dropped}
}
