package desired

// StandBy reports whether another instance makes the writes.
func (s *Store) StandBy() bool { return s.duty.StandBy }
