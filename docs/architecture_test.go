package docs_test

import (
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var (
	fileName = regexp.MustCompile("`([\\w/-]+\\.(?:go|md))`")
	testName = regexp.MustCompile("`(Test\\w+)`")
)

func TestWhatTheArchitectureNamesExists(t *testing.T) {
	var files []string
	var tests strings.Builder
	repository := os.DirFS("..")
	require.NoError(t, fs.WalkDir(repository, ".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && (path == ".git" || path == "bin"):
			return fs.SkipDir
		case strings.HasSuffix(path, "_test.go"):
			source, err := fs.ReadFile(repository, path)
			require.NoError(t, err)
			tests.Write(source)
		}
		files = append(files, "/"+path)
		return nil
	}))

	page := prose(t, "architecture.md")
	for _, match := range fileName.FindAllStringSubmatch(page, -1) {
		found := slices.ContainsFunc(files, func(file string) bool { return strings.HasSuffix(file, "/"+match[1]) })
		assert.True(t, found, "there is no file %s", match[1])
	}
	for _, match := range testName.FindAllStringSubmatch(page, -1) {
		found := strings.Contains(tests.String(), "func "+match[1]+"(") // A failure must not print all tests.
		assert.True(t, found, "there is no %s", match[1])
	}
}
