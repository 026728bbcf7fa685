package status

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestJoinPoolsIsLikeErrorsJoinForAFew(t *testing.T) {
	errs := []error{errors.New("a\nb"), nil, errors.New("c")}
	assert.EqualError(t, JoinPools(errs...), errors.Join(errs...).Error())
	assert.NoError(t, JoinPools(nil, nil))
}

func TestJoinPoolsKeepsTheStartOfAnErrorThatIsTooLong(t *testing.T) {
	many := JoinPools(slices.Repeat([]error{errors.New(strings.Repeat("x", 9))}, maxJoinedBytes)...)
	text := JoinPools(context.DeadlineExceeded, many).Error()
	assert.InDelta(t, maxJoinedBytes, len(text), 30)
	assert.True(t, strings.HasSuffix(text, "x\nand at least 1 more"))
}
