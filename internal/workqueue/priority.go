package workqueue

// Priority orders waiting pools. Pools of one priority are served in turn.
type Priority int

// The priorities, of which [Needs] explains each.
const (
	Routine Priority = iota
	Repair
	Unusable
	Screening
	Urgent
)

// Needs is the state of a pool, as far as its priority depends on it.
type Needs struct {
	// BadNews is set if a device may have to go off offer.
	BadNews bool
	// Unscreened is set if only a pass can tell that, since it depends on what
	// rules make of new input. Mostly there is no bad news then.
	Unscreened bool
	// Incomplete is set if the newest generation has some of its slices but not all.
	Incomplete bool
	// Damaged is set if someone else has changed or deleted slices.
	Damaged bool
}

// Priority is the only place where one is worked out.
func (n Needs) Priority() Priority {
	switch {
	case n.BadNews:
		return Urgent
	case n.Unscreened:
		return Screening
	case n.Incomplete:
		return Unusable
	case n.Damaged:
		return Repair
	default:
		return Routine
	}
}
