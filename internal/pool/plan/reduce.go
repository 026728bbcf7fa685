package plan

import "slices"

// Reduce returns the writes that give each slice of the newest generation a
// content that offers less. It creates and deletes nothing, so it also works on
// an incomplete pool, which stays incomplete. Spare is a generation that no
// write has used, for when the slices cannot change one by one.
func Reduce(newest []*Slice, targets []Target, spare int64) Plan {
	var edits []edit
	for i, slice := range newest {
		if !targets[i].MetBy(slice.Body) {
			edits = append(edits, newEdit(put(slice.Index, slice, slice.Revision, targets[i]), targets[i]))
		}
	}
	p, ok := orderEdits(edits, Complete(newest))
	if !ok {
		return Renew(newest, targets, spare)
	}
	p.Revision = newest[0].Revision
	return p
}

// Renew is [Reduce] as a new generation. Its first write hides all other slices,
// and any earlier write that has yet to land.
func Renew(newest []*Slice, targets []Target, generation int64) Plan {
	steps := make([]Step, len(newest))
	for i, slice := range newest {
		steps[i] = put(slice.Index, slice, Revision{Generation: generation, Count: slice.Count}, targets[i])
	}
	lock := suspect(targets)
	if lock < 0 {
		lock = slices.IndexFunc(steps, func(s Step) bool { return !s.Body.Identical(s.Old.Body) })
	}
	return rewrite(steps, max(0, lock))
}

// Revert returns the writes that bring back an earlier generation, of which some
// slices are left, with a content for each. The pool stays incomplete until the
// last of them, since one slice of the newer generation hides all others.
func Revert(observed []*Slice, targets []Target, earlier Revision) (p Plan, ok bool) {
	newest := Newest(observed)
	if len(newest) == 0 || Complete(newest) || newest[0].Generation <= earlier.Generation || earlier.Count != len(targets) {
		return Plan{}, false
	}
	holders, surplus := assign(observed, len(targets))
	var hidden, hiding []Step
	for i, holder := range holders {
		switch step := put(i, holder, earlier, targets[i]); {
		case holder != nil && holder.Generation == newest[0].Generation:
			hiding = append(hiding, step)
		case holder == nil || holder.Revision != earlier || !targets[i].MetBy(holder.Body):
			hidden = append(hidden, step)
		}
	}
	for _, slice := range surplus {
		if len(slice.Meta.Finalizers) > 0 {
			return Plan{}, false
		}
		if slice.Generation == newest[0].Generation {
			hiding = append(hiding, retire([]*Slice{slice})...)
		} else {
			hidden = append(hidden, retire([]*Slice{slice})...)
		}
	}
	p.Revision = earlier
	p.then(hidden, hiding)
	return p, true
}
