package health

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	"github.com/slicekeeper/slicekeeper/internal/kubectl/source"
)

// currentRulesProblems picks, from the Events on ConfigMaps, the warnings about their present versions.
func currentRulesProblems(ctx context.Context, from source.Source, events []*corev1.Event) []RulesProblem {
	var problems []RulesProblem
	for _, e := range events {
		w, about := warningOf(e), e.InvolvedObject
		// This tells also a user who may not get the ConfigMap.
		superseded := slices.ContainsFunc(events, func(other *corev1.Event) bool { return isLaterVersion(other.InvolvedObject, about) })
		if w.normal || superseded || !from.IsCurrent(ctx, about) {
			continue
		}
		problems = append(problems, RulesProblem{
			Driver:    w.pool.Driver,
			ConfigMap: about.Namespace + "/" + about.Name,
			Problem:   Problem{Cause: w.reason, Message: w.message, Since: w.first},
		})
	}
	return problems
}

func isLaterVersion(a, b corev1.ObjectReference) bool {
	order, err := resourceversion.CompareResourceVersion(a.ResourceVersion, b.ResourceVersion)
	return a.Namespace == b.Namespace && a.Name == b.Name && err == nil && order > 0
}
