package filtering

import (
	"context"
	"errors"
	"fmt"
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
	first := s.Run(t.Context(), "p", pool("a b c"), nil, rules, Health{})
	assert.Equal(t, []target.Withholding{{Device: "a", Reason: "a rule"}, {Device: "b", Reason: "broken"}}, first.Withheld)
	assert.Equal(t, []string{"b"}, first.Failure.Withheld)
	assert.NotContains(t, first.Devices[0][0].Decode().Attributes, resourceapi.QualifiedName("serial"), "a withheld device may stay published")

	assert.Equal(t, first.Withheld, s.Run(t.Context(), "p", pool("a b c"), nil, rules, Health{}).Withheld)
	s.Run(t.Context(), "p", pool("a b+ c d"), Taints{"c": {fixture.Unhealthy.Key: &fixture.Unhealthy}}, rules, Health{})
	assert.Equal(t, "abc"+"bcd", asked)
	s.Run(t.Context(), "p", pool("a"), nil, recording(&asked, 0), Health{})
	assert.Equal(t, "abcbcd"+"a", asked)
}

func TestSlowRulesRunInInstalments(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s Screen
		var asked string
		rules, sick := recording(&asked, 600*time.Millisecond), Taints{"e": {fixture.Unhealthy.Key: &fixture.Unhealthy}}
		first := s.Run(t.Context(), "p", pool("a b c d e"), sick, rules, Health{})
		require.True(t, first.Unfinished)
		assert.Equal(t, "ab", asked)
		assert.True(t, first.Devices[0][4].Blocked(), "a taint does not wait for rules")

		assert.True(t, s.Run(t.Context(), "p", pool("a b c d e"), sick, rules, Health{}).Unfinished)
		assert.False(t, s.Run(t.Context(), "p", pool("a b c d e"), sick, rules, Health{}).Unfinished)
		assert.Equal(t, "abcde", asked)
	})
}

func TestHealthTaintsCostNoVerdictAndSurviveTheRules(t *testing.T) {
	var s Screen
	calls := 0
	rules := &Rules{Decide: func(_ context.Context, _ string, device *resourceapi.Device) (string, error) {
		calls, device.Taints = calls+1, nil
		return "", nil
	}}
	bodies := []body.Body{body.Encode(body.Spec{Devices: []resourceapi.Device{fixture.Device("a"), fixture.Partition("part", "gpu", 1, 1)}})}
	mild, strict := fixture.Unhealthy, fixture.Unhealthy
	mild.Effect, strict.Effect = resourceapi.DeviceTaintEffectNoSchedule, resourceapi.DeviceTaintEffectNoExecute
	type taints = map[string][]resourceapi.DeviceTaint

	s.Run(t.Context(), "p", bodies, nil, rules, Health{})
	for _, test := range []struct {
		health  Health
		a, part []resourceapi.DeviceTaint
	}{
		{Health{Devices: taints{"a": {mild}}}, []resourceapi.DeviceTaint{mild}, nil},
		{Health{Devices: taints{"part": {mild}}, CounterSets: taints{"gpu": {strict}}}, nil, []resourceapi.DeviceTaint{strict}},
		{Health{Devices: taints{"part": {strict}}, CounterSets: taints{"gpu": {mild}}}, nil, []resourceapi.DeviceTaint{strict}},
		{Health{}, nil, nil},
	} {
		patched := s.Run(t.Context(), "p", bodies, nil, rules, test.health)
		assert.True(t, patched.Replaced)
		assert.Equal(t, 2, calls)
		for _, r := range []Result{patched, new(Screen).Run(t.Context(), "p", bodies, nil, nil, test.health)} {
			assert.Equal(t, test.a, r.Devices[0][0].Taints())
			assert.Equal(t, test.part, r.Devices[0][1].Taints())
		}
	}
}

func TestAWarningDoesNotOverfillADevicesTaints(t *testing.T) {
	device := fixture.Device("a")
	for i := range resourceapi.DeviceTaintsMaxLength {
		device.Taints = append(device.Taints, resourceapi.DeviceTaint{Key: fmt.Sprint("k", i), Effect: resourceapi.DeviceTaintEffectNone})
	}
	health := Health{Devices: map[string][]resourceapi.DeviceTaint{"a": {{Key: "heat", Effect: resourceapi.DeviceTaintEffectNone}}}}
	assert.Equal(t, device.Taints, health.apply(body.EncodeDevice(&device)).Taints())
}
