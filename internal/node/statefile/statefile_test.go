package statefile

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slicekeeper/slicekeeper/internal/node/disk"
)

type words []string

func (w words) Validate() error {
	if slices.Contains(w, "") {
		return errors.New("a word is empty")
	}
	return nil
}

func add(word string) Change[words] {
	return func(w words) (words, bool) {
		if slices.Contains(w, word) {
			return w, false
		}
		return append(slices.Clone(w), word), true
	}
}

// file is synced by the test, without a goroutine.
type file struct {
	*File[words]
	path    string
	reports []error
}

func open(path string) *file {
	f := &file{path: path}
	f.File = New[words](Options{Name: filepath.Base(path), Report: func(err error) { f.reports = append(f.reports, err) }})
	_ = f.round()
	return f
}

func (f *file) dir() disk.Dir { return disk.Folder(filepath.Dir(f.path)) }

func (f *file) round() error {
	f.noteResult(f.dir(), f.sync(f.dir()))
	return f.err
}

func (f *file) save(word string) error {
	f.Apply(add(word))
	return f.round()
}

func tempPath(t *testing.T) string { return filepath.Join(t.TempDir(), "state", "words.json") }

func TestStateOutlastsItsProcess(t *testing.T) {
	path := tempPath(t)
	f := open(path)
	assert.NoDirExists(t, filepath.Dir(path))
	require.NoError(t, f.save("a"))
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.JSONEq(t, `{"version": 1, "state": ["a"]}`, string(content))
	assert.Equal(t, words{"a"}, open(path).Get())
}

func TestAChangeWithoutEffectCostsNothing(t *testing.T) {
	f := open(tempPath(t))
	require.NoError(t, f.save("a"))
	require.NoError(t, os.Mkdir(f.path+".new", 0o700), "this makes writing fail")
	assert.False(t, f.Apply(add("a")))
	assert.NoError(t, f.round())
}

func TestOverlappingProcessesLoseNoChangeAndReadNoHalfFile(t *testing.T) {
	path := tempPath(t)
	var wg sync.WaitGroup
	for process := range 3 {
		wg.Go(func() {
			f := open(path)
			for i := range 10 {
				for err := f.save(fmt.Sprint(process, "-", i)); err != nil; err = f.round() {
					if !assert.ErrorContains(t, err, "holds its lock") {
						return
					}
				}
			}
		})
	}
	wg.Wait()
	assert.Len(t, open(path).Get(), 30)
}

func TestAFileThatCannotBeUsedIsKeptAside(t *testing.T) {
	for content, reason := range map[string]string{
		``:                              "unexpected end",
		`{"version": 1, "state": ["a"`:  "unexpected end",
		`{"version": 1, "state": 7}`:    "cannot unmarshal",
		`{"version": 1}`:                "no state",
		`{"version": 1, "state": [""]}`: "a word is empty",
		`null`:                          "it has version 0",
	} {
		path := tempPath(t)
		require.NoError(t, errors.Join(os.Mkdir(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o600)))
		f := open(path)
		assert.Empty(t, f.Get())
		require.NoError(t, f.save("b"))
		assert.Equal(t, words{"b"}, open(path).Get())

		aside, _ := filepath.Glob(path + ".corrupt-*")
		require.Len(t, aside, 1)
		kept, err := os.ReadFile(aside[0])
		require.NoError(t, err)
		assert.Equal(t, content, string(kept))
		require.Len(t, f.reports, 1)
		assert.ErrorContains(t, f.reports[0], reason)
		assert.ErrorContains(t, f.reports[0], aside[0])
	}
}

func TestARunningProcessRestoresItsFile(t *testing.T) {
	for name, damage := range map[string]func(string) error{
		"deleted":   func(path string) error { return os.RemoveAll(filepath.Dir(path)) },
		"corrupt":   func(path string) error { return os.WriteFile(path, []byte("{"), 0o600) },
		"too large": func(path string) error { return os.Truncate(path, disk.MaxSize+1) },
		"directory": func(path string) error { return errors.Join(os.Remove(path), os.Mkdir(path, 0o700)) },
	} {
		f := open(tempPath(t))
		require.NoError(t, errors.Join(f.save("a"), damage(f.path), f.round()), name)
		assert.Equal(t, words{"a"}, open(f.path).Get(), name)
	}
}

