// Package printable keeps text that others wrote from controlling a terminal.
package printable

import (
	"fmt"
	"strings"
	"unicode"
)

// Text spells out control characters as JSON does, apart from newlines and tabs.
func Text(text string) string {
	var out strings.Builder
	out.Grow(len(text))
	for _, r := range text {
		if controls(r) && r != '\n' && r != '\t' {
			fmt.Fprintf(&out, `\u%04x`, r)
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}

func controls(r rune) bool {
	return unicode.IsControl(r) || r > unicode.MaxLatin1 && unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

var flatten = strings.NewReplacer("\n", " ", "\t", " ")

// Line is [Text] on one line, and in one cell of a table.
func Line(text string) string { return flatten.Replace(Text(text)) }

// Block is [Text] with all lines but the first indented, so that none passes for a message of its own.
func Block(text string) string {
	return strings.ReplaceAll(Text(strings.TrimRight(text, "\n")), "\n", "\n  ")
}
