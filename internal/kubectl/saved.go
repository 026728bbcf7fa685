package kubectl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/slicekeeper/slicekeeper/internal/rules"
	"github.com/slicekeeper/slicekeeper/internal/rules/yamldoc"
)

const maxSavedFile = 64 << 20

// saved is the output of kubectl get.
type saved struct {
	slices []*resourceapi.ResourceSlice
	// used is nil if the file has no claims.
	used usage
}

func readSaved(path string, stdin io.Reader) (*saved, error) {
	text, err := readFile(path, stdin, maxSavedFile)
	if err != nil {
		return nil, err
	}
	roots, err := yamldoc.Split(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	s := &saved{}
	for _, o := range yamldoc.Objects(roots) {
		if err := s.add(o); err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
	}
	if len(s.slices) == 0 {
		return nil, fmt.Errorf(`%s has no ResourceSlices: is it all that "kubectl get resourceslices -o yaml" wrote?`, path)
	}
	return s, nil
}

func (s *saved) add(o yamldoc.Object) error {
	switch o.Kind {
	case "ResourceClaim":
		claim, err := yamldoc.Decode[savedClaim](o)
		if err != nil {
			return err
		}
		if s.used == nil {
			s.used = usage{}
		}
		s.used.add(claim.api())
	case "ResourceSlice":
		slice, err := yamldoc.Decode[savedSlice](o)
		if err != nil {
			return err
		}
		s.slices = append(s.slices, slice.api())
	}
	return nil
}

// savedClaim and savedSlice have only what a check looks at. The API's types
// would read every quantity, also one that hangs.
type savedClaim struct {
	Status struct {
		Allocation struct {
			Devices struct {
				Results []struct {
					Driver, Pool, Device string
					AdminAccess          *bool
				}
			}
		}
	}
}

func (c savedClaim) api() *resourceapi.ResourceClaim {
	allocation := &resourceapi.AllocationResult{}
	for _, r := range c.Status.Allocation.Devices.Results {
		result := resourceapi.DeviceRequestAllocationResult{Driver: r.Driver, Pool: r.Pool, Device: r.Device, AdminAccess: r.AdminAccess}
		allocation.Devices.Results = append(allocation.Devices.Results, result)
	}
	return &resourceapi.ResourceClaim{Status: resourceapi.ResourceClaimStatus{Allocation: allocation}}
}

type savedSlice struct {
	Spec struct {
		Driver   string
		NodeName *string
		Pool     resourceapi.ResourcePool
		Devices  []savedDevice
	}
}

type savedDevice struct {
	Name                     string
	NodeName                 *string
	AllowMultipleAllocations *bool
	Attributes               map[resourceapi.QualifiedName]resourceapi.DeviceAttribute
	Capacity                 map[resourceapi.QualifiedName]struct{ Value quantity }
	// Basic is where v1beta1 has all but the name.
	Basic *savedDevice
}

func (s savedSlice) api() *resourceapi.ResourceSlice {
	spec := resourceapi.ResourceSliceSpec{Driver: s.Spec.Driver, NodeName: s.Spec.NodeName, Pool: s.Spec.Pool}
	for _, named := range s.Spec.Devices {
		d := cmp.Or(named.Basic, &named)
		capacity := map[resourceapi.QualifiedName]resourceapi.DeviceCapacity{}
		for name, c := range d.Capacity {
			capacity[name] = resourceapi.DeviceCapacity{Value: c.Value.Quantity}
		}
		spec.Devices = append(spec.Devices, resourceapi.Device{
			Name: named.Name, NodeName: d.NodeName, AllowMultipleAllocations: d.AllowMultipleAllocations, Attributes: d.Attributes, Capacity: capacity,
		})
	}
	return &resourceapi.ResourceSlice{Spec: spec}
}

type quantity struct{ resource.Quantity }

func (q *quantity) UnmarshalJSON(text []byte) error {
	if err := rules.CheckExponent(strings.TrimSpace(strings.Trim(string(text), `"`))); err != nil {
		return err
	}
	if q.Quantity.UnmarshalJSON(text) != nil {
		return fmt.Errorf("%s is not a quantity", text)
	}
	return nil
}

func (s *saved) eachSlice(_ context.Context, driver string, visit func(*resourceapi.ResourceSlice)) error {
	for _, slice := range s.slices {
		if driver == "" || slice.Spec.Driver == driver {
			visit(slice)
		}
	}
	return nil
}

var errNoClaims = errors.New(`the file has no ResourceClaims; save "kubectl get resourceslices,resourceclaims -A -o yaml"`)

func (s *saved) usage(context.Context) (usage, error) {
	if s.used == nil {
		return nil, errNoClaims
	}
	return s.used, nil
}
