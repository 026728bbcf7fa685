package main

import (
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	flowcontrolv1 "k8s.io/api/flowcontrol/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/slicekeeper/slicekeeper/internal/fixture"
)

// fairness grows a pool on a server that gives the driver few seats, and rejects
// the requests that exceed them.
func (b *bench) fairness() {
	header("Growing from 60 to 61 slices, with Reject", "Upstream", "slicekeeper", "Ratio", "Most 429s, upstream", "slicekeeper")
	for _, delay := range []time.Duration{0, link} {
		unusable, most := map[library]float64{}, map[library]int64{}
		for _, l := range libraries {
			unusable[l] = median(5, func() time.Duration {
				elapsed, rejected := b.confinedGrowth(l, delay)
				most[l] = max(most[l], rejected)
				return elapsed
			})
		}
		row(fmt.Sprintf("Time unusable, %d ms link", delay.Milliseconds()), figure(unusable[theirs], " ms"), figure(unusable[ours], " ms"),
			fmt.Sprintf("%.2g", unusable[ours]/unusable[theirs]), fmt.Sprint(most[theirs]), fmt.Sprint(most[ours]))
	}
}

// confinedGrowth uses a new instance, which has yet to learn of the server's limit.
func (b *bench) confinedGrowth(l library, delay time.Duration) (unusable time.Duration, rejected int64) {
	t := b.trial(0)
	defer t.wipe("")
	options := t.options(nil, fixture.Only("p", fixture.SharedPool(60, sliceSize)))
	first, _ := t.publish(l, options)
	first.Stop()

	var rejections atomic.Int64
	t.tap.Intercept(func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		time.Sleep(delay)
		response, err := next.RoundTrip(r)
		if err == nil && response.StatusCode == http.StatusTooManyRequests {
			rejections.Add(1)
		}
		return response, err
	})
	config, lift := b.confine(t.driver)
	defer lift()
	options.KubeClient = t.tap.Client(config)
	p := t.start(l, options)
	defer p.Stop()
	t.quiesce(time.Second)
	unusable = t.unusable(func() { p.Update(fixture.Only("p", fixture.SharedPool(61, sliceSize))) })
	return unusable, rejections.Load()
}

// confine gives a new user a priority level of its own with the least share there
// is. That is three seats on a default server.
func (b *bench) confine(user string) (config *rest.Config, lift func()) {
	meta, all := metav1.ObjectMeta{Name: user}, []string{"*"}
	levels, schemas := b.Client.FlowcontrolV1().PriorityLevelConfigurations(), b.Client.FlowcontrolV1().FlowSchemas()
	must(b.Client.RbacV1().ClusterRoleBindings().Create(b.ctx, &rbacv1.ClusterRoleBinding{
		ObjectMeta: meta,
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: "cluster-admin"},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: user}},
	}, metav1.CreateOptions{}))
	must(levels.Create(b.ctx, &flowcontrolv1.PriorityLevelConfiguration{ObjectMeta: meta, Spec: flowcontrolv1.PriorityLevelConfigurationSpec{
		Type: flowcontrolv1.PriorityLevelEnablementLimited,
		Limited: &flowcontrolv1.LimitedPriorityLevelConfiguration{
			NominalConcurrencyShares: new(int32(1)),
			BorrowingLimitPercent:    new(int32(0)),
			LimitResponse:            flowcontrolv1.LimitResponse{Type: flowcontrolv1.LimitResponseTypeReject},
		},
	}}, metav1.CreateOptions{}))
	must(schemas.Create(b.ctx, &flowcontrolv1.FlowSchema{ObjectMeta: meta, Spec: flowcontrolv1.FlowSchemaSpec{
		MatchingPrecedence:         500,
		PriorityLevelConfiguration: flowcontrolv1.PriorityLevelConfigurationReference{Name: user},
		Rules: []flowcontrolv1.PolicyRulesWithSubjects{{
			Subjects:      []flowcontrolv1.Subject{{Kind: flowcontrolv1.SubjectKindUser, User: &flowcontrolv1.UserSubject{Name: user}}},
			ResourceRules: []flowcontrolv1.ResourcePolicyRule{{Verbs: all, APIGroups: all, Resources: all, ClusterScope: true}},
		}},
	}}, metav1.CreateOptions{}))
	time.Sleep(2 * time.Second) // Lets the server put them into force.

	config = rest.CopyConfig(b.Config)
	config.Impersonate.UserName = user
	return config, func() {
		check(schemas.Delete(b.ctx, user, metav1.DeleteOptions{}))
		check(levels.Delete(b.ctx, user, metav1.DeleteOptions{}))
	}
}
