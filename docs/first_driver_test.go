package docs_test

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// shownFile matches a code block that follows the name of its file.
var shownFile = regexp.MustCompile("(?ms)^`([\\w./]+)`:\n\n```\\w+\n(.*?)^```$")

// test/integration runs the page's commands.
func TestTheFirstDriverIsTheMinimalExample(t *testing.T) {
	page, err := os.ReadFile("first-driver.md")
	require.NoError(t, err)
	files := shownFile.FindAllStringSubmatch(string(page), -1)
	require.NotEmpty(t, files)
	for _, file := range files {
		name, shown := file[1], file[2]
		source, err := os.ReadFile(filepath.Join("../examples/minimal", name))
		require.NoError(t, err)
		assert.Equal(t, string(source), shown, "the page's copy of %s", name)
	}
}