func TestChangesWaitInMemoryForAFailingDisk(t *testing.T) {
	f := open(tempPath(t))
	require.NoError(t, errors.Join(f.save("first"), os.Mkdir(f.path+".new", 0o700)))
	for i := range maxUnsaved + 1 {
		require.ErrorContains(t, f.save(strconv.Itoa(i)), f.path)
	}
	assert.Len(t, f.reports, 1)
	assert.LessOrEqual(t, len(f.saving)+len(f.pending), maxUnsaved)
	assert.Equal(t, words{"first"}, open(f.path).Get())

	require.NoError(t, errors.Join(os.Remove(f.path+".new"), f.round()))
	assert.Len(t, open(f.path).Get(), maxUnsaved+2)
}

func TestAFrozenProcessDelaysSavingButBlocksNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := open(tempPath(t))
		frozen, err := f.dir().TryLock("words.json.lock")
		require.NoError(t, err)
		assert.ErrorContains(t, f.save("a"), "another process holds its lock")
		assert.Equal(t, words{"a"}, f.Get())

		frozen.Release()
		require.NoError(t, f.round())
		assert.Equal(t, words{"a"}, open(f.path).Get())
	})
}

func TestANewerReleasesFileIsLeftAlone(t *testing.T) {
	const newer = `{"version": 2, "state": 7}`
	f := open(tempPath(t))
	require.NoError(t, errors.Join(f.save("a"), os.WriteFile(f.path, []byte(newer), 0o600)))
	assert.ErrorContains(t, f.save("b"), "a newer release")
	assert.ErrorContains(t, f.save("c"), "a newer release")
	assert.Len(t, f.reports, 1)
	assert.Equal(t, words{"a", "b", "c"}, f.Get())
	content, err := os.ReadFile(f.path)
	require.NoError(t, err)
	assert.JSONEq(t, newer, string(content))

	require.NoError(t, errors.Join(os.Remove(f.path), f.round()))
	assert.Equal(t, words{"a", "b", "c"}, open(f.path).Get())
}

func TestDeletingAFileCanClearItsState(t *testing.T) {
	f, deletions := open(tempPath(t)), 0
	f.options.Deleted = func() { deletions++ }
	require.NoError(t, errors.Join(f.save("a"), os.RemoveAll(filepath.Dir(f.path)), f.save("b"), f.round()))
	assert.Equal(t, words{"b"}, f.Get())
	assert.Equal(t, words{"b"}, open(f.path).Get())
	assert.Equal(t, 1, deletions)
}

// stalled is a disk whose writes wait for a channel.
type stalled struct {
	disk.Dir
	until chan struct{}
}

func (s stalled) Replace(name string, content []byte) error {
	<-s.until
	return s.Dir.Replace(name, content)
}

func TestADiskThatHangsIsWaitedForOnlyOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, began := open(tempPath(t)), time.Now()
		dir := stalled{f.dir(), make(chan struct{})}
		ctx, cancel := context.WithCancel(t.Context())
		go f.Run(ctx, dir)
		for _, word := range []string{"a", "b", "c"} {
			f.Apply(add(word))
			require.NoError(t, f.Sync(time.Second))
		}
		assert.Equal(t, time.Second, time.Since(began))
		assert.Equal(t, words{"a", "b", "c"}, f.Get())

		cancel()
		close(dir.until)
		synctest.Wait()
		assert.Equal(t, words{"a", "b", "c"}, open(f.path).Get(), "the last round saves all")
	})
}

func TestManyChangesWithoutEffectOverwriteNothing(t *testing.T) {
	f := open(tempPath(t))
	require.NoError(t, errors.Join(f.save("a"), open(f.path).save("b")))
	for range 2 * maxUnsaved {
		f.Apply(add("a"))
	}
	require.NoError(t, f.round())
	assert.Equal(t, words{"a", "b"}, f.Get())
}
