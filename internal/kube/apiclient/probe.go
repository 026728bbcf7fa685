package apiclient

import (
	"context"
	"fmt"
	"slices"

	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/json"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"

	"github.com/slicekeeper/slicekeeper/internal/pool/body"
	"github.com/slicekeeper/slicekeeper/internal/pool/feature"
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
	answers, err := c.probe(ctx, body.Encode(body.Spec{Devices: inline.Devices}), render)
	if apierrors.IsInvalid(err) {
		layout = feature.Inline
		answers, err = c.probe(ctx, body.Encode(inline), render)
	}
	if err != nil {
		return feature.Knowledge{}, fmt.Errorf("find out whether the server stores shared counters: %w", err)
	}
	answers.Layout = layout
	return answers, nil
}

// ProbeGates finds out by a dry run which gated fields of some content the server keeps in a new slice.
func (c *Client) ProbeGates(ctx context.Context, content body.Body, render Render) (feature.Knowledge, error) {
	answers, err := c.probe(ctx, content, render)
	if off := BlamedGates(err, content); off != 0 {
		return feature.Knowledge{Current: off, Dropped: off}, nil
	}
	return answers, err
}

// Canary returns content that uses a gate as some other content does, and has
// nothing else of it. A policy that alters certain devices leaves it alone, so
// if it loses the gate's fields, the gate is off.
func Canary(gate feature.Set, like body.Body) body.Body {
	spec := body.Spec{NodeSelector: like.Header().NodeSelector}
	example := slices.IndexFunc(like.Devices(), func(d body.Device) bool { return d.Features().Has(gate) })
	device := resourceapi.Device{Name: "probe"}
	switch {
	case gate == feature.PartitionableDevices: // By itself, a counter set suits every layout.
		spec.SharedCounters = []resourceapi.CounterSet{{Name: "probe", Counters: map[string]resourceapi.Counter{"probe": {}}}}
		return body.Encode(spec)
	case example < 0:
		spec.SharedCounters = like.Header().SharedCounters
		return body.Encode(spec)
	case gate == feature.Taints:
		device.Taints = []resourceapi.DeviceTaint{
			{Key: "slicekeeper/probe", Effect: resourceapi.DeviceTaintEffectNoSchedule},
			{Key: "slicekeeper/probe", Effect: resourceapi.DeviceTaintEffectNoExecute},
		}
	case gate == feature.ListAttributes:
		device.Attributes = map[resourceapi.QualifiedName]resourceapi.DeviceAttribute{"probe": {IntValues: []int64{1}}}
	default:
		device = like.Devices()[example].Without(feature.Taints).Decode()
		device.Name, device.Attributes = "probe", nil
		device.NodeName, device.NodeSelector, device.AllNodes = nil, nil, nil
	}
	spec.Devices = []resourceapi.Device{device}
	return body.Encode(spec)
}

func (c *Client) probe(ctx context.Context, sent body.Body, render Render) (feature.Knowledge, error) {
	release, err := c.Acquire(ctx, false)
	if err != nil {
		return feature.Knowledge{}, err
	}
	defer release()

	slice := render(sent)
	slice.Name += "-probe"
	stored, err := c.Create(ctx, slice, true)
	if err != nil {
		return feature.Knowledge{}, err
	}
	return feature.FromReply(0, sent.Features(), body.Encode(stored.Spec).Features()), nil
}
