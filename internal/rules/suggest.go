package rules

import (
	"fmt"
	"slices"
	"strings"
)

// didYouMean returns the end of a message that offers the nearest of the known
// names, or nothing if none is near enough for a slip of the hand.
func didYouMean(name string, known []string) string {
	suggestion, least := "", min(2, len(name)/3)+1
	for _, candidate := range slices.Sorted(slices.Values(known)) {
		if d := distance(strings.ToLower(name), strings.ToLower(candidate)); d < least {
			suggestion, least = fmt.Sprintf("; did you mean %q?", candidate), d
		}
	}
	return suggestion
}

// distance counts the bytes to add, drop, replace or swap to turn a into b.
func distance(a, b string) int {
	older, old, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		older, old, row = old, row, older
		row[0] = i + 1
		for j := range len(b) {
			row[j+1] = min(row[j], old[j+1], old[j]) + 1
			if a[i] == b[j] {
				row[j+1] = min(row[j+1], old[j])
			} else if i > 0 && j > 0 && a[i] == b[j-1] && a[i-1] == b[j] {
				row[j+1] = min(row[j+1], older[j-1]+1)
			}
		}
	}
	return row[len(b)]
}
