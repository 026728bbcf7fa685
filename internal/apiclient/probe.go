package apiclient

import (
	"context"
	"fmt"
	"sync"
	"time"

	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/json"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"

	"github.com/slicekeeper/slicekeeper/internal/body"
)

// Support is how a server treats a feature.
type Support int

const (
	// Kept means that the fields are stored. For counters it also means that
	// they go in slices of their own.
	Kept Support = iota
	// KeptInline means that counters are stored, but only beside their devices.
	KeptInline
	// Dropped means that the fields are silently removed.
	Dropped
)

// answerLifetime bounds how long a mixed control plane can mislead us.
const answerLifetime = 5 * time.Minute

// Render makes a slice that this controller would be allowed to create.
type Render func(body.Body) *resourceapi.ResourceSlice

// Prober learns what the server supports from dry runs. Its version would not
// tell: feature gates, emulation and vendors' suffixes all get in the way.
type Prober struct {
	client *Client

	mu               sync.Mutex
	suspended        bool
	taints, counters answer
}

type answer struct {
	support Support
	expires time.Time
}

// NewProber returns a prober that has not asked anything yet.
func NewProber(client *Client) *Prober { return &Prober{client: client} }

// Forget discards all answers.
func (p *Prober) Forget() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.taints, p.counters = answer{}, answer{}
}

// Suspend discards all answers, and keeps none while suspended. That is for
// when the connection is down: the server may come back as a different one.
func (p *Prober) Suspend(suspended bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.suspended, p.taints, p.counters = suspended, answer{}, answer{}
}

// Taints reports whether the server keeps device taints.
func (p *Prober) Taints(ctx context.Context, render Render) (Support, error) {
	return p.ask(&p.taints, "device taints", func() (Support, error) {
		taint := resourceapi.DeviceTaint{Key: "probe", Effect: resourceapi.DeviceTaintEffectNoSchedule}
		device := resourceapi.Device{Name: "probe", Taints: []resourceapi.DeviceTaint{taint}}
		return p.try(ctx, render, body.Spec{Devices: []resourceapi.Device{device}}, body.Tainted, Kept)
	})
}

// Counters reports whether the server keeps shared counters, and where.
func (p *Prober) Counters(ctx context.Context, render Render) (Support, error) {
	return p.ask(&p.counters, "shared counters", func() (Support, error) {
		// JSON, because the Go type of a consumed counter differs between releases.
		var inline body.Spec
		utilruntime.Must(json.Unmarshal([]byte(`{
			"sharedCounters": [{"name": "probe", "counters": {"probe": {"value": "1"}}}],
			"devices": [{"name": "probe", "consumesCounters": [{"counterSet": "probe", "counters": {"probe": {"value": "1"}}}]}]
		}`), &inline))

		support, err := p.try(ctx, render, body.Spec{Devices: inline.Devices}, body.ConsumesCounters, Kept)
		if apierrors.IsInvalid(err) {
			return p.try(ctx, render, inline, body.ConsumesCounters, KeptInline)
		}
		return support, err
	})
}

func (p *Prober) ask(cached *answer, feature string, probe func() (Support, error)) (Support, error) {
	if p.client.Fake() {
		return Kept, nil
	}
	// The lock is not held during the request, so Suspend never waits for the
	// network. The placeholder shows whether it was called meanwhile.
	p.mu.Lock()
	if time.Now().Before(cached.expires) {
		defer p.mu.Unlock()
		return cached.support, nil
	}
	placeholder := answer{expires: time.Now()}
	*cached = placeholder
	p.mu.Unlock()

	support, err := probe()
	if err != nil {
		return support, fmt.Errorf("find out whether the server stores %s: %w", feature, err)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if *cached == placeholder && !p.suspended {
		*cached = answer{support: support, expires: time.Now().Add(answerLifetime)}
	}
	return support, nil
}

func (p *Prober) try(ctx context.Context, render Render, spec body.Spec, survived func(resourceapi.Device) bool, success Support) (Support, error) {
	slice := render(body.Encode(spec))
	slice.Name += "-probe"
	stored, err := p.client.Create(ctx, slice, true)
	if err != nil || len(stored.Spec.Devices) == 0 || !survived(stored.Spec.Devices[0]) {
		return Dropped, err
	}
	return success, nil
}
