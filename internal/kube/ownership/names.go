package ownership

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

const (
	indexDigits   = 5
	readableChars = 100
	hashBytes     = 10
)

var notAlphanumeric = regexp.MustCompile(`[^a-z0-9]+`)

// SliceName returns the name of a pool's index-th slice.
//
// The index leads because the scheduler tries slices in name order, and because
// upstream's controller recognises slices by it. The middle is for people. The
// hash makes the name unique, so a repeated create cannot make a second slice.
func (s Scope) SliceName(pool string, index int) string {
	identity := []string{s.driver, s.NodeName(), pool}
	if s.owner != nil {
		identity = append(identity, groupKind(s.owner.APIVersion, s.owner.Kind).String(), s.owner.Name)
	}
	hash := sha256.Sum256([]byte(strings.Join(identity, "\x00")))

	readable := notAlphanumeric.ReplaceAllString(strings.ToLower(s.driver+"-"+pool), "-")
	readable = strings.Trim(readable[:min(len(readable), readableChars)], "-")
	return fmt.Sprintf("%0*x-%s-%x", indexDigits, index, readable, hash[:hashBytes])
}

// SliceIndex returns the index that a slice's name starts with, or -1.
func SliceIndex(name string) int {
	digits, _, found := strings.Cut(name, "-")
	index, err := strconv.ParseUint(digits, 16, 31)
	if !found || len(digits) != indexDigits || err != nil {
		return -1
	}
	return int(index)
}
