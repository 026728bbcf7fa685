package rulebook

import (
	"errors"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/slicekeeper/slicekeeper/internal/pool/body"
	"github.com/slicekeeper/slicekeeper/internal/pool/input"
	"github.com/slicekeeper/slicekeeper/internal/testcluster/fixture"
)

// edition is called by its one source.
type edition struct {
	name string
	hold error
	busy bool
	// kept has the devices of each call of Keep.
	kept [][]string
}

func (e *edition) Holds(string) error { return e.hold }
func (e *edition) Report() Report     { return Report{Sources: []Source{{Name: e.name}}} }
func (e *edition) Keep(_ string, devices sets.Set[string]) bool {
	e.kept = append(e.kept, sets.List(devices))
	return !e.busy
}

func adopt(b *Book, e *edition) *edition {
	b.Propose(e)
	b.Adopt()
	return e
}

func devices(sketch string) *input.Input {
	return &input.Input{Bodies: []body.Body{body.Encode(fixture.Sketch(sketch))}}
}

func TestAHoldLastsUntilTheNextEditionIsAdopted(t *testing.T) {
	b, broken := New(), errors.New("broken")
	adopt(b, &edition{hold: broken})
	b.Propose(&edition{})
	assert.Equal(t, broken, b.Holds("p"))
	b.Adopt()
	assert.NoError(t, b.Holds("p"))
}

func TestAnEditionIsReportedOnceItHasSeenAllPools(t *testing.T) {
	b, pools, in := New(), slices.Values([]string{"p", "q"}), devices("a")
	old := adopt(b, &edition{name: "old"})
	b.Passed("p", in)
	assert.Empty(t, b.Report(pools))
	b.Passed("q", in)
	assert.Equal(t, old.Report(), b.Report(pools))

	next := adopt(b, &edition{name: "next"})
	b.Passed("p", in)
	next.busy = true
	b.Passed("q", in)
	assert.Equal(t, old.Report(), b.Report(pools))
	next.busy = false
	b.Passed("q", in)
	assert.Equal(t, next.Report(), b.Report(pools))
}

func TestAnEditionHearsOfEachInputOnce(t *testing.T) {
	b := New()
	e, first := adopt(b, &edition{}), devices("a b")
	for _, in := range []*input.Input{first, first, devices("a"), nil} {
		b.Passed("p", in)
	}
	assert.Equal(t, [][]string{{"a", "b"}, {"a"}, {}}, e.kept)
}
