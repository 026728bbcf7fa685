// Package inventory finds devices: in a file, or on this machine.
package inventory

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"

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
	End            yaml.Node    `yaml:"end"`

	Unknown map[string]yaml.Node `yaml:",inline"`
}

// complete reports whether something that the file needs comes last, because
// YAML that is cut off is often still valid. Where a tool sorts the keys, that is the version.
func (f file) complete(root *yaml.Node) bool {
	var end bool
	ends := f.End.Decode(&end) == nil && end
	if lastKey := root.Content[len(root.Content)-2]; lastKey.Value == "version" {
		return ends || f.End.IsZero()
	}
	items := slices.Concat(f.SharedCounters, ptr.Deref(f.Devices, nil))
	return ends && !slices.ContainsFunc(items, func(item yaml.Node) bool { return item.Line > f.End.Line })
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

	root, err := onlyDocument(io.LimitReader(source, maxFileSize))
	if err != nil {
		return Content{}, err
	}
	var f file
	switch err := root.Decode(&f); {
	case root.Kind != yaml.MappingNode:
		return Content{}, fmt.Errorf(`line %d: must have the fields "version", "devices" and "end"`, root.Line)
	case err != nil:
		return Content{}, errors.New(strings.ReplaceAll(err.Error(), "into []yaml.Node", "into a list: put - before each item"))
	case len(f.Unknown) > 0:
		name := slices.Min(slices.Collect(maps.Keys(f.Unknown)))
		return Content{}, fmt.Errorf("line %d: unknown field %q", f.Unknown[name].Line, name)
	case f.Version == "":
		return Content{}, fmt.Errorf("field version: must be %q, and is missing; is the file half-written?", formatVersion)
	case f.Version != formatVersion:
		return Content{}, fmt.Errorf("field version: must be %q, not %q", formatVersion, f.Version)
	case !f.complete(root):
		return Content{}, errors.New(`field end: the last line must be "end: true", or the version; is the file half-written?`)
	case f.Devices == nil:
		return Content{}, errors.New(`field devices: is missing; write "devices: []" for none`)
	}

	sets, setsErr := decodeAll[resourceapi.CounterSet]("counter set", f.SharedCounters)
	devices, devicesErr := decodeAll[resourceapi.Device]("device", *f.Devices)
	content := Content{SharedCounters: sets, Devices: devices}
	if err := errors.Join(setsErr, devicesErr); err != nil {
		return Content{}, err
	}
	return content, content.blankQuantities()
}

// onlyDocument skips the empty ones that templates leave around it.
func onlyDocument(source io.Reader) (root *yaml.Node, err error) {
	for decoder := yaml.NewDecoder(source); ; {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF) && root == nil:
			return nil, errors.New(`is empty: it needs the fields "version", "devices" and "end"`)
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, err
		case document.Content[0].ShortTag() == "!!null":
		case root != nil:
			return nil, errors.New(`has more content after "---": put all devices in one list`)
		default:
			root = document.Content[0]
		}
	}
}

// blankQuantities finds those that were left out, and would count as zero.
func (c Content) blankQuantities() error {
	var problems []error
	check := func(value resource.Quantity, where, what, name string) {
		if value.Format == "" {
			problems = append(problems, fmt.Errorf("%s: %s %q has no value", where, what, name))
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
	slices.SortFunc(problems, func(a, b error) int { return strings.Compare(a.Error(), b.Error()) })
	return joinSome(problems)
}
