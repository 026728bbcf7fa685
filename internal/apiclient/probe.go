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

// ProbeLayout finds out by dry runs whether the server keeps shared counters,
// and where. Render makes a slice that this controller would be allowed to create.
func (c *Client) ProbeLayout(ctx context.Context, render func(body.Body) *resourceapi.ResourceSlice) (feature.Knowledge, error) {
	release, err := c.Acquire(ctx, false)
	if err != nil {
		return feature.Knowledge{}, err
	}
	defer release()

	// JSON, because the Go type of a consumed counter differs between releases.
	var inline body.Spec
	utilruntime.Must(json.Unmarshal([]byte(`{
		"sharedCounters": [{"name": "probe", "counters": {"probe": {"value": "1"}}}],
		"devices": [{"name": "probe", "consumesCounters": [{"counterSet": "probe", "counters": {"probe": {"value": "1"}}}]}]
	}`), &inline))
	try := func(spec body.Spec, layout feature.Layout) (feature.Knowledge, error) {
		sent := body.Encode(spec)
		slice := render(sent)
		slice.Name += "-probe"
		stored, err := c.Create(ctx, slice, true)
		if err != nil {
			return feature.Knowledge{}, fmt.Errorf("find out whether the server stores shared counters: %w", err)
		}
		answers := feature.FromReply(0, sent.Features(), body.Encode(stored.Spec).Features())
		answers.Layout = layout
		return answers, nil
	}

	answers, err := try(body.Spec{Devices: inline.Devices}, feature.Apart)
	if apierrors.IsInvalid(err) {
		return try(inline, feature.Inline)
	}
	return answers, err
}
