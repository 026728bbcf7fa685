// Package census works out the state of each pool and device, as the scheduler sees it.
package census

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/slicekeeper/slicekeeper/internal/kubectl/phrase"
	"github.com/slicekeeper/slicekeeper/internal/kubectl/source"
	"github.com/slicekeeper/slicekeeper/internal/kubectl/taintrule"
	"github.com/slicekeeper/slicekeeper/internal/pool/body"
)

// PoolID is all that makes a pool the same one to the scheduler.
type PoolID struct{ Driver, Name string }

func (id PoolID) String() string { return id.Driver + "/" + id.Name }

// Is reports whether a name is the pool's, with or without its driver.
func (id PoolID) Is(name string) bool { return name == id.Name || name == id.String() }

// Compare sorts by driver, and then by name.
func (id PoolID) Compare(other PoolID) int {
	return cmp.Or(cmp.Compare(id.Driver, other.Driver), cmp.Compare(id.Name, other.Name))
}

// Census is what a cluster has.
type Census struct {
	// Nodes is nil if they could not be read.
	Nodes *Nodes
	// Unchecked says what could not be read.
	Unchecked []string

	slices map[PoolID][]digest
	// usage is nil if the claims could not be read.
	usage   Usage
	rules   taintrule.Index
	cordons map[PoolID][]*taintrule.Rule
}

// Take reads all about one driver, or about all if that is empty.
func Take(ctx context.Context, from source.Source, driver string) (*Census, error) {
	c := &Census{}
	if err := c.readPools(ctx, from, driver); err != nil {
		return nil, err
	}
	rules, err := from.TaintRules(ctx)
	if err := c.Excuse(err); err != nil && !errors.Is(err, taintrule.ErrNotServed) {
		return nil, err
	}
	c.indexRules(rules, driver)
	// Nodes come last, or the pool of one that joins meanwhile would seem to reach none.
	c.Nodes, err = ReadNodes(ctx, from)
	return c, c.Excuse(err)
}

// TakeForMaintenance reads slices and rules, and fails if it cannot. Claims are read if they may be.
func TakeForMaintenance(ctx context.Context, from source.Source, driver string) (*Census, error) {
	rules, err := from.TaintRules(ctx)
	if err != nil {
		return nil, err
	}
	c := &Census{}
	c.indexRules(rules, driver)
	return c, c.readPools(ctx, from, driver)
}

// Excuse notes an error that only leaves a gap in the census, and returns any other.
func (c *Census) Excuse(err error) error {
	if !source.IsUnavailable(err) {
		return err
	}
	c.Unchecked = append(c.Unchecked, "Not checked: "+err.Error())
	return nil
}

func (c *Census) readPools(ctx context.Context, from source.Source, driver string) error {
	// Claims come first, or a device that is published and allocated meanwhile would seem to be gone.
	usage, err := ReadUsage(ctx, from, driver)
	if err := c.Excuse(err); err != nil {
		return err
	}
	c.usage = usage
	c.slices = map[PoolID][]digest{}
	d := newDigester()
	return from.Slices(ctx, driver, func(slice *resourceapi.ResourceSlice) {
		id := PoolID{Driver: slice.Spec.Driver, Name: slice.Spec.Pool.Name}
		c.slices[id] = append(c.slices[id], d.digest(slice))
	})
}

func (c *Census) indexRules(rules []*taintrule.Rule, driver string) {
	c.rules = taintrule.Index{}
	c.cordons = map[PoolID][]*taintrule.Rule{}
	var unread []string
	for _, rule := range rules {
		selector := rule.Spec.DeviceSelector
		if selector == nil || !body.Blocks(rule.Spec.Taint) || driver != "" && cmp.Or(selector.Driver, driver) != driver {
			continue
		}
		if !selector.ByName() {
			unread = append(unread, rule.Name)
			continue
		}
		c.rules.Add(rule)
		if cordon, ok := rule.Cordon(); ok {
			id := PoolID{Driver: cordon.Driver, Name: cordon.Pool}
			c.cordons[id] = append(c.cordons[id], rule)
		}
	}
	if len(unread) > 0 {
		c.Unchecked = append(c.Unchecked, "Not checked: DeviceTaintRules that select by class or by CEL: "+phrase.Some(unread))
	}
}

// KnowsUsage reports whether the claims could be read.
func (c *Census) KnowsUsage() bool { return c.usage != nil }

// Pools returns, sorted, those that have a slice, an allocated device or a cordon.
func (c *Census) Pools() []PoolID {
	ids := sets.KeySet(c.slices).Union(sets.KeySet(c.usage)).Union(sets.KeySet(c.cordons))
	return slices.SortedFunc(maps.Keys(ids), PoolID.Compare)
}
