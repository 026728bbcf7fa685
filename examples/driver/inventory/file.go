// Package inventory finds devices: in a file, or on this machine.
package inventory

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"
	strictjson "sigs.k8s.io/json"

	"github.com/slicekeeper/slicekeeper/resourceslice"
)

const (
	formatVersion = "v1"
	maxFileSize   = 16 << 20
)

// Content is what a file describes, with the fields of the ResourceSlice API.
type Content struct {
	SharedCounters []resourceapi.CounterSet `json:"sharedCounters,omitempty"`
	Devices        []resourceapi.Device     `json:"devices"`
}

// file is the top level of an inventory file. Items stay nodes, which know their line.
type file struct {
	Version        string       `yaml:"version"`
	SharedCounters []yaml.Node  `yaml:"sharedCounters"`
	Devices        *[]yaml.Node `yaml:"devices"`
	// End comes last, because YAML that is cut off is often still valid.
	End yaml.Node `yaml:"end"`
}

func (f file) complete() bool {
	items := slices.Concat(f.SharedCounters, ptr.Deref(f.Devices, nil))
	var end bool
	return f.End.Decode(&end) == nil && end && !slices.ContainsFunc(items, func(item yaml.Node) bool { return item.Line > f.End.Line })
}

// ReadFile reads and checks an inventory file. Errors name the file, and the
// line or the field.
func ReadFile(path, driverName string) (resourceslice.Inventory, error) {
	content, err := read(path)
	inventory := resourceslice.Inventory{Devices: content.Devices, SharedCounters: content.SharedCounters}
	if err == nil {
		// A bad submission would still apply its removals, so it is not made at all.
		probe := inventory
		probe.AllNodes = true
		err = resourceslice.ValidateInventory(resourceslice.Options{DriverName: driverName}, "inventory", probe)
	}
	if err != nil {
		return resourceslice.Inventory{}, fmt.Errorf("%s: %w", path, err)
	}
	return inventory, nil
}

func read(path string) (Content, error) {
	source, err := os.Open(path)
	if err != nil {
		return Content{}, errors.Unwrap(err) // The caller adds the path.
	}
	defer func() { _ = source.Close() }()
	if info, err := source.Stat(); err == nil && info.Size() > maxFileSize {
		return Content{}, fmt.Errorf("%d bytes are too many: the limit is %d", info.Size(), maxFileSize)
	}

	decoder := yaml.NewDecoder(io.LimitReader(source, maxFileSize))
	decoder.KnownFields(true)
	var f file
	switch err := decoder.Decode(&f); {
	case errors.Is(err, io.EOF):
		return Content{}, errors.New(`is empty: it needs the fields "version", "devices" and "end"`)
	case err != nil:
		return Content{}, err
	case f.Version != formatVersion:
		return Content{}, fmt.Errorf("field version: must be %q, not %q", formatVersion, f.Version)
	case !f.complete():
		return Content{}, errors.New(`field end: the last line must be "end: true"; is the file half-written?`)
	case f.Devices == nil:
		return Content{}, errors.New(`field devices: is missing; write "devices: []" for none`)
	}
	for {
		var extra *file
		if err := decoder.Decode(&extra); errors.Is(err, io.EOF) {
			break
		} else if err != nil || extra != nil {
			return Content{}, errors.New(`has more content after "---": put all devices in one list`)
		}
	}

	sets, setsErr := decodeAll[resourceapi.CounterSet]("sharedCounters", f.SharedCounters)
	devices, devicesErr := decodeAll[resourceapi.Device]("devices", *f.Devices)
	content := Content{SharedCounters: sets, Devices: devices}
	if err := errors.Join(setsErr, devicesErr); err != nil {
		return Content{}, err
	}
	return content, content.blankQuantities()
}

// blankQuantities finds those that were left out, and would count as zero.
func (c Content) blankQuantities() error {
	var problems []string
	check := func(value resource.Quantity, where, what, name string) {
		if value.Format == "" {
			problems = append(problems, fmt.Sprintf("%s: %s %q has no value", where, what, name))
		}
	}
	for _, set := range c.SharedCounters {
		for name, counter := range set.Counters {
			check(counter.Value, fmt.Sprintf("counter set %q", set.Name), "counter", name)
		}
	}
	for _, device := range c.Devices {
		where := fmt.Sprintf("device %q", device.Name)
		for name, capacity := range device.Capacity {
			check(capacity.Value, where, "capacity", string(name))
		}
		for _, consumption := range device.ConsumesCounters {
			for name, counter := range consumption.Counters {
				check(counter.Value, where, "counter", name)
			}
		}
	}
	if len(problems) == 0 {
		return nil
	}
	slices.Sort(problems)
	return errors.New(strings.Join(problems, "; "))
}

// decodeAll goes by way of JSON, which is what API types know how to read.
func decodeAll[T any](field string, nodes []yaml.Node) ([]T, error) {
	items := make([]T, len(nodes))
	var errs []error
	for i := range nodes {
		if err := decode(&nodes[i], &items[i]); err != nil {
			errs = append(errs, fmt.Errorf("line %d: %s[%d]: %w", nodes[i].Line, field, i, err))
		}
	}
	return items, errors.Join(errs...)
}

func decode[T any](node *yaml.Node, item *T) error {
	var fields map[string]any
	if err := errors.Join(disambiguate(node), node.Decode(&fields)); err != nil {
		return err
	}
	text, err := json.Marshal(fields)
	if err != nil {
		return err
	}
	unknown, err := strictjson.UnmarshalStrict(text, item)
	return errors.Join(append(unknown, err)...)
}

var leadingZero = regexp.MustCompile(`^[-+]?0[0-9_]+$`)

// disambiguate stops YAML from changing values silently.
func disambiguate(node *yaml.Node) error {
	switch tag := node.ShortTag(); {
	case tag == "!!timestamp":
		node.Tag = "!!str"
	case (tag == "!!int" || tag == "!!float") && leadingZero.MatchString(node.Value):
		return fmt.Errorf("%s in line %d could be octal: drop the leading zero, or quote it if it is text", node.Value, node.Line)
	}
	var errs []error
	for _, child := range node.Content {
		errs = append(errs, disambiguate(child))
	}
	return errors.Join(errs...)
}
