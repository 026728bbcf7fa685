package census

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/slicekeeper/slicekeeper/internal/kube/conditionname"
	"github.com/slicekeeper/slicekeeper/internal/kubectl/source"
)

// perDevice is the reach of a slice that leaves it to its devices.
const perDevice = "<per device>"

// Reach is the nodes that can use a slice or a device. Equal ones are shared.
type Reach struct {
	// Node is set if it is local to one.
	Node     string
	all      bool
	selector *corev1.NodeSelector
	// text describes it, and identifies it.
	text string
}

func (r *Reach) String() string { return r.text }

func describeSelector(selector *corev1.NodeSelector) string {
	var terms []string
	for _, term := range selector.NodeSelectorTerms {
		var parts []string
		for _, r := range slices.Concat(term.MatchExpressions, term.MatchFields) {
			if r.Operator == corev1.NodeSelectorOpIn && len(r.Values) == 1 {
				parts = append(parts, r.Key+"="+r.Values[0])
			} else {
				parts = append(parts, fmt.Sprintf("%s %s (%s)", r.Key, r.Operator, strings.Join(r.Values, ",")))
			}
		}
		terms = append(terms, strings.Join(parts, ","))
	}
	return cmp.Or(strings.Join(terms, " or "), "<none>")
}

// Nodes has, of each Node, its name, UID and labels, and the conditions of drivers.
type Nodes struct {
	byName  map[string]*corev1.Node
	names   []string
	reached map[*Reach][]string
	// byLabel has the names by key and value, for the keys that selectors have used.
	byLabel map[string]map[string][]string
}

// ReadNodes returns nil with an error.
func ReadNodes(ctx context.Context, from source.Source) (*Nodes, error) {
	n := &Nodes{byName: map[string]*corev1.Node{}, reached: map[*Reach][]string{}, byLabel: map[string]map[string][]string{}}
	err := from.Nodes(ctx, func(node *corev1.Node) {
		kept := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: node.Name, UID: node.UID, Labels: node.Labels}}
		for _, condition := range node.Status.Conditions {
			if _, ok := conditionname.Driver(condition.Type); ok {
				kept.Status.Conditions = append(kept.Status.Conditions, condition)
			}
		}
		n.byName[node.Name] = kept
	})
	if err != nil {
		return nil, err
	}
	n.names = slices.Sorted(maps.Keys(n.byName))
	return n, nil
}

// Names is sorted, and must not be changed.
func (n *Nodes) Names() []string { return n.names }

// Get returns nil if there is no such Node.
func (n *Nodes) Get(name string) *corev1.Node { return n.byName[name] }

// Reached returns the sorted names of the Nodes within reach. They must not be changed.
func (n *Nodes) Reached(r *Reach) []string {
	switch {
	case r.all:
		return n.names
	case r.selector == nil && n.byName[r.Node] != nil:
		return []string{r.Node}
	case r.selector == nil:
		return nil
	}
	if names, known := n.reached[r]; known {
		return names
	}
	var names []string
	selector := nodeaffinity.NewLazyErrorNodeSelector(r.selector)
	for _, name := range n.candidates(r.selector) {
		if matches, _ := selector.Match(n.byName[name]); matches { // A bad selector is a fault of its own.
			names = append(names, name)
		}
	}
	n.reached[r] = names
	return names
}

// candidates narrows the search, since thousands of pools may each select their own node.
func (n *Nodes) candidates(selector *corev1.NodeSelector) []string {
	if name := onlyNode(selector); n.byName[name] != nil {
		return []string{name}
	}
	fewest := n.names
	if len(selector.NodeSelectorTerms) != 1 {
		return fewest
	}
	for _, r := range selector.NodeSelectorTerms[0].MatchExpressions {
		if r.Operator != corev1.NodeSelectorOpIn || len(r.Values) != 1 {
			continue
		}
		if names := n.withLabel(r.Key, r.Values[0]); len(names) < len(fewest) {
			fewest = names
		}
	}
	return fewest
}

func (n *Nodes) withLabel(key, value string) []string {
	if n.byLabel[key] == nil {
		n.byLabel[key] = map[string][]string{}
		for _, name := range n.names {
			if its, has := n.byName[name].Labels[key]; has {
				n.byLabel[key][its] = append(n.byLabel[key][its], name)
			}
		}
	}
	return n.byLabel[key][value]
}
