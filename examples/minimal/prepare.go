package main

import (
	"context"
	"fmt"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/dynamic-resource-allocation/kubeletplugin"
	cdispec "tags.cncf.io/container-device-interface/specs-go"
)

const cdiKind = driverName + "/widget"

func (d *driver) PrepareResourceClaims(_ context.Context, claims []*resourceapi.ResourceClaim) (map[types.UID]kubeletplugin.PrepareResult, error) {
	results := map[types.UID]kubeletplugin.PrepareResult{}
	for _, claim := range claims {
		devices, err := d.prepare(claim)
		results[claim.UID] = kubeletplugin.PrepareResult{Devices: devices, Err: err}
	}
	return results, nil
}

// prepare writes a CDI spec, which has the container runtime set a variable for each widget.
func (d *driver) prepare(claim *resourceapi.ResourceClaim) (prepared []kubeletplugin.Device, err error) {
	widgets, err := d.plugin.Load().ClaimedDevices(claim)
	if err != nil {
		return nil, err
	}
	spec := &cdispec.Spec{Version: "0.5.0", Kind: cdiKind}
	for i, widget := range widgets {
		name := fmt.Sprintf("%s-%d", claim.UID, i)
		variable := fmt.Sprintf("DEVICE_%s=%s", *widget.Device.Attributes["serial"].StringValue, *widget.Device.Attributes["color"].StringValue)
		spec.Devices = append(spec.Devices, cdispec.Device{Name: name, ContainerEdits: cdispec.ContainerEdits{Env: []string{variable}}})
		prepared = append(prepared, kubeletplugin.Device{
			Requests: []string{widget.Result.Request}, PoolName: widget.Result.Pool, DeviceName: widget.Result.Device,
			CDIDeviceIDs: []string{cdiKind + "=" + name},
		})
	}
	return prepared, d.specs.WriteSpec(spec, specName(claim.UID))
}

func (d *driver) UnprepareResourceClaims(_ context.Context, claims []kubeletplugin.NamespacedObject) (map[types.UID]error, error) {
	results := map[types.UID]error{}
	for _, claim := range claims {
		results[claim.UID] = d.specs.RemoveSpec(specName(claim.UID))
	}
	return results, nil
}

func specName(claim types.UID) string { return driverName + "-" + string(claim) + ".json" }
