package resourceslice_test

import (
	"os"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func matches(t *testing.T, file, pattern string) (names []string) {
	text, err := os.ReadFile(file)
	require.NoError(t, err)
	for _, match := range regexp.MustCompile(pattern).FindAllSubmatch(text, -1) {
		names = append(names, string(match[1]))
	}
	require.NotEmpty(t, names, file)
	return names
}

func TestEachFaultHasAnErrorAndEachErrorIsInTheManual(t *testing.T) {
	faults := matches(t, "../internal/pool/fault/fault.go", `func \((\w+)\) fault\(\)`)
	assert.ElementsMatch(t, faults, matches(t, "errors.go", `case fault\.(\w+):`))
	assert.Subset(t, matches(t, "../docs/troubleshooting.md", "(?m)^\\| `(\\w+)`"), matches(t, "errors.go", `type (\w+Error) struct`))
}
