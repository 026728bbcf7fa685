package source

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slicekeeper/slicekeeper/internal/kube/eventname"
	"github.com/slicekeeper/slicekeeper/internal/kubectl/manifest"
	"github.com/slicekeeper/slicekeeper/internal/kubectl/taintrule"
)

const maxDump = 64 << 20

// Dump is the saved output of kubectl get. Its objects are decoded one at a time, as they are visited.
type Dump struct {
	path   string
	byKind map[string][]manifest.Object
	// latest is the newest time in the Nodes and Events that were read.
	latest time.Time
}

// ReadDump reads a file, or for "-" standard input.
func ReadDump(path string, stdin io.Reader) (*Dump, error) {
	text, err := manifest.ReadFile(path, stdin, maxDump)
	if err != nil {
		return nil, err
	}
	objects, err := manifest.Split(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	d := &Dump{path: path, byKind: map[string][]manifest.Object{}}
	for _, object := range objects {
		d.byKind[object.Kind] = append(d.byKind[object.Kind], object)
	}
	if len(d.byKind["ResourceSlice"]) == 0 {
		return nil, fmt.Errorf(`%s has no ResourceSlices: is it all that "kubectl get resourceslices -o yaml" wrote?`, path)
	}
	return d, nil
}

// eachSaved cannot tell a kind that was not saved from one of which the cluster had none.
func eachSaved[T any](d *Dump, kind, plural string, visit func(*T)) error {
	if len(d.byKind[kind]) == 0 {
		return fmt.Errorf("%w %s", errNotSaved, plural)
	}
	for _, object := range d.byKind[kind] {
		typed := new(T)
		if err := object.Decode(typed); err != nil {
			return fmt.Errorf("%s: %w", d.path, err)
		}
		visit(typed)
	}
	return nil
}

// Slices implements [Source].
func (d *Dump) Slices(_ context.Context, driver string, visit func(*resourceapi.ResourceSlice)) error {
	for _, object := range d.byKind["ResourceSlice"] {
		slice, err := decodeSlice(object)
		if err != nil {
			return fmt.Errorf("%s: %w", d.path, err)
		}
		if driver == "" || slice.Spec.Driver == driver {
			visit(slice)
		}
	}
	return nil
}

// decodeSlice also reads v1beta1, which has all of a device but its name under "basic".
func decodeSlice(object manifest.Object) (*resourceapi.ResourceSlice, error) {
	slice := &resourceapi.ResourceSlice{}
	if err := object.Decode(slice); err != nil || !bytes.Contains(object.JSON, []byte(`"basic"`)) {
		return slice, err
	}
	var beta struct {
		Spec struct {
			Devices []struct{ Basic *resourceapi.Device }
		}
	}
	if err := object.Decode(&beta); err != nil {
		return nil, err
	}
	for i, device := range beta.Spec.Devices {
		if device.Basic != nil {
			device.Basic.Name = slice.Spec.Devices[i].Name
			slice.Spec.Devices[i] = *device.Basic
		}
	}
	return slice, nil
}

// Claims implements [Source].
func (d *Dump) Claims(_ context.Context, visit func(*resourceapi.ResourceClaim)) error {
	return eachSaved(d, "ResourceClaim", "ResourceClaims", visit)
}

// Classes implements [Source].
func (d *Dump) Classes(_ context.Context, visit func(*resourceapi.DeviceClass)) error {
	return eachSaved(d, "DeviceClass", "DeviceClasses", visit)
}

// Nodes implements [Source].
func (d *Dump) Nodes(_ context.Context, visit func(*corev1.Node)) error {
	return eachSaved(d, "Node", "Nodes", func(node *corev1.Node) {
		for _, condition := range node.Status.Conditions {
			d.saw(condition.LastHeartbeatTime)
		}
		visit(node)
	})
}

// Events implements [Source].
func (d *Dump) Events(_ context.Context, visit func(*corev1.Event)) error {
	return eachSaved(d, "Event", "Events", func(event *corev1.Event) {
		d.saw(event.LastTimestamp)
		if event.Source.Component == eventname.Component {
			visit(event)
		}
	})
}

// TaintRules implements [Source].
func (d *Dump) TaintRules(context.Context) ([]*taintrule.Rule, error) {
	var rules []*taintrule.Rule
	err := eachSaved(d, "DeviceTaintRule", "DeviceTaintRules", func(rule *taintrule.Rule) { rules = append(rules, rule) })
	return rules, err
}

// IsCurrent implements [Source].
func (d *Dump) IsCurrent(_ context.Context, version corev1.ObjectReference) bool {
	current := true
	// An error leaves the doubt.
	_ = eachSaved(d, "ConfigMap", "ConfigMaps", func(configMap *metav1.PartialObjectMetadata) {
		if configMap.Namespace == version.Namespace && configMap.Name == version.Name {
			current = configMap.ResourceVersion == version.ResourceVersion
		}
	})
	return current
}

func (d *Dump) saw(t metav1.Time) {
	if t.After(d.latest) {
		d.latest = t.Time
	}
}

// Now implements [Source]. By the clock, every heartbeat in yesterday's dump would be stale.
func (d *Dump) Now() time.Time { return d.latest }
