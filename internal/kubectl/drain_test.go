package kubectl

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	resourceapi "k8s.io/api/resource/v1"

	"github.com/slicekeeper/slicekeeper/internal/kubectl/taintrule"
)

// ward is a server with the device a/x. Its claims go one look after that has a NoExecute taint.
type ward struct {
	mu     sync.Mutex
	claims []*resourceapi.ResourceClaim
	rule   *taintrule.Rule
}

func (s *ward) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var answer any
	switch {
	case r.Method == http.MethodPost:
		s.rule = &taintrule.Rule{}
		fallthrough
	case r.Method == http.MethodPatch:
		_ = json.NewDecoder(r.Body).Decode(s.rule)
		answer = s.rule
	case r.URL.Path == slicesPath:
		answer = json.RawMessage(`{"items": [` + oneSlice + `]}`)
	case path.Base(r.URL.Path) == "resourceclaims":
		answer = map[string]any{"items": s.claims}
		if s.effect() == resourceapi.DeviceTaintEffectNoExecute {
			s.claims = nil
		}
	default:
		rules := []*taintrule.Rule{}
		if s.rule != nil {
			rules = append(rules, s.rule)
		}
		answer = map[string]any{"apiVersion": "resource.k8s.io/v1", "kind": "DeviceTaintRuleList", "items": rules}
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(answer)
}

func (s *ward) effect() resourceapi.DeviceTaintEffect {
	if s.rule == nil {
		return ""
	}
	return s.rule.Spec.Taint.Effect
}

func (s *ward) drain(t *testing.T, stdin io.Reader, args ...string) (output string, status int) {
	server := httptest.NewServer(s)
	defer server.Close()
	var out strings.Builder
	args = append([]string{"drain", "a/x", "--kubeconfig", os.DevNull, "--server", server.URL}, args...)
	status = Run(t.Context(), "", args, Streams{In: stdin, Out: &out, Err: &out})
	return words(out.String()), status
}

// hesitant lets the claim "late" arrive before its first answer.
type hesitant struct {
	io.Reader
	server *ward
	once   sync.Once
}

func (h *hesitant) Read(p []byte) (int, error) {
	h.once.Do(func() {
		h.server.mu.Lock()
		defer h.server.mu.Unlock()
		h.server.claims = append(h.server.claims, claim("late", "x"))
	})
	return h.Reader.Read(p)
}

func TestADrainEvictsNoPodThatItHasNotAskedAbout(t *testing.T) {
	for answers, want := range map[string]struct {
		effect resourceapi.DeviceTaintEffect
		text   string
	}{
		"n\n":    {"", "nothing was evicted; answer yes"},
		"y\nn\n": {resourceapi.DeviceTaintEffectNoSchedule, "nothing was evicted, but the cordon stays"},
		"y\ny\n": {resourceapi.DeviceTaintEffectNoExecute, "OUTCOME p/x ns/late ns/late evicted"},
	} {
		server := &ward{claims: []*resourceapi.ResourceClaim{claim("early", "x")}}
		output, status := server.drain(t, &hesitant{Reader: strings.NewReader(answers), server: server})
		assert.Contains(t, output, want.text)
		assert.Equal(t, want.effect, server.effect(), output)
		assert.Equal(t, want.effect == resourceapi.DeviceTaintEffectNoExecute, status == 0, output)
	}
}

func TestADrainForetellsWhatTheEvictionControllerDoes(t *testing.T) {
	type tolerations = []resourceapi.DeviceToleration
	tolerate := func(effect resourceapi.DeviceTaintEffect, seconds *int64) resourceapi.DeviceToleration {
		return resourceapi.DeviceToleration{Operator: resourceapi.DeviceTolerationOpExists, Effect: effect, TolerationSeconds: seconds}
	}
	const evict = resourceapi.DeviceTaintEffectNoExecute
	for name, test := range map[string]struct {
		tolerations  tolerations
		admin, waits bool
		outcome      string
	}{
		"no toleration":        {outcome: "evicted", waits: true},
		"of no stated effect":  {tolerations: tolerations{tolerate("", nil)}, outcome: "evicted", waits: true},
		"for a time":           {tolerations: tolerations{tolerate(evict, new(int64(600))), tolerate(evict, new(int64(90)))}, outcome: "evicted after 90s", waits: true},
		"for no time":          {tolerations: tolerations{tolerate(evict, new(int64(-1)))}, outcome: "evicted", waits: true},
		"for good":             {tolerations: tolerations{tolerate(evict, new(int64(90))), tolerate(evict, nil)}, outcome: "tolerates the taint", waits: true},
		"a monitor":            {admin: true, outcome: "evicted", waits: true},
		"a monitor that stays": {admin: true, tolerations: tolerations{tolerate(evict, nil)}, outcome: "tolerates the taint"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := claim("c", "x")
			result := &c.Status.Allocation.Devices.Results[0]
			result.Tolerations, result.AdminAccess = test.tolerations, &test.admin
			output, status := (&ward{claims: []*resourceapi.ResourceClaim{c}}).drain(t, nil, "--yes")
			assert.Zero(t, status)
			assert.Contains(t, output, "ns/c ns/c "+test.outcome+" Unlike")
			assert.Equal(t, test.waits, strings.Contains(output, "Waiting for claim ns/c"), output)
		})
	}
}
