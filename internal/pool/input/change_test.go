package input

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/slicekeeper/slicekeeper/internal/pool/body"
	"github.com/slicekeeper/slicekeeper/internal/testcluster/fixture"
)

func TestCompare(t *testing.T) {
	content := func(sketch string) (bodies []body.Body) {
		for words := range strings.SplitSeq(sketch, "|") {
			bodies = append(bodies, body.Encode(fixture.Sketch(words)))
		}
		return bodies
	}
	for _, test := range []struct {
		before, after string
		want          Change
	}{
		{"a|b", "a+|b", Change{}},
		{"a|b", "b|a", Change{}},
		{"a!|b", "a|b", Change{}},
		{"a|b", "a|b!", Change{Sickened: true}},
		{"a!", "a!*", Change{Sickened: true}},
		{"a|b", "b! a", Change{Sickened: true}},
		{"a|b", "a", Change{Left: []string{"b"}}},
		{"a|b", "a|c!", Change{Left: []string{"b"}, Arrived: []string{"c"}}},
	} {
		assert.Equal(t, test.want, Compare(content(test.before), content(test.after)), "from %s to %s", test.before, test.after)
	}
}
