package nodecondition

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/klog/v2"

	"github.com/slicekeeper/slicekeeper/internal/async/chans"
	"github.com/slicekeeper/slicekeeper/internal/controller"
	"github.com/slicekeeper/slicekeeper/internal/controller/status"
	"github.com/slicekeeper/slicekeeper/internal/kube/conditionname"
)

const (
	// startPatience is how long an instance that has just begun to publish leaves a true condition so.
	startPatience = time.Minute
	// pause follows a failure, and separates changes of the message alone.
	pause          = 10 * time.Second
	requestTimeout = 10 * time.Second
)

// keeper keeps the condition of one controller.
type keeper struct {
	nodes         corev1client.NodeInterface
	node          string
	conditionType corev1.NodeConditionType
	versions      ruleVersions
	tenure
}

// tenure is what a keeper knows since its controller has become the one that publishes.
type tenure struct {
	began time.Time
	// wasReady is set once the start is over.
	wasReady bool
	// passingSince is zero unless the verdict's cause usually passes.
	passingSince time.Time
	// stored is the condition as last seen, at checked. It is empty if the Node has none.
	stored  corev1.NodeCondition
	checked time.Time
	failed  bool
}

func (k *keeper) follow(ctx context.Context, c *controller.Controller, changed <-chan struct{}) {
	k.versions = ruleVersions{}
	for chans.Await(ctx, time.After(time.Second)) {
		k.round(ctx, time.Now(), c.Status(), k.versions.describe(c.RuleReport()))
		select {
		case <-ctx.Done():
		case <-changed:
		case <-time.After(pause / 2):
		}
	}
}

func (k *keeper) round(ctx context.Context, now time.Time, s controller.Status, rules string) {
	if s.StandBy { // The instance that publishes speaks.
		k.tenure = tenure{}
		return
	}
	k.began = cmp.Or(k.began, now)
	v, known := k.believe(now, s, judge(s, rules))
	if !known || !k.due(now, v) {
		return
	}
	err := k.write(ctx, now, v)
	if err != nil && !k.failed && ctx.Err() == nil {
		klog.FromContext(ctx).Error(err, "Setting the Node condition failed", "node", k.node, "type", k.conditionType)
	}
	k.checked, k.failed = now, err != nil
}

// believe returns the verdict to act on, unless it is too early for one.
func (t *tenure) believe(now time.Time, s controller.Status, v verdict) (_ verdict, known bool) {
	if !v.passing {
		t.passingSince = time.Time{}
	} else if t.passingSince.IsZero() {
		t.passingSince = now
	}
	if !isWriting(now, s) && (!v.passing || now.Sub(t.passingSince) >= patience) {
		t.wasReady = t.wasReady || v.ready()
		return v, true
	}
	// A driver that is always busy still shows that it lives.
	overdue := t.stored.Type != "" && now.Sub(t.stored.LastHeartbeatTime.Time) >= conditionname.Heartbeat+patience
	return verdict{reason: t.stored.Reason, message: t.stored.Message}, overdue
}

// isWriting reports whether slices are being written, and have not been for long.
func isWriting(now time.Time, s controller.Status) bool {
	writing := false
	for _, pool := range s.Pools {
		if pool.State == status.Pending && now.Sub(pool.Since) >= patience {
			return false
		}
		writing = writing || pool.State == status.Pending
	}
	return writing
}

// differs reports whether the stored condition needs a write.
func (t *tenure) differs(now time.Time, v verdict) bool {
	starting := !t.wasReady && now.Sub(t.began) < startPatience
	if starting && t.stored.Status == corev1.ConditionTrue {
		return false
	}
	return t.stored.Reason != v.reason || t.stored.Message != v.message || now.Sub(t.stored.LastHeartbeatTime.Time) >= conditionname.Heartbeat
}

func (t *tenure) due(now time.Time, v verdict) bool {
	urgent := !t.failed && t.stored.Reason != v.reason
	return t.differs(now, v) && (urgent || now.Sub(t.checked) >= pause)
}

// write reads the Node first, since another instance may have written since.
func (k *keeper) write(ctx context.Context, now time.Time, v verdict) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	node, err := k.nodes.Get(ctx, k.node, metav1.GetOptions{})
	if err != nil {
		return err
	}
	k.stored = corev1.NodeCondition{}
	if i := slices.IndexFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == k.conditionType }); i >= 0 {
		k.stored = node.Status.Conditions[i]
	}
	if !k.differs(now, v) {
		return nil
	}

	next := corev1.NodeCondition{
		Type: k.conditionType, Status: corev1.ConditionFalse, Reason: v.reason, Message: v.message,
		LastHeartbeatTime: metav1.NewTime(now), LastTransitionTime: metav1.NewTime(now),
	}
	if v.ready() {
		next.Status = corev1.ConditionTrue
	}
	if next.Status == k.stored.Status {
		next.LastTransitionTime = k.stored.LastTransitionTime
	}
	encoded, err := json.Marshal(next)
	if err != nil {
		return err
	}
	// A strategic merge goes by type, and so leaves the other conditions alone.
	if _, err := k.nodes.PatchStatus(ctx, k.node, fmt.Appendf(nil, `{"status":{"conditions":[%s]}}`, encoded)); err != nil {
		return err
	}
	k.stored = next
	return nil
}
