package registration

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/slicekeeper/slicekeeper/internal/node/socket"
)

// An instance that withdraws its devices leaves a note beside its DRA socket.
// Without it, a restart would put them back on offer, because a plugin that has
// not heard from a kubelet publishes. It also tells siblings not to count on it.
const noteSuffix = ".unregistered"

func writeNote(service string, problem error) error {
	reason := strings.TrimPrefix(problem.Error(), ErrNotRegistered.Error()+": ")
	return os.WriteFile(service+noteSuffix, []byte(reason), 0o600)
}

func readNote(service string) (reason string, found bool) {
	text, err := os.ReadFile(service + noteSuffix)
	return string(text), err == nil
}

// removeNotes removes the instance's own note, and those of pods that are gone.
func removeNotes(service string) error {
	dir := filepath.Dir(service)
	entries, err := os.ReadDir(dir)
	errs := []error{err}
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		about, isNote := strings.CutSuffix(path, noteSuffix)
		if _, err := os.Lstat(about); isNote && (about == service || errors.Is(err, fs.ErrNotExist)) {
			errs = append(errs, os.Remove(path))
		}
	}
	return errors.Join(errs...)
}

// siblingServes reports whether another pod of a rolling update is running and
// has left no note. It goes by the Helper's socket names, so the sibling need
// not use this library.
func siblingServes(service, registrar string) bool {
	dir := filepath.Dir(service)
	entries, _ := os.ReadDir(dir) // Without the directory, there is no sibling in it.
	return slices.ContainsFunc(entries, func(entry fs.DirEntry) bool {
		name, path := entry.Name(), filepath.Join(dir, entry.Name())
		isService := entry.Type() == fs.ModeSocket && strings.HasPrefix(name, "dra") && !strings.HasSuffix(name, "-reg.sock")
		if !isService || path == service || path == registrar {
			return false
		}
		_, noted := readNote(path)
		return !noted && socket.Answers(path)
	})
}
