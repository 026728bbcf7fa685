package apiclient

import (
	"context"
	"fmt"

	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/json"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"

	"github.com/slicekeeper/slicekeeper/internal/body"
	"github.com/slicekeeper/slicekeeper/internal/feature"
)

// Render makes a slice that this controller would be allowed to create.
type Render func(body.Body) *resourceapi.ResourceSlice

// ProbeLayout finds out by dry runs whether the server keeps shared counters, and where.
func (c *Client) ProbeLayout(ctx context.Context, render Render) (feature.Knowledge, error) {
	// JSON, because the Go type of a consumed counter differs between releases.
	var inline body.Spec
	utilruntime.Must(json.Unmarshal([]byte(`{
		"sharedCounters": [{"name": "probe", "counters": {"probe": {"value": "1"}}}],
		"devices": [{"name": "probe", "consumesCounters": [{"counterSet": "probe", "counters": {"probe": {"value": "1"}}}]}]
	}`), &inline))

	layout := feature.Apart
	answers, err := c.probe(ctx, body.Spec{Devices: inline.Devices}, render)
	if apierrors.IsInvalid(err) {
		layout = feature.Inline
		answers, err = c.probe(ctx, inline, render)
	}
	if err != nil {
		return feature.Knowledge{}, fmt.Errorf("find out whether the server stores shared counters: %w", err)
	}
	answers.Layout = layout
	return answers, nil
}

// ProbeTaints finds out by a dry run whether the server keeps the taints of a new slice.
func (c *Client) ProbeTaints(ctx context.Context, render Render) (feature.Knowledge, error) {
	device := resourceapi.Device{Name: "probe", Taints: []resourceapi.DeviceTaint{{Key: "probe", Effect: resourceapi.DeviceTaintEffectNoSchedule}}}
	answers, err := c.probe(ctx, body.Spec{Devices: []resourceapi.Device{device}}, render)
	if err != nil {
		return feature.Knowledge{}, fmt.Errorf("find out whether the server stores taints: %w", err)
	}
	return answers, nil
}

func (c *Client) probe(ctx context.Context, spec body.Spec, render Render) (feature.Knowledge, error) {
	release, err := c.Acquire(ctx, false)
	if err != nil {
		return feature.Knowledge{}, err
	}
	defer release()

	sent := body.Encode(spec)
	slice := render(sent)
	slice.Name += "-probe"
	stored, err := c.Create(ctx, slice, true)
	if err != nil {
		return feature.Knowledge{}, err
	}
	return feature.FromReply(0, sent.Features(), body.Encode(stored.Spec).Features()), nil
}
