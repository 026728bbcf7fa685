package statefile

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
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

type file struct {
	*File[words]
	reports []error
}

func open(path string) *file {
	f := &file{}
	f.File = Open[words](path, func(err error) { f.reports = append(f.reports, err) })
	return f
}

func (f *file) words() words {
	w, _ := f.Get()
	return w
}

func (f *file) save(word string) error {
	f.Apply(add(word))
	return f.Sync()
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
	assert.Equal(t, words{"a"}, open(path).words())
}

func TestAChangeWithoutEffectCostsNothing(t *testing.T) {
	f := open(tempPath(t))
	require.NoError(t, f.save("a"))
	require.NoError(t, os.Mkdir(f.path+".new", 0o700), "this makes writing fail")
	_, before := f.Get()
	require.NoError(t, f.save("a"))
	_, after := f.Get()
	assert.Equal(t, before, after)
}

func TestOverlappingProcessesLoseNoChangeAndReadNoHalfFile(t *testing.T) {
	path := tempPath(t)
	var wg sync.WaitGroup
	for process := range 3 {
		wg.Go(func() {
			f := open(path)
			for i := range 10 {
				for err := f.save(fmt.Sprint(process, "-", i)); err != nil; err = f.Sync() {
					if !assert.ErrorContains(t, err, "holds its lock") {
						return
					}
				}
			}
		})
	}
	wg.Wait()
	assert.Len(t, open(path).words(), 30)
}

func TestAFileThatCannotBeUsedIsKeptAside(t *testing.T) {
	for content, reason := range map[string]string{
		``:                              "unexpected end",
		`{"version": 1, "state": ["a"`:  "unexpected end",
		`{"version": 1, "state": 7}`:    "cannot unmarshal",
		`{"version": 1}`:                "no state",
		`{"version": 1, "state": [""]}`: "a word is empty",
		`{"version": 2, "state": 7}`:    "it has version 2",
		`null`:                          "it has version 0",
	} {
		path := tempPath(t)
		require.NoError(t, errors.Join(os.Mkdir(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o600)))
		f := open(path)
		assert.Empty(t, f.words())
		require.NoError(t, f.save("b"))
		assert.Equal(t, words{"b"}, open(path).words())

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
		"too large": func(path string) error { return os.Truncate(path, maxSize+1) },
		"directory": func(path string) error { return errors.Join(os.Remove(path), os.Mkdir(path, 0o700)) },
	} {
		f := open(tempPath(t))
		require.NoError(t, errors.Join(f.save("a"), damage(f.path), f.Sync()), name)
		assert.Equal(t, words{"a"}, open(f.path).words(), name)
	}
}

func TestChangesWaitInMemoryForAFailingDisk(t *testing.T) {
	f := open(tempPath(t))
	require.NoError(t, errors.Join(f.save("first"), os.Mkdir(f.path+".new", 0o700)))
	for i := range maxPending + 1 {
		require.ErrorContains(t, f.save(strconv.Itoa(i)), f.path)
	}
	assert.Len(t, f.reports, 1)
	assert.LessOrEqual(t, len(f.pending), maxPending)
	assert.Equal(t, words{"first"}, open(f.path).words())

	require.NoError(t, errors.Join(os.Remove(f.path+".new"), f.Sync()))
	assert.Len(t, open(f.path).words(), maxPending+2)
}

func TestAFrozenProcessDelaysSavingButBlocksNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := open(tempPath(t))
		frozen, err := TryLock(f.path + ".lock")
		require.NoError(t, err)
		assert.ErrorContains(t, f.save("a"), "another process holds its lock")
		assert.Equal(t, words{"a"}, f.words())

		require.NoError(t, errors.Join(frozen.Close(), f.Sync()))
		assert.Equal(t, words{"a"}, open(f.path).words())
	})
}
