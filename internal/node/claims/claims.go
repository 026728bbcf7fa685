package claims

import (
	"context"
	"slices"
	"time"

	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/dynamic-resource-allocation/kubeletplugin"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"
)

const auditInterval = time.Minute

// Follow returns the driver with its claims followed. The publisher must be
// opened before the first call.
func (p *Publisher) Follow(driver kubeletplugin.DRAPlugin) kubeletplugin.DRAPlugin {
	return follower{driver, p}
}

type follower struct {
	kubeletplugin.DRAPlugin
	publisher *Publisher
}

// PrepareResourceClaims holds the devices first, since preparing is what hides them from a scan.
func (f follower) PrepareResourceClaims(ctx context.Context, claims []*resourceapi.ResourceClaim) (map[types.UID]kubeletplugin.PrepareResult, error) {
	failed := f.publisher.hold(claims)
	if err := f.publisher.adopt(ctx); err != nil && f.publisher.keep {
		// The kubelet tries again. Going on could lose a partition, and free its counters.
		f.publisher.release(failed)
		return nil, err
	}
	results, err := f.DRAPlugin.PrepareResourceClaims(ctx, claims)
	for uid, result := range results {
		if err == nil && result.Err == nil {
			failed.Delete(uid)
		}
	}
	f.publisher.release(failed)
	return results, err
}

func (f follower) UnprepareResourceClaims(ctx context.Context, claims []kubeletplugin.NamespacedObject) (map[types.UID]error, error) {
	results, err := f.DRAPlugin.UnprepareResourceClaims(ctx, claims)
	done := sets.New[types.UID]()
	for uid, claimErr := range results {
		if err == nil && claimErr == nil {
			done.Insert(uid)
		}
	}
	f.publisher.release(done)
	return results, err
}

// hold returns the claims that were not held already.
func (p *Publisher) hold(objects []*resourceapi.ResourceClaim) sets.Set[types.UID] {
	claims := map[types.UID]claim{}
	for _, object := range objects {
		c := claim{Namespace: object.Namespace, Name: object.Name}
		for _, result := range object.Status.Allocation.Devices.Results {
			// Admin access leaves a device free, so keeping it would offer it.
			if result.Driver == p.driver && !ptr.Deref(result.AdminAccess, false) {
				c.Devices = append(c.Devices, deviceID{result.Pool, result.Device})
			}
		}
		claims[object.UID] = c
	}
	p.begin()
	defer p.end()
	added := sets.KeySet(claims).Difference(sets.KeySet(p.ledgerLocked().Claims))
	p.file.Apply(func(l ledger) (ledger, bool) { return l.hold(claims) })
	return added
}

func (p *Publisher) release(uids sets.Set[types.UID]) {
	if len(uids) == 0 {
		return
	}
	p.begin()
	defer p.end()
	p.file.Apply(func(l ledger) (ledger, bool) { return l.release(uids) })
}

// Audit releases claims that the server no longer has as allocated, until ctx
// ends. Their Unprepare may have gone to a release that keeps no record, and
// their devices would be on offer though they are gone. After the first round,
// it costs a request only for a claim whose device is being kept.
func (p *Publisher) Audit(ctx context.Context) {
	all := true
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		p.audit(ctx, all)
		all = false
	}, auditInterval)
}

func (p *Publisher) audit(ctx context.Context, all bool) {
	for uid, c := range p.claims(all) {
		object, err := p.client.ResourceClaims(c.Namespace).Get(ctx, c.Name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) || err == nil && (object.UID != uid || object.Status.Allocation == nil) {
			klog.FromContext(ctx).V(2).Info("Forgetting a claim that was never unprepared", "claim", klog.KRef(c.Namespace, c.Name), "uid", uid)
			p.release(sets.New(uid))
		}
	}
}

func (p *Publisher) claims(all bool) map[types.UID]claim {
	p.mu.Lock()
	defer p.mu.Unlock()
	claims := map[types.UID]claim{}
	for uid, c := range p.ledgerLocked().Claims {
		if all || slices.ContainsFunc(c.Devices, func(id deviceID) bool { return p.pools[id.Pool].keeps(id.Device) }) {
			claims[uid] = c
		}
	}
	return claims
}
