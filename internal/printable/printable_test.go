package printable

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestNothingControlsTheTerminal(t *testing.T) {
	for text, want := range map[string]string{
		"größe 80Gi":      "größe 80Gi",
		"\x1b[2J\r\a\x7f": `\u001b[2J\u000d\u0007\u007f`,
		"\u009b31m":       `\u009b31m`,
		"\x9b31m":         "\ufffd31m",
		"a\u202eb\u2028":  `a\u202eb\u2028`,
		"a\nb\tc":         "a b c",
	} {
		assert.Equal(t, want, Line(text))
	}
	assert.Equal(t, "a\n  error: b", Block("a\nerror: b\n"))
}
