package memserver

import (
	"maps"
	"slices"

	resourceapi "k8s.io/api/resource/v1"
)

// Backup is a server's slices and resource version at one time.
type Backup struct {
	slices map[string]*resourceapi.ResourceSlice
	events []event
}

// Backup returns the current state.
func (s *Server) Backup() (backup Backup) {
	s.locked(func() { backup = Backup{slices: maps.Clone(s.slices), events: slices.Clone(s.events)} })
	return backup
}

// Restore goes back to a backup, like an etcd that is restored without a revision
// bump: watches end, no event tells what changed, and resource versions are used
// again. It takes no time and refuses no request.
func (s *Server) Restore(backup Backup) {
	s.locked(func() {
		s.breakWatches()
		s.slices, s.events = maps.Clone(backup.slices), slices.Clone(backup.events)
		s.restores++
	})
}
