package filtering

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	resourceapi "k8s.io/api/resource/v1"

	"github.com/slicekeeper/slicekeeper/internal/pool/body"
	"github.com/slicekeeper/slicekeeper/internal/pool/target"
	"github.com/slicekeeper/slicekeeper/internal/testcluster/fixture"
)

func pool(words string) []body.Body { return []body.Body{body.Encode(fixture.Sketch(words))} }

// recording returns rules that withhold "a", fail on "b", and note what they are asked about.
func recording(asked *string, delay time.Duration) *Rules {
	return &Rules{Decide: func(_ context.Context, _ string, device *resourceapi.Device) (string, error) {
		time.Sleep(delay)
		*asked += device.Name
		delete(device.Attributes, "serial")
		return map[string]string{"a": "a rule"}[device.Name], map[string]error{"b": errors.New("broken")}[device.Name]
	}}
}

func TestAVerdictIsKeptUntilTheDeviceOrTheRulesChange(t *testing.T) {
	var s Screen
	var asked string
	rules := recording(&asked, 0)
	first := s.Run(t.Context(), "p", pool("a b c"), nil, rules)
	assert.Equal(t, []target.Withholding{{Device: "a", Reason: "a rule"}, {Device: "b", Reason: "broken"}}, first.Withheld)
	assert.Equal(t, []string{"b"}, first.Failure.Withheld)
	assert.NotContains(t, first.Devices[0][0].Decode().Attributes, resourceapi.QualifiedName("serial"), "a withheld device may stay published")

	assert.Equal(t, first.Withheld, s.Run(t.Context(), "p", pool("a b c"), nil, rules).Withheld)
	s.Run(t.Context(), "p", pool("a b+ c d"), Taints{"c": {fixture.Unhealthy.Key: &fixture.Unhealthy}}, rules)
	assert.Equal(t, "abc"+"bcd", asked)
	s.Run(t.Context(), "p", pool("a"), nil, recording(&asked, 0))
	assert.Equal(t, "abcbcd"+"a", asked)
}

func TestSlowRulesRunInInstalments(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s Screen
		var asked string
		rules, sick := recording(&asked, 600*time.Millisecond), Taints{"e": {fixture.Unhealthy.Key: &fixture.Unhealthy}}
		first := s.Run(t.Context(), "p", pool("a b c d e"), sick, rules)
		require.True(t, first.Unfinished)
		assert.Equal(t, "ab", asked)
		assert.True(t, first.Devices[0][4].Blocked(), "a taint does not wait for rules")

		assert.True(t, s.Run(t.Context(), "p", pool("a b c d e"), sick, rules).Unfinished)
		assert.False(t, s.Run(t.Context(), "p", pool("a b c d e"), sick, rules).Unfinished)
		assert.Equal(t, "abcde", asked)
	})
}
