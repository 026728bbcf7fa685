package reconcile

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

func TestOnlyBadNewsCutsRetryAfterShort(t *testing.T) {
	var p pacing
	now := time.Unix(1000, 0)
	p.honour(apierrors.NewTooManyRequests("busy", 60), now)
	p.honour(errors.New("another error leaves the pause as it is"), now)
	assert.Equal(t, time.Minute, p.resumeAt(false).Sub(now))
	assert.Equal(t, 3*time.Second, p.resumeAt(true).Sub(now))
}

func TestASlowServerGetsLongerToStoreBadNews(t *testing.T) {
	var p pacing
	for _, seconds := range []time.Duration{3, 6, 12, 24, 48, 48} {
		assert.Equal(t, seconds*time.Second, p.grace())
		p.ended(true, true, true)
	}
	p.ended(false, false, false)
	assert.Equal(t, 3*time.Second, p.grace())
}
