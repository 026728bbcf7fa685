package topology

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
)

// Group is the nodes that have the same value for the label.
type Group struct {
	Value string
	// Nodes holds their names, sorted. It is never empty.
	Nodes []string
	// NodeSelector matches these nodes by label, so a pool that uses it need
	// not be rewritten when one joins or leaves.
	NodeSelector *corev1.NodeSelector
}

var notInPoolName = regexp.MustCompile(`[^a-z0-9]+`)

// PoolName returns a legal pool name that no other group has. That is Value,
// unless it is empty or has capitals or underscores: then it gets a hash.
func (g Group) PoolName() string {
	if len(content.IsDNS1123Subdomain(g.Value)) == 0 {
		return g.Value
	}
	hash := sha256.Sum256([]byte(g.Value))
	// No label value has a slash, so these cannot collide with the plain ones.
	return strings.TrimPrefix(fmt.Sprintf("%s/%x", notInPoolName.ReplaceAllString(strings.ToLower(g.Value), "-"), hash[:4]), "/")
}

var operators = map[selection.Operator]corev1.NodeSelectorOperator{
	selection.Equals: corev1.NodeSelectorOpIn, selection.DoubleEquals: corev1.NodeSelectorOpIn, selection.In: corev1.NodeSelectorOpIn,
	selection.NotEquals: corev1.NodeSelectorOpNotIn, selection.NotIn: corev1.NodeSelectorOpNotIn,
	selection.Exists: corev1.NodeSelectorOpExists, selection.DoesNotExist: corev1.NodeSelectorOpDoesNotExist,
	selection.GreaterThan: corev1.NodeSelectorOpGt, selection.LessThan: corev1.NodeSelectorOpLt,
}

func nodeSelector(label, value string, others labels.Requirements) *corev1.NodeSelector {
	expressions := []corev1.NodeSelectorRequirement{{Key: label, Operator: corev1.NodeSelectorOpIn, Values: []string{value}}}
	for _, r := range others {
		expressions = append(expressions, corev1.NodeSelectorRequirement{Key: r.Key(), Operator: operators[r.Operator()], Values: r.Values().List()})
	}
	return &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: expressions}}}
}
