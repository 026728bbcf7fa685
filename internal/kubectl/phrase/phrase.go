// Package phrase words the parts that the plugin's messages share.
package phrase

import (
	"fmt"
	"strings"
)

// maxNamed bounds the names in a message.
const maxNamed = 5

// Some lists the first few names, and counts the rest.
func Some(names []string) string {
	if len(names) <= maxNamed {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:maxNamed], ", "), len(names)-maxNamed)
}

// Count puts a number before a noun whose plural ends in s.
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
