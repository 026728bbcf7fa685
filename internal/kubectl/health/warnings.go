package health

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/slicekeeper/slicekeeper/internal/kube/eventname"
	"github.com/slicekeeper/slicekeeper/internal/kubectl/census"
	"github.com/slicekeeper/slicekeeper/internal/kubectl/source"
)

// warnings is what drivers have said in Events, and not taken back.
type warnings struct {
	byPool map[census.PoolID][]warning
	// general has those on an owner that name no pool.
	general []warning
	// left has the latest DevicesLeft on each Node, which only informs.
	left  []warning
	rules []RulesProblem
}

// owner is the object of a driver's Events. A contested pool has two.
type owner struct{ kind, name string }

// subject is what an Event is about. A later one on the same subject replaces it.
type subject struct {
	owner owner
	// pool has no name for an Event about all of an owner's pools.
	pool  census.PoolID
	topic string
}

// warning is what is kept of an Event on an owner.
type warning struct {
	subject
	ownerUID        types.UID
	normal          bool
	reason, message string
	first, last     time.Time
}

// topicOf is the same for a reason and for those that end it.
func topicOf(reason string) string {
	switch {
	case strings.HasPrefix(reason, "Pool"):
		return "Pool"
	case reason == eventname.DevicesOnOffer || reason == eventname.DevicesOffOffer:
		return eventname.NoDevicesOnOffer
	case reason == eventname.ScanRecovered:
		return eventname.ScanFailed
	}
	return reason
}

func warningOf(e *corev1.Event) warning {
	driver := e.Annotations[eventname.DriverAnnotation]
	return warning{
		subject: subject{
			owner: owner{kind: e.InvolvedObject.Kind, name: e.InvolvedObject.Name},
			pool:  census.PoolID{Driver: driver, Name: e.Annotations[eventname.PoolAnnotation]},
			topic: topicOf(e.Reason),
		},
		ownerUID: e.InvolvedObject.UID,
		normal:   e.Type != corev1.EventTypeWarning,
		reason:   e.Reason,
		message:  strings.TrimPrefix(e.Message, driver+": "),
		first:    cmp.Or(e.FirstTimestamp, e.LastTimestamp).Time,
		last:     e.LastTimestamp.Time,
	}
}

func (w warning) node() string {
	if w.owner.kind != "Node" {
		return ""
	}
	return w.owner.name
}

func (w warning) problem() Problem {
	message := fmt.Sprintf("%s (Event on %s %s)", w.message, w.owner.kind, w.owner.name)
	return Problem{Cause: w.reason, Message: message, Since: w.first}
}

// readWarnings reads those of one driver, or of all if that is empty. Nodes may be nil.
func readWarnings(ctx context.Context, from source.Source, driver string, nodes *census.Nodes) (warnings, error) {
	latest := map[subject]warning{}
	// started has when each driver last published a pool of an owner for the first time.
	started := map[subject]time.Time{}
	var onRules []*corev1.Event
	err := from.Events(ctx, func(e *corev1.Event) {
		w := warningOf(e)
		switch {
		case w.pool.Driver == "" || driver != "" && w.pool.Driver != driver:
		case w.owner.kind == "ConfigMap":
			onRules = append(onRules, e.DeepCopy())
		case e.Namespace != metav1.NamespaceDefault || strings.HasPrefix(w.reason, "Rules"):
		case !w.last.Before(latest[w.subject].last):
			latest[w.subject] = w
		}
		if w.reason == eventname.PoolPublished && w.last.After(started[w.speaker()]) {
			started[w.speaker()] = w.last
		}
	})
	if err != nil {
		return warnings{}, err
	}

	found := warnings{byPool: map[census.PoolID][]warning{}, rules: currentRulesProblems(ctx, from, onRules)}
	for _, w := range slices.SortedFunc(maps.Values(latest), compareWarnings) {
		// A new process does not know what its predecessor has warned of, and so never takes it back.
		restarted := !w.normal && w.pool.Name == "" && started[w.speaker()].After(w.last)
		switch {
		case restarted || w.ownerIsGone(nodes):
		case w.reason == eventname.DevicesLeft && w.node() != "":
			found.left = append(found.left, w)
		case w.normal:
		case w.pool.Name == "":
			found.general = append(found.general, w)
		default:
			found.byPool[w.pool] = append(found.byPool[w.pool], w)
		}
	}
	return found, nil
}

// speaker is the part of a subject that says who speaks.
func (s subject) speaker() subject {
	return subject{owner: s.owner, pool: census.PoolID{Driver: s.pool.Driver}}
}

func compareWarnings(a, b warning) int {
	return cmp.Or(
		cmp.Compare(a.owner.kind, b.owner.kind),
		cmp.Compare(a.owner.name, b.owner.name),
		a.first.Compare(b.first),
		cmp.Compare(a.reason, b.reason),
		cmp.Compare(a.message, b.message),
	)
}

func (w warning) ownerIsGone(nodes *census.Nodes) bool {
	if nodes == nil || w.node() == "" {
		return false
	}
	node := nodes.Get(w.node())
	// Like the kubelet's, an Event may have the Node's name in place of its UID.
	return node == nil || !slices.Contains([]types.UID{"", node.UID, types.UID(node.Name)}, w.ownerUID)
}
