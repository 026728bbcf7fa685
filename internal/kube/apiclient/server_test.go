package apiclient

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/slicekeeper/slicekeeper/internal/pool/feature"
)

var taintsAreOff = feature.Knowledge{Current: feature.Taints, Dropped: feature.Taints}

func TestAnAnswerIsReliedOnUntilTheServerMayHaveChanged(t *testing.T) {
	for name, test := range map[string]struct {
		before, after func(*Server)
		current       bool
	}{
		"recent":                        {after: func(*Server) { time.Sleep(answerLifetime - 1) }, current: true},
		"old":                           {after: func(*Server) { time.Sleep(answerLifetime) }},
		"doubted":                       {after: (*Server).Doubt},
		"the watch has broken since":    {after: func(s *Server) { s.SetConnected(false) }},
		"given while the watch is down": {before: func(s *Server) { s.SetConnected(false) }},
		"asked before it came back":     {before: func(s *Server) { s.SetConnected(true) }},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := NewServer()
				_, connection := s.Knowledge()
				if test.before != nil {
					test.before(s)
				}
				if s.Learn(taintsAreOff, connection); test.after != nil {
					test.after(s)
				}
				known, _ := s.Knowledge()
				assert.Equal(t, test.current, known.Off().Has(feature.Taints))
			})
		})
	}
}
