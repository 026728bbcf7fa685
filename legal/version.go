package legal

import (
	"cmp"
	"regexp"
	"strings"
)

// maxDigits is the longest number in a version that every server and scheduler takes.
const maxDigits = 18

var (
	// numbered splits text into up to three numbers and the rest.
	numbered = regexp.MustCompile(`(?s)^[vV]?(\d+)(?:\.(\d+))?(?:\.(\d+))?(.*)$`)
	// suffix is a legal pre-release, legal build metadata, or both.
	suffix = regexp.MustCompile(`^(-` + preRelease + `(\.` + preRelease + `)*)?(\+[\dA-Za-z-]+(\.[\dA-Za-z-]+)*)?$`)
)

const preRelease = `(0|[1-9]\d{0,17}|\d*[A-Za-z-][\dA-Za-z-]*)`

// Version returns a value for a version attribute: a semantic version of at most
// 64 bytes. It loses a leading "v" and leading zeros, and gains missing numbers.
// Whatever else is not legal after the numbers becomes build metadata, which
// selectors ignore when they compare versions.
//
// It reports false unless the text starts with a number, and the first three have
// at most 18 digits each. Leave the attribute out then, or use [String]: a
// version that is made up would match selectors that it should not. Do the same
// for hexadecimal text such as 0x8000, of which only the leading digits count.
func Version(text string) (string, bool) {
	parts := numbered.FindStringSubmatch(strings.TrimSpace(text))
	if parts == nil {
		return "", false
	}
	numbers, rest := parts[1:4], parts[4]
	for i, number := range numbers {
		if numbers[i] = cmp.Or(strings.TrimLeft(number, "0"), "0"); len(numbers[i]) > maxDigits {
			return "", false
		}
	}
	core := strings.Join(numbers, ".")
	if suffix.MatchString(rest) && len(core+rest) <= maxValue {
		return core + rest, true
	}
	build := strings.Trim(notLabel.ReplaceAllString(rest, "."), ".")
	build = strings.TrimRight(build[:min(len(build), maxValue-len(core)-len("+"))], ".")
	return strings.TrimSuffix(core+"+"+build, "+"), true
}
