package slicetest

import (
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/slicekeeper/slicekeeper/internal/testcluster/baseline"
)

var updateBaselines bool

func init() {
	// A program that merely links this package keeps its flags to itself.
	if testing.Testing() {
		flag.BoolVar(&updateBaselines, "slicetest.update", false, "write the baselines of slicetest's CheckUpgrade from what is published")
	}
}

// UpgradeOptions configures [Node.CheckUpgrade].
type UpgradeOptions struct {
	// Baseline is the path of a file with the last release's slices. It is required.
	// The test flag -slicetest.update writes it. It can also be the output of
	// "kubectl get resourceslices -o yaml", in which other drivers are ignored.
	Baseline string
	// BaselineNode is the node in that file which this one stands for. Its name is
	// replaced with this node's, also within the names of pools. The default is the
	// node of the same name, or else the only one.
	BaselineNode string
	// IdentityAttribute names an attribute that stays with the hardware, such as a
	// serial number. Without one, a name that passes to other hardware goes unnoticed,
	// and so do other changes to a device that is renamed.
	IdentityAttribute string
	// Accept names intended changes as the failure does, such as "attribute:model" or
	// "device:gpu-0". A final * stands for any ending. An entry that fits no change
	// fails the test, since it would hide a later mistake.
	Accept []string
}

// CheckUpgrade compares what is published for the node with what the driver's last
// release published. Call it after [Node.WaitForOffer]. It covers the pools that
// belong to this node or to none, and marks the test as failed for each of these:
//
//   - a pool or a device that is removed or renamed;
//   - a device's name that stands for other hardware;
//   - an attribute or a capacity that is removed or has another type;
//   - a taint key that is gone while another takes its place;
//   - devices that counters kept apart, and that can now be allocated together.
//
// Additions, other values, another order and another cut into slices pass. A taint key
// is compared only if a device has it in the baseline, and the test has made devices sick.
//
// It also plays the takeover in a simulated cluster of its own, and logs and returns its cost.
func (n *Node) CheckUpgrade(options UpgradeOptions) Takeover {
	c := n.cluster
	c.t.Helper()
	if options.Baseline == "" {
		c.must(errors.New("UpgradeOptions.Baseline is required"))
	}
	published := n.awaitPools()
	if updateBaselines {
		c.must(writeBaseline(options.Baseline, published))
		c.t.Logf("slicetest: wrote %s", options.Baseline)
		options.BaselineNode, options.Accept = "", nil
	}

	saved, comparison, err := n.compare(options, published)
	if err != nil {
		c.must(fmt.Errorf("baseline %s: %w", options.Baseline, err))
	}
	for _, key := range comparison.UncheckedTaints {
		c.t.Logf("slicetest: the taint key %s of %s is not checked, since no device has it now", key, options.Baseline)
	}
	if harms := unaccepted(comparison.Changes, options.Accept); len(harms) > 0 {
		c.t.Errorf("slicetest: an upgrade from %s would harm the driver's users%s\nIf a change is intended, add its name to UpgradeOptions.Accept.",
			options.Baseline, indented(harms))
	}
	for _, pattern := range options.Accept {
		if !slices.ContainsFunc(comparison.Changes, func(change baseline.Change) bool { return accepts(pattern, change) }) {
			c.t.Errorf("slicetest: UpgradeOptions.Accept has %q, which fits no change since %s: remove it", pattern, options.Baseline)
		}
	}

	takeover := n.playTakeover(saved, published)
	c.t.Logf("slicetest: taking over from %s: %s", options.Baseline, takeover.summary())
	return takeover
}

// awaitPools waits until the node has pools, and none is being written.
func (n *Node) awaitPools() []baseline.Pool {
	c := n.cluster
	c.t.Helper()
	var pools []baseline.Pool
	err := c.poll(func() bool {
		if !c.publishers.settled() {
			return false
		}
		pools = baseline.Pools(c.Slices(), n.name)
		return len(pools) > 0 && !slices.ContainsFunc(pools, func(pool baseline.Pool) bool { return !pool.Complete() })
	})
	if err != nil {
		c.must(fmt.Errorf("node %q has no pools to check, or they are not finished%s", n.name, n.explain(n.snapshot(), nil)))
	}
	return pools
}

func writeBaseline(path string, pools []baseline.Pool) error {
	text, err := baseline.Format(pools)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, text, 0o644)
}

func (n *Node) compare(options UpgradeOptions, published []baseline.Pool) (saved []baseline.Pool, comparison baseline.Comparison, err error) {
	text, err := os.ReadFile(options.Baseline)
	if errors.Is(err, fs.ErrNotExist) {
		err = errors.New("it does not exist: run the test with -slicetest.update to write it")
	}
	if err != nil {
		return nil, comparison, err
	}
	all, err := baseline.Parse(text)
	if err != nil {
		return nil, comparison, err
	}
	saved, err = baseline.Select(all, options.BaselineNode, published, n.name)
	if err != nil {
		return nil, comparison, err
	}
	comparison, err = baseline.Compare(saved, published, options.IdentityAttribute)
	return saved, comparison, err
}

// unaccepted returns a line for each name, as one mistake tends to hit every device.
func unaccepted(changes []baseline.Change, accept []string) []string {
	counts := map[string]int{}
	var firsts []baseline.Change
	for _, change := range changes {
		if slices.ContainsFunc(accept, func(pattern string) bool { return accepts(pattern, change) }) {
			continue
		}
		if counts[change.Name] == 0 {
			firsts = append(firsts, change)
		}
		counts[change.Name]++
	}
	var lines []string
	for _, change := range firsts {
		line := fmt.Sprintf("[%s] %s", change.Name, change.Harm)
		if more := counts[change.Name] - 1; more > 0 {
			line += fmt.Sprintf(" (and %d more like it)", more)
		}
		lines = append(lines, line)
	}
	return lines
}

func accepts(pattern string, change baseline.Change) bool {
	if prefix, open := strings.CutSuffix(pattern, "*"); open {
		return strings.HasPrefix(change.Name, prefix)
	}
	return change.Name == pattern
}
