package rules

// namedDevice is a device that is known from a claim, and not published.
type namedDevice struct {
	at   Place
	name string
}

// AddByName adds a device whose attributes are not known.
func (s *Survey) AddByName(at Place, name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.named = append(s.named, namedDevice{at: at, name: name})
	s.findings = nil
}

// countByName returns the names that the rule's lists select.
func (f *Finding) countByName(devices []namedDevice) (selected []string) {
	for _, device := range devices {
		pool := device.at.Pool
		if !f.covers(pool, device.at.Node) {
			continue
		}
		f.Covered++
		if !selects(f.Devices, device.name) {
			continue
		}
		selected = append(selected, device.name)
		if f.expression == nil {
			f.Matches[pool] = append(f.Matches[pool], device.name)
		} else {
			f.Untried[pool] = append(f.Untried[pool], device.name)
		}
	}
	return selected
}
