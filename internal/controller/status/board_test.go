package status

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var errDown = errors.New("down")

func published(revision, version uint64) Outcome {
	return Outcome{Revision: revision, Version: version, State: Published, Final: true}
}

func TestAPoolIsSettledOnlyByAnOutcomeOfItsNewestRevisionAndView(t *testing.T) {
	b := New(Conditions{Submitted: true})
	b.Revised("p", Submission{Revision: 1})
	b.Revised("p", Submission{Revision: 2})
	b.Record("p", published(1, 10), nil)
	require.Error(t, b.Ready(), "an older revision")

	assert.True(t, b.Changed("p", 11))
	b.Record("p", published(2, 10), nil)
	require.Error(t, b.Ready(), "an older view")

	b.Record("p", published(2, 11), nil)
	assert.False(t, b.Changed("p", 11), "the pass has seen that")
	assert.NoError(t, b.Ready())
}

func TestBadNewsLastsUntilAPassOverItFindsNone(t *testing.T) {
	b := New(Conditions{})
	urgent := func() bool { return b.Needs("p").BadNews }
	b.Revised("p", Submission{Revision: 2, BadNews: true})
	b.Revised("p", Submission{Revision: 3})
	b.Record("p", published(1, 0), nil)
	assert.True(t, urgent())
	b.Record("p", Outcome{Revision: 3, BadNews: true}, nil)
	assert.True(t, urgent())
	b.Record("p", Outcome{Revision: 3}, nil)
	assert.False(t, urgent())
}

func TestWaitLooksAgainAfterTheWatchWasDown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, waited := New(Conditions{Watch: errDown}), make(chan error, 1)
		b.Revised("p", Submission{Revision: 1})
		b.Record("p", published(1, 1), nil)
		go func() { waited <- b.Wait(t.Context()) }()
		synctest.Wait()

		b.Changed("p", 2)
		b.Update(func(c *Conditions) { c.Watch = nil })
		synctest.Wait()
		require.Empty(t, waited)

		b.Record("p", Outcome{Revision: 1, Version: 2, State: Failed, Final: true}, []Problem{{Err: errDown}})
		assert.ErrorIs(t, <-waited, errDown)
	})
}

func TestAProblemIsReportedOnceForAsLongAsItLasts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, reports := New(Conditions{}), make(chan string, 10)
		go b.Deliver(t.Context(), func(_ context.Context, err error, _ string) { reports <- err.Error() })
		fail := func(kind, text string) {
			b.Record("p", Outcome{Revision: 1}, []Problem{{Kind: kind, Err: errors.New(text)}})
		}
		b.Revised("p", Submission{Revision: 1})
		fail("outage", "1")
		fail("other", "2")
		fail("outage", "in other words")
		fail("", "not for the handler")
		b.Record("p", published(1, 0), nil)
		fail("outage", "3")

		synctest.Wait()
		require.Len(t, reports, 3)
		assert.Equal(t, "123", <-reports+<-reports+<-reports)
	})
}
