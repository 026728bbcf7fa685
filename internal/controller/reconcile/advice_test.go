package reconcile

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestOnlyFailuresInARowMakeAdviceUnavailable(t *testing.T) {
	var a advice
	errLost := errors.New("connection reset")
	for range 2 {
		assert.False(t, a.worthRetrying(t.Context(), nil))
		for range maxDryRunFailures - 1 {
			assert.True(t, a.worthRetrying(t.Context(), errLost))
		}
	}
	assert.False(t, a.worthRetrying(t.Context(), errLost))
	assert.True(t, a.unavailable)
}
