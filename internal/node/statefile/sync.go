package statefile

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/slicekeeper/slicekeeper/internal/node/disk"
)

const (
	version = 1
	// lockTimeout keeps a frozen process from freezing the one that it overlaps with.
	lockTimeout = time.Second
)

type envelope[T State] struct {
	Version int `json:"version"`
	State   *T  `json:"state"`
}

// sync takes in what other processes have saved, and saves the changes of this one.
func (f *File[T]) sync(dir disk.Dir) error {
	f.beginRound()
	// Files are replaced whole, so reading needs no lock.
	err := f.load(dir)
	if !errors.Is(err, disk.ErrUnusable) && !errors.Is(err, fs.ErrNotExist) && (err != nil || !f.isDirty()) {
		return err
	}

	lock, err := lock(dir, f.options.Name)
	if err != nil {
		return err
	}
	defer lock.Release()
	if err := f.mend(dir, f.load(dir)); err != nil {
		return err
	}
	return f.save(dir)
}

func lock(dir disk.Dir, name string) (lock disk.Lock, err error) {
	err = wait.PollUntilContextTimeout(context.Background(), 2*time.Millisecond, lockTimeout, true, func(context.Context) (done bool, err error) {
		lock, err = dir.TryLock(name + ".lock")
		return lock != nil, err
	})
	if wait.Interrupted(err) {
		return nil, errors.New("another process holds its lock")
	}
	return lock, err
}

// load bases the state on the file, if that has changed. One that has never been there is no error.
func (f *File[T]) load(dir disk.Dir) error {
	content, err := dir.Read(f.options.Name)
	switch {
	case errors.Is(err, fs.ErrNotExist) && f.content == nil:
		return nil
	case err != nil:
		return err
	case f.content != nil && bytes.Equal(content, f.content):
		return nil
	}
	state, err := decode[T](content)
	if err != nil {
		return err
	}
	f.content = content
	f.rebase(state)
	if f.options.Loaded != nil {
		f.options.Loaded()
	}
	return nil
}

// mend deals with a file that is gone or makes no sense, and returns any other error of a load.
func (f *File[T]) mend(dir disk.Dir, loadErr error) error {
	switch {
	case errors.Is(loadErr, fs.ErrNotExist) && f.options.Deleted != nil:
		f.content = nil
		f.rebase(*new(T))
		f.options.Deleted()
		return nil
	case errors.Is(loadErr, fs.ErrNotExist):
	case errors.Is(loadErr, disk.ErrUnusable):
		aside := f.options.Name + ".corrupt-" + time.Now().UTC().Format("20060102T150405.000000000")
		if err := dir.Rename(f.options.Name, aside); err != nil {
			return errors.Join(loadErr, err)
		}
		f.options.Report(fmt.Errorf("%s has been kept aside as %s: %w", dir.Path(f.options.Name), dir.Path(aside), loadErr))
	default:
		return loadErr
	}
	if f.content != nil {
		f.content = nil
		f.setDirty(true)
	}
	return nil
}

func (f *File[T]) save(dir disk.Dir) error {
	state, dirty := f.setDirty(false)
	if !dirty {
		return nil
	}
	content, err := json.Marshal(envelope[T]{Version: version, State: &state})
	if err == nil {
		err = dir.Replace(f.options.Name, content)
	}
	if err != nil {
		f.setDirty(true)
		return err
	}
	f.content = content
	return nil
}

func decode[T State](content []byte) (state T, err error) {
	var file envelope[T]
	err = json.Unmarshal(content, &file)
	switch {
	case file.Version > version: // Its state need not fit.
		return state, fmt.Errorf("a newer release has written it, in version %d; it is left alone, and nothing is saved until it is deleted", file.Version)
	case err != nil:
	case file.Version != version:
		err = fmt.Errorf("it has version %d, and this release reads only %d", file.Version, version)
	case file.State == nil:
		err = errors.New("it has no state")
	default:
		state, err = *file.State, (*file.State).Validate()
	}
	if err != nil {
		return state, fmt.Errorf("%w: %w", disk.ErrUnusable, err)
	}
	return state, nil
}
