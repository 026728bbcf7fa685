package census

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
)

// Scope is the nodes that a command is about.
type Scope struct {
	nodes *Nodes
	// chosen is nil if the command is about the whole cluster.
	chosen sets.Set[string]
	err    error
}

// Scope chooses nodes by name and by label. The name may be empty, and the selector nil.
func (c *Census) Scope(name string, selector labels.Selector) (*Scope, error) {
	s := &Scope{nodes: c.Nodes}
	if name == "" && selector == nil {
		return s, nil
	}
	if c.Nodes == nil && selector != nil {
		return nil, errors.New("a selector needs the Nodes. " + strings.Join(c.Unchecked, ". "))
	}

	s.chosen = sets.New[string]()
	if selector == nil {
		s.chosen.Insert(name) // Its slices may have outlasted it.
		if c.Nodes != nil && c.Nodes.Get(name) == nil {
			s.err = fmt.Errorf("there is no Node called %q", name)
		}
		return s, nil
	}
	for _, node := range c.Nodes.byName {
		if (name == "" || name == node.Name) && selector.Matches(labels.Set(node.Labels)) {
			s.chosen.Insert(node.Name)
		}
	}
	if len(s.chosen) == 0 {
		s.err = fmt.Errorf("no Node matches %q", selector)
	}
	return s, nil
}

// Err says so if the nodes that were asked for do not exist.
func (s *Scope) Err() error { return s.err }

// Chosen returns the sorted names of the nodes that were asked for, if any were and they exist.
func (s *Scope) Chosen() []string {
	if s.err != nil {
		return nil
	}
	return sets.List(s.chosen)
}

// Has reports whether the command is about a node.
func (s *Scope) Has(node string) bool { return s.chosen == nil || s.chosen.Has(node) }

// Within reports whether one of the nodes is within reach. Without the Nodes, a selector may match any.
func (s *Scope) Within(r *Reach) bool {
	switch {
	case s.chosen == nil:
		return true
	case r.selector == nil && !r.all:
		return s.chosen.Has(r.Node)
	}
	return s.err == nil && (s.nodes == nil || slices.ContainsFunc(s.nodes.Reached(r), s.chosen.Has))
}

// HasPool reports whether one of the nodes can use some of a pool.
func (s *Scope) HasPool(p *Pool) bool {
	within := func(d Device) bool { return s.Within(d.Reach) }
	return s.chosen == nil || slices.ContainsFunc(p.Reaches, s.Within) ||
		slices.ContainsFunc(p.Devices, within) || slices.ContainsFunc(p.Unpublished, within)
}
