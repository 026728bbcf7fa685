package claims

import (
	"fmt"
	"maps"
	"time"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/slicekeeper/slicekeeper/internal/pool/kept"
)

type deviceID struct {
	Pool   string `json:"pool"`
	Device string `json:"device"`
}

// claim is a claim that the kubelet has asked to prepare, whatever came of that.
type claim struct {
	Namespace string     `json:"namespace"`
	Name      string     `json:"name"`
	Devices   []deviceID `json:"devices"`
	// Asked is when the kubelet last asked about it, in Unix nanoseconds. An earlier release does not save it.
	Asked int64 `json:"asked,omitempty"`
}

func claimOf(object *resourceapi.ResourceClaim, driver string, now time.Time) claim {
	c := claim{Namespace: object.Namespace, Name: object.Name, Asked: now.UnixNano()}
	if object.Status.Allocation == nil {
		return c
	}
	for _, result := range object.Status.Allocation.Devices.Results {
		// Admin access leaves a device free, so there is nothing to keep.
		if result.Driver == driver && !ptr.Deref(result.AdminAccess, false) {
			c.Devices = append(c.Devices, deviceID{result.Pool, result.Device})
		}
	}
	return c
}

// ledger is the prepared claims and their devices. It is immutable.
type ledger struct {
	Claims map[types.UID]claim `json:"claims"`
	// Snapshots goes by pool and device. A device that has never been submitted
	// here, such as a central controller's, has none.
	Snapshots map[string]map[string]snapshot `json:"snapshots"`
}

// Validate implements statefile.State.
func (l ledger) Validate() error {
	claimed := l.claimed()
	for pool, snapshots := range l.Snapshots {
		for name, shot := range snapshots {
			if shot.Device.Name != name || !claimed[pool].Has(name) {
				return fmt.Errorf("device %q of pool %q belongs to no claim", name, pool)
			}
			if err := shot.validate(); err != nil {
				return fmt.Errorf("device %q of pool %q: %w", name, pool, err)
			}
		}
	}
	return nil
}

// claimed returns the names of the claims' devices by pool.
func (l ledger) claimed() map[string]sets.Set[string] {
	claimed := map[string]sets.Set[string]{}
	for _, claim := range l.Claims {
		for _, id := range claim.Devices {
			if claimed[id.Pool] == nil {
				claimed[id.Pool] = sets.New[string]()
			}
			claimed[id.Pool].Insert(id.Device)
		}
	}
	return claimed
}

func (l ledger) remember(claims map[types.UID]claim) (ledger, bool) {
	all := map[types.UID]claim{}
	maps.Copy(all, l.Claims)
	maps.Copy(all, claims)
	return l.withClaims(all)
}

// release forgets a claim, unless the kubelet has asked for it again since.
func (l ledger) release(uid types.UID, asked int64) (ledger, bool) {
	if c, found := l.Claims[uid]; !found || c.Asked != asked {
		return l, false
	}
	rest := maps.Clone(l.Claims)
	delete(rest, uid)
	return l.withClaims(rest)
}

func (l ledger) withClaims(claims map[types.UID]claim) (ledger, bool) {
	if equality.Semantic.DeepEqual(claims, l.Claims) {
		return l, false
	}
	next := ledger{Claims: claims, Snapshots: map[string]map[string]snapshot{}}
	for pool, names := range next.claimed() {
		snapshots := maps.Clone(l.Snapshots[pool])
		maps.DeleteFunc(snapshots, func(name string, _ snapshot) bool { return !names.Has(name) })
		if len(snapshots) > 0 {
			next.Snapshots[pool] = snapshots
		}
	}
	return next, true
}

// record takes in the snapshots of devices that are still claimed.
func (l ledger) record(snapshots map[deviceID]snapshot) (_ ledger, changed bool) {
	claimed, pools := l.claimed(), map[string]map[string]snapshot{}
	for pool := range claimed {
		pools[pool] = map[string]snapshot{}
		maps.Copy(pools[pool], l.Snapshots[pool])
	}
	for id, shot := range snapshots {
		if claimed[id.Pool].Has(id.Device) && !equality.Semantic.DeepEqual(shot, pools[id.Pool][id.Device]) {
			pools[id.Pool][id.Device], changed = shot, true
		}
	}
	return ledger{Claims: l.Claims, Snapshots: pools}, changed
}

// copies returns the claimed devices by pool.
func (l ledger) copies() map[string]kept.Copies {
	pools := map[string]kept.Copies{}
	for pool, names := range l.claimed() {
		pools[pool] = kept.Copies{}
		for name := range names {
			pools[pool][name] = nil
		}
		for name, shot := range l.Snapshots[pool] {
			pools[pool][name] = shot.copy()
		}
	}
	return pools
}
