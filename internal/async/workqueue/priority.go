package workqueue

// priority orders waiting pools. Pools of one priority are served in turn.
type priority int

// [Needs] explains each. The last two are only for bad news.
const (
	routine priority = iota
	repair
	unusable
	screening
	urgent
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

// rank is the priority of a pool's bad news, which is routine if it has none,
// and that of its other work.
type rank struct{ news, work priority }

// rank is the only place where priorities are worked out.
func (n Needs) rank() (r rank) {
	switch {
	case n.BadNews:
		r.news = urgent
	case n.Unscreened:
		r.news = screening
	}
	switch {
	case n.Incomplete:
		r.work = unusable
	case n.Damaged:
		r.work = repair
	}
	return r
}
