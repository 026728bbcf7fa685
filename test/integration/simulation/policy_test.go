package simulation

import (
	"errors"
	"slices"

	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/slicekeeper/slicekeeper/internal/testcluster/memserver"
)

// policy is what a cluster's admission policies and webhooks do. The zero value
// objects only to the defects of devices.
type policy struct {
	// banned names a device whose slices are refused, stored or not.
	banned string
	// unreachable names a device whose slices go to a webhook that is down.
	unreachable string
	// uncharged names a partition that loses its counters.
	uncharged string

	refusesDryRuns, refusesTaints bool
	// labels adds an attribute to each device, and stripsTaint removes sickTaint.
	labels, stripsTaint bool
}

// admit alters or refuses a create or an update.
func (p policy) admit(r memserver.Request) error {
	if p.refusesDryRuns && r.DryRun {
		return apierrors.NewBadRequest(`admission webhook "example.com" does not support dry run`)
	}
	devices := r.Slice.Spec.Devices
	for i := range devices {
		p.alter(&devices[i])
	}

	find := func(match func(resourceapi.Device) bool) int { return slices.IndexFunc(devices, match) }
	if find(named(p.unreachable)) >= 0 {
		return apierrors.NewInternalError(errors.New(`failed calling webhook "example.com": connection refused`))
	}
	if i := find(hasAttribute("refused")); i >= 0 {
		path := field.NewPath("spec", "devices").Index(i).Child("attributes").Key("refused").Child("bool")
		return apierrors.NewInvalid(schema.GroupKind{}, r.Name, field.ErrorList{field.Invalid(path, true, "not here")})
	}
	if find(named(p.banned)) >= 0 || p.refusesTaints && find(hasTaints) >= 0 {
		return apierrors.NewInvalid(schema.GroupKind{}, r.Name, nil)
	}
	if find(hasAttribute("poison")) >= 0 && !r.DryRun {
		return apierrors.NewInternalError(errors.New("the storage chokes on this slice"))
	}
	return nil
}

// objectsTo reports whether a slice with the device cannot be written.
func (p policy) objectsTo(device resourceapi.Device) bool {
	return device.Name == p.banned || device.Name == p.unreachable || p.refusesTaints && hasTaints(device)
}

// pins reports whether a stored slice with one of some devices cannot be written again.
func (p policy) pins(stored []*resourceapi.ResourceSlice, devices ...device) bool {
	return slices.ContainsFunc(stored, func(slice *resourceapi.ResourceSlice) bool {
		return holdsAny(slice, devices) && slices.ContainsFunc(slice.Spec.Devices, p.objectsTo)
	})
}

func holdsAny(slice *resourceapi.ResourceSlice, devices []device) bool {
	return slices.ContainsFunc(devices, func(d device) bool { return slices.ContainsFunc(slice.Spec.Devices, named(d.name)) })
}

func (p policy) alter(device *resourceapi.Device) {
	if p.labels && device.Attributes != nil {
		device.Attributes["site"] = resourceapi.DeviceAttribute{StringValue: new("here")}
	}
	if device.Name == p.uncharged {
		device.ConsumesCounters = nil
	}
	if p.stripsTaint {
		device.Taints = slices.DeleteFunc(device.Taints, func(taint resourceapi.DeviceTaint) bool { return taint.Key == sickTaint.Key })
	}
}

func named(name string) func(resourceapi.Device) bool {
	return func(device resourceapi.Device) bool { return device.Name == name }
}

func hasAttribute(name resourceapi.QualifiedName) func(resourceapi.Device) bool {
	return func(device resourceapi.Device) bool {
		_, has := device.Attributes[name]
		return has
	}
}

func hasTaints(device resourceapi.Device) bool { return len(device.Taints) > 0 }
