package reconcile

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

func TestOnlyBadNewsCutsRetryAfterShort(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var p pacing
		p.honour(apierrors.NewTooManyRequests("busy", 60))
		p.honour(errors.New("another error leaves the pause as it is"))
		assert.Equal(t, time.Minute, time.Until(p.resumeAt(false)))
		assert.Equal(t, 3*time.Second, time.Until(p.resumeAt(true)))
	})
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
