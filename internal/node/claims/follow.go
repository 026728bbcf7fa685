package claims

import (
	"context"
	"errors"
	"fmt"
	"time"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/dynamic-resource-allocation/kubeletplugin"
)

const (
	// firstScanPatience is how long after the start a Prepare waits for the driver
	// to submit something. One that never does has no devices of its own.
	firstScanPatience = 30 * time.Second
	// savePatience is how long a Prepare waits for its claim to be saved.
	savePatience = 2 * time.Second
)

// Follow returns the driver with its claims followed.
func (t *Tracker) Follow(driver kubeletplugin.DRAPlugin) kubeletplugin.DRAPlugin {
	return follower{driver, t}
}

type follower struct {
	kubeletplugin.DRAPlugin
	tracker *Tracker
}

// PrepareResourceClaims notes the devices first, since preparing is what hides them
// from a scan. They stay claimed if it fails: it may have got halfway, and the kubelet
// tries again.
func (f follower) PrepareResourceClaims(ctx context.Context, objects []*resourceapi.ResourceClaim) (map[types.UID]kubeletplugin.PrepareResult, error) {
	if len(objects) > 0 {
		if err := f.tracker.remember(ctx, objects); err != nil {
			return nil, err
		}
	}
	return f.DRAPlugin.PrepareResourceClaims(ctx, objects)
}

func (f follower) UnprepareResourceClaims(ctx context.Context, objects []kubeletplugin.NamespacedObject) (map[types.UID]error, error) {
	results, err := f.DRAPlugin.UnprepareResourceClaims(ctx, objects)
	for uid, claimErr := range results {
		if err == nil && claimErr == nil {
			f.tracker.unprepared(ctx, uid)
		}
	}
	return results, err
}

func (t *Tracker) remember(ctx context.Context, objects []*resourceapi.ResourceClaim) error {
	claims := map[types.UID]claim{}
	for _, object := range objects {
		claims[object.UID] = claimOf(object, t.config.Driver, time.Now())
	}
	t.File.Apply(func(l ledger) (ledger, bool) { return l.remember(claims) })

	var reason error
	if err := wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, firstScanPatience+time.Second, true, func(context.Context) (bool, error) {
		t.report()
		reason = t.tooEarly(claims)
		return reason == nil, nil
	}); err != nil {
		// The kubelet tries again. Going on could lose a partition, and free its counters.
		return fmt.Errorf("look up the claim's devices, to keep them published: %w", errors.Join(reason, err))
	}
	_ = t.File.Sync(savePatience)                   // It has been reported.
	return t.config.Controller.Conditions().Stopped // Then it may not have been saved.
}

// tooEarly says why a device that has no copy may yet get one. A kubelet that has
// waited for the plugin can call before the first scan, which will miss the device.
func (t *Tracker) tooEarly(claims map[types.UID]claim) error {
	if !t.config.Keep {
		return nil
	}
	conditions := t.config.Controller.Conditions()
	submitted, claimed := t.config.Controller.Submitted(), t.config.Controller.Kept()
	for _, c := range claims {
		for _, id := range c.Devices {
			known, inScope := claimed[id.Pool][id.Device]
			switch {
			case known != nil || !inScope || submitted[id.Pool] != nil:
			case conditions.Starting != nil:
				return conditions.Health()
			case !conditions.Submitted && time.Since(t.started) < firstScanPatience:
				return fmt.Errorf("no slice has device %q of pool %q, and the driver has not submitted anything yet", id.Device, id.Pool)
			}
		}
	}
	return nil
}

// unprepared lets a claim go, unless a device of it is missing and it is still
// reserved: another pod can then join it, and get that device.
func (t *Tracker) unprepared(ctx context.Context, uid types.UID) {
	c, known := t.File.Get().Claims[uid]
	if !known {
		return
	}
	if t.config.Keep && t.missing()(c) {
		object, err := t.lookUp(ctx, uid, c)
		if err != nil || object != nil && len(object.Status.ReservedFor) > 0 {
			c.Asked = time.Now().UnixNano() // So the audit looks again soon.
			t.File.Apply(func(l ledger) (ledger, bool) { return l.remember(map[types.UID]claim{uid: c}) })
			return
		}
	}
	t.release(uid, c)
}
