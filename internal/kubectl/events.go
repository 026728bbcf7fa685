package kubectl

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/slicekeeper/slicekeeper/internal/kube/eventname"
)

// complaints is what drivers have said in Events, and not taken back.
type complaints struct {
	pools map[poolID][]problem
	rules []rulesComplaint
}

type rulesComplaint struct {
	Driver    string `json:"driver"`
	ConfigMap string `json:"configMap"`
	problem
}

// speaker is one owner on the subject of one pool. A contested pool has two.
type speaker struct {
	pool       poolID
	kind, name string
}

func (c cluster) complaints(ctx context.Context, onlyDriver string) (complaints, error) {
	latest, onRules := map[speaker]*corev1.Event{}, []*corev1.Event(nil)
	selector := fields.OneTermEqualSelector("source", eventname.Component).String()
	err := each(ctx, c.client.CoreV1().Events(metav1.NamespaceAll).List, selector, func(e *corev1.Event) {
		driver, pool := e.Annotations[eventname.DriverAnnotation], e.Annotations[eventname.PoolAnnotation]
		switch who := (speaker{poolID{driver, pool}, e.InvolvedObject.Kind, e.InvolvedObject.Name}); {
		case driver == "" || onlyDriver != "" && driver != onlyDriver:
		case e.InvolvedObject.Kind == "ConfigMap" && e.Type == corev1.EventTypeWarning:
			onRules = append(onRules, e.DeepCopy())
		case pool == "" || e.Namespace != metav1.NamespaceDefault:
		case latest[who] == nil || !e.LastTimestamp.Before(&latest[who].LastTimestamp):
			// A copy, or it would keep its whole page in memory.
			latest[who] = &corev1.Event{Type: e.Type, Reason: e.Reason, Message: e.Message, LastTimestamp: e.LastTimestamp}
		}
	})
	if err != nil {
		return complaints{}, fmt.Errorf("list Events: %w", err)
	}

	found := complaints{pools: map[poolID][]problem{}}
	for _, who := range slices.SortedFunc(maps.Keys(latest), func(a, b speaker) int { return cmp.Compare(a.kind+a.name, b.kind+b.name) }) {
		if e := latest[who]; e.Type == corev1.EventTypeWarning {
			message := fmt.Sprintf("%s (Event on %s %s)", strings.TrimPrefix(e.Message, who.pool.driver+": "), who.kind, who.name)
			found.pools[who.pool] = append(found.pools[who.pool], problem{e.Reason, message})
		}
	}
	for _, e := range onRules {
		if driver := e.Annotations[eventname.DriverAnnotation]; c.isCurrent(ctx, e.InvolvedObject) {
			name := e.InvolvedObject.Namespace + "/" + e.InvolvedObject.Name
			found.rules = append(found.rules, rulesComplaint{driver, name, problem{e.Reason, strings.TrimPrefix(e.Message, driver+": ")}})
		}
	}
	return found, nil
}

// isCurrent reports whether a ConfigMap is still at the version that an Event
// is about. In doubt it is.
func (c cluster) isCurrent(ctx context.Context, version corev1.ObjectReference) bool {
	configMap, err := c.client.CoreV1().ConfigMaps(version.Namespace).Get(ctx, version.Name, metav1.GetOptions{})
	if err != nil {
		return !apierrors.IsNotFound(err)
	}
	return configMap.ResourceVersion == version.ResourceVersion
}
