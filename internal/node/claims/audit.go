package claims

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	resourceapi "k8s.io/api/resource/v1"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"

	"github.com/slicekeeper/slicekeeper/internal/async/chans"
)

const (
	lookUpTimeout = 2 * time.Second
	// spacing keeps the audit within the rate limit that most drivers have.
	spacing = 200 * time.Millisecond
)

// risk is what it costs to remember a claim that has ended.
type risk int

const (
	// clutter is a few lines in the file.
	clutter risk = iota
	// blocked is a missing device that stays published, with a taint.
	blocked
	// offered is one without a taint, which the server drops.
	offered
)

// auditInterval returns how long a claim of some age goes unchecked, if there are so many with its risk.
func auditInterval(r risk, age time.Duration, count int) time.Duration {
	switch r {
	case offered:
		return max(3*time.Second, time.Duration(count)*time.Second)
	case clutter:
		return min(max(age, 30*time.Second), time.Hour)
	default:
		return min(max(age, 3*time.Second), time.Minute)
	}
}

// Audit releases claims that no longer have their devices, until ctx ends. There is
// no Unprepare after a forced deletion, with skipNodeOperations, or while another
// release runs. The claims of an earlier instance are checked at once.
func (t *Tracker) Audit(ctx context.Context) {
	checked := map[types.UID]time.Time{}
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		claims := t.File.Get().Claims
		maps.DeleteFunc(checked, func(uid types.UID, _ time.Time) bool { return claims[uid].Name == "" })
		for _, uid := range t.due(time.Now(), claims, checked) {
			checked[uid] = time.Now()
			t.audit(ctx, uid, claims[uid])
			if !chans.Await(ctx, time.After(spacing)) {
				return
			}
		}
	}, spacing)
}

// due returns the next few claims to check, the riskiest first.
func (t *Tracker) due(now time.Time, claims map[types.UID]claim, checked map[types.UID]time.Time) (due []types.UID) {
	if len(claims) == 0 {
		return nil
	}
	missing, ofMissing := t.missing(), blocked
	if t.config.Controller.DropsTaints() {
		ofMissing = offered
	}
	risks, counts := map[types.UID]risk{}, map[risk]int{}
	for uid, c := range claims {
		if t.config.Keep && missing(c) {
			risks[uid] = ofMissing
		}
		counts[risks[uid]]++
	}

	for uid, c := range claims {
		asked, last := time.Unix(0, c.Asked), checked[uid]
		if asked.After(last) && !asked.Before(t.started) {
			last = asked
		}
		if now.Sub(last) >= auditInterval(risks[uid], last.Sub(asked), counts[risks[uid]]) {
			due = append(due, uid)
		}
	}
	slices.SortFunc(due, func(a, b types.UID) int {
		return cmp.Or(cmp.Compare(risks[b], risks[a]), checked[a].Compare(checked[b]), cmp.Compare(a, b))
	})
	return due[:min(len(due), 10)]
}

func (t *Tracker) audit(ctx context.Context, uid types.UID, c claim) {
	object, err := t.lookUp(ctx, uid, c)
	if err == nil && object == nil {
		klog.FromContext(ctx).V(2).Info("Forgetting a claim that no longer has its devices", "claim", klog.KRef(c.Namespace, c.Name), "uid", uid)
		t.release(uid, c)
	}
}

// lookUp returns a claim's object if that still has any of its devices, and otherwise nil.
func (t *Tracker) lookUp(ctx context.Context, uid types.UID, c claim) (*resourceapi.ResourceClaim, error) {
	ctx, cancel := context.WithTimeout(ctx, lookUpTimeout)
	defer cancel()
	object, err := t.config.Client.ResourceClaims(c.Namespace).Get(ctx, c.Name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return nil, nil
	case err != nil:
		return nil, err
	}
	current := claimOf(object, t.config.Driver, time.Time{})
	if object.UID != uid || !slices.ContainsFunc(current.Devices, func(id deviceID) bool { return slices.Contains(c.Devices, id) }) {
		return nil, nil
	}
	return object, nil
}
