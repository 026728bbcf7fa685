package claims

import (
	"fmt"
	"maps"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
)

type deviceID struct {
	Pool   string `json:"pool"`
	Device string `json:"device"`
}

// claim is a claim that is prepared, or is being prepared.
type claim struct {
	Namespace string     `json:"namespace"`
	Name      string     `json:"name"`
	Devices   []deviceID `json:"devices"`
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
	held := l.held()
	for pool, snapshots := range l.Snapshots {
		for name, shot := range snapshots {
			if shot.Device.Name != name || !held[pool].Has(name) {
				return fmt.Errorf("device %q of pool %q belongs to no claim", name, pool)
			}
			if err := shot.validate(); err != nil {
				return fmt.Errorf("device %q of pool %q: %w", name, pool, err)
			}
		}
	}
	return nil
}

// held returns the names of the claims' devices by pool.
func (l ledger) held() map[string]sets.Set[string] {
	held := map[string]sets.Set[string]{}
	for _, claim := range l.Claims {
		for _, id := range claim.Devices {
			if held[id.Pool] == nil {
				held[id.Pool] = sets.New[string]()
			}
			held[id.Pool].Insert(id.Device)
		}
	}
	return held
}

func (l ledger) hold(claims map[types.UID]claim) (ledger, bool) {
	all := map[types.UID]claim{}
	maps.Copy(all, l.Claims)
	maps.Copy(all, claims)
	return l.withClaims(all)
}

func (l ledger) release(uids sets.Set[types.UID]) (ledger, bool) {
	rest := maps.Clone(l.Claims)
	maps.DeleteFunc(rest, func(uid types.UID, _ claim) bool { return uids.Has(uid) })
	return l.withClaims(rest)
}

func (l ledger) withClaims(claims map[types.UID]claim) (ledger, bool) {
	if equality.Semantic.DeepEqual(claims, l.Claims) {
		return l, false
	}
	next := ledger{Claims: claims, Snapshots: map[string]map[string]snapshot{}}
	for pool, names := range next.held() {
		snapshots := maps.Clone(l.Snapshots[pool])
		maps.DeleteFunc(snapshots, func(name string, _ snapshot) bool { return !names.Has(name) })
		if len(snapshots) > 0 {
			next.Snapshots[pool] = snapshots
		}
	}
	return next, true
}

// record takes snapshots of a pool's held devices, except those to skip. An
// invalid device keeps its last good one.
func (l ledger) record(pool string, s Submission, skip func(device string) bool) (ledger, bool) {
	held, taken := l.held()[pool], map[string]snapshot{}
	for at, device := range s.devices() {
		if !held.Has(device.Name) || skip(device.Name) {
			continue
		}
		if shot := take(s, at); !equality.Semantic.DeepEqual(shot, l.Snapshots[pool][device.Name]) && shot.validate() == nil {
			taken[device.Name] = shot
		}
	}
	if len(taken) == 0 {
		return l, false
	}
	snapshots, pools := map[string]snapshot{}, map[string]map[string]snapshot{}
	maps.Copy(snapshots, l.Snapshots[pool])
	maps.Copy(snapshots, taken)
	maps.Copy(pools, l.Snapshots)
	pools[pool] = snapshots
	return ledger{Claims: l.Claims, Snapshots: pools}, true
}

// complete takes only the snapshots that are lacking. Two pods that disagree
// about a device would otherwise answer each other's writes for ever.
func (l ledger) complete(pool string, s Submission) (ledger, bool) {
	return l.record(pool, s, func(device string) bool {
		_, found := l.Snapshots[pool][device]
		return found
	})
}
