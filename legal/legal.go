// Package legal turns text that hardware reports into names and values that a
// ResourceSlice can hold.
//
// Text that is already legal comes back unchanged. A name or a string that has to
// change gets a suffix with 40 bits of a hash of the original, so different ones
// stay different unless those bits collide, or one is the result for the other.
//
// The result for an input never changes between releases of this module: a device
// that is renamed while in use can be allocated a second time. That is why this
// package spells out its rules, and does not follow those of a Kubernetes library.
package legal

import (
	"crypto/sha256"
	"encoding/base32"
	"regexp"
	"strings"
	"unicode/utf8"

	resourceapi "k8s.io/api/resource/v1"
)

const (
	maxLabel      = 63
	maxIdentifier = 32
	maxValue      = 64
)

var (
	label         = regexp.MustCompile(`^[a-z0-9]([a-z0-9-]*[a-z0-9])?$`)
	identifier    = regexp.MustCompile(`^[A-Za-z_]\w*$`)
	notLabel      = regexp.MustCompile(`[^A-Za-z0-9]+`)
	notIdentifier = regexp.MustCompile(`\W+`)
	domain        = regexp.MustCompile(`^[A-Za-z0-9]([A-Za-z0-9-]*[A-Za-z0-9])?(\.[A-Za-z0-9]([A-Za-z0-9-]*[A-Za-z0-9])?)*$`)

	hashEncoding = base32.NewEncoding("abcdefghijklmnopqrstuvwxyz234567")
)

// DeviceName returns a name for a device, a counter set or a counter: at most 63
// lower-case letters, digits and inner hyphens.
func DeviceName(text string) string {
	if len(text) <= maxLabel && label.MatchString(text) {
		return text
	}
	stem := strings.ToLower(notLabel.ReplaceAllString(text, "-"))
	return withHash(strings.Trim(stem, "-"), "-", text, maxLabel)
}

// AttributeName returns a name for an attribute or a capacity: at most 32 letters,
// digits and underscores, with no digit first. A legal domain and its slash are kept.
func AttributeName(text string) resourceapi.QualifiedName {
	prefix, name := "", text
	if before, after, found := strings.Cut(text, "/"); found && len(before) <= maxLabel && domain.MatchString(before) {
		prefix, name = before+"/", after
	}
	if len(name) > maxIdentifier || !identifier.MatchString(name) {
		stem := notIdentifier.ReplaceAllString(name, "_")
		if !identifier.MatchString(stem) {
			stem = "_" + stem
		}
		name = withHash(stem, "_", name, maxIdentifier)
	}
	return resourceapi.QualifiedName(prefix + name)
}

// String returns a value for a string attribute: at most 64 bytes of valid UTF-8.
func String(text string) string {
	if len(text) <= maxValue && utf8.ValidString(text) {
		return text
	}
	return withHash(strings.ToValidUTF8(text, "?"), "-", text, maxValue)
}

// withHash returns as much of a stem as fits in limit bytes beside a hash of the original.
func withHash(stem, separator, original string, limit int) string {
	sum := sha256.Sum256([]byte(original))
	hash := hashEncoding.EncodeToString(sum[:5])
	if stem == "" {
		return hash
	}
	stem = stem[:min(len(stem), limit-len(separator)-len(hash))]
	// The cut may have split a character.
	return strings.TrimRight(strings.ToValidUTF8(stem, ""), separator) + separator + hash
}
