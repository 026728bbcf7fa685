package registration

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/slicekeeper/slicekeeper/internal/node/socket"
)

// Pods is what the pods of one driver on one node know of each other.
//
// A pod that withdraws its devices leaves a note. Without it, a restart would put
// them back on offer, because a plugin that has not heard from a kubelet
// publishes. It also tells siblings not to count on that pod.
type Pods interface {
	// Note returns this pod's.
	Note() (reason string, found bool)
	LeaveNote(reason string) error
	// RemoveNotes removes this pod's, and those of pods that are gone.
	RemoveNotes() error
	// Siblings returns the other pods that are running.
	Siblings() []Sibling
}

// Sibling is another pod of a rolling update.
type Sibling struct {
	// Name is that of its DRA socket.
	Name  string
	Noted bool
}

const noteSuffix = ".unregistered"

// Directory finds [Pods] beside the DRA socket. It goes by the Helper's names for
// sockets, so a sibling need not use this library.
type Directory struct {
	// Service and Registrar are the paths of this pod's sockets.
	Service, Registrar string
}

// Note implements [Pods].
func (d Directory) Note() (reason string, found bool) {
	text, err := os.ReadFile(d.Service + noteSuffix)
	return string(text), err == nil
}

// LeaveNote implements [Pods].
func (d Directory) LeaveNote(reason string) error {
	return os.WriteFile(d.Service+noteSuffix, []byte(reason), 0o600)
}

// RemoveNotes implements [Pods].
func (d Directory) RemoveNotes() error {
	dir := filepath.Dir(d.Service)
	entries, err := os.ReadDir(dir)
	errs := []error{err}
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		about, isNote := strings.CutSuffix(path, noteSuffix)
		if isNote && (about == d.Service || !exists(about)) {
			errs = append(errs, os.Remove(path))
		}
	}
	return errors.Join(errs...)
}

// Siblings implements [Pods].
func (d Directory) Siblings() (siblings []Sibling) {
	dir := filepath.Dir(d.Service)
	entries, _ := os.ReadDir(dir) // Without the directory, there is no sibling in it.
	for _, entry := range entries {
		name, path := entry.Name(), filepath.Join(dir, entry.Name())
		isService := entry.Type() == fs.ModeSocket && strings.HasPrefix(name, "dra") && !strings.HasSuffix(name, "-reg.sock")
		if isService && path != d.Service && path != d.Registrar && socket.Answers(path) {
			siblings = append(siblings, Sibling{Name: name, Noted: exists(path + noteSuffix)})
		}
	}
	return siblings
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return !errors.Is(err, fs.ErrNotExist)
}
