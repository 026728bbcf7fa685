package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/dynamic-resource-allocation/kubeletplugin"
	"k8s.io/klog/v2"
	"tags.cncf.io/container-device-interface/pkg/cdi"
	"tags.cncf.io/container-device-interface/pkg/parser"
	cdispec "tags.cncf.io/container-device-interface/specs-go"

	"github.com/slicekeeper/slicekeeper/nodeplugin"
)

const cdiClass = "device"

// preparer tells containers about their devices through one CDI spec for each
// claim. The specs are its only state, so either of two overlapping pods can
// unprepare what the other prepared.
type preparer struct {
	driverName, nodeName string
	plugin               atomic.Pointer[nodeplugin.Plugin]
	specs                *cdi.Cache
	fail                 func(error)
}

func newPreparer(driverName, nodeName, cdiDir string, fail func(error)) (*preparer, error) {
	specs, err := cdi.NewCache(cdi.WithSpecDirs(cdiDir), cdi.WithAutoRefresh(false))
	if err != nil {
		return nil, fmt.Errorf("open CDI directory: %w", err)
	}
	return &preparer{driverName: driverName, nodeName: nodeName, specs: specs, fail: fail}, nil
}

func (p *preparer) PrepareResourceClaims(_ context.Context, claims []*resourceapi.ResourceClaim) (map[types.UID]kubeletplugin.PrepareResult, error) {
	results := map[types.UID]kubeletplugin.PrepareResult{}
	for _, claim := range claims {
		devices, err := p.prepare(claim)
		results[claim.UID] = kubeletplugin.PrepareResult{Devices: devices, Err: err}
	}
	return results, nil
}

func (p *preparer) prepare(claim *resourceapi.ResourceClaim) ([]kubeletplugin.Device, error) {
	if err := p.checkLocalDevices(claim); err != nil {
		return nil, err
	}
	spec := &cdispec.Spec{Kind: p.driverName + "/" + cdiClass}
	var devices []kubeletplugin.Device
	for i, result := range claim.Status.Allocation.Devices.Results {
		if result.Driver != p.driverName {
			continue
		}
		name := fmt.Sprintf("%s-%d", claim.UID, i)
		variable := "DEVICE_" + strings.ToUpper(strings.ReplaceAll(result.Device, "-", "_"))
		spec.Devices = append(spec.Devices, cdispec.Device{
			Name:           name,
			ContainerEdits: cdispec.ContainerEdits{Env: []string{variable + "=" + result.Pool + "/" + result.Device}},
		})
		devices = append(devices, kubeletplugin.Device{
			Requests: []string{result.Request}, PoolName: result.Pool, DeviceName: result.Device, ShareID: result.ShareID,
			CDIDeviceIDs: []string{parser.QualifiedName(p.driverName, cdiClass, name)},
		})
	}

	var err error
	if spec.Version, err = cdispec.MinimumRequiredVersion(spec); err != nil {
		return nil, fmt.Errorf("choose CDI version: %w", err)
	}
	if err := p.specs.WriteSpec(spec, p.specName(claim.UID)); err != nil {
		return nil, fmt.Errorf("write CDI spec: %w", err)
	}
	return devices, nil
}

// checkLocalDevices fails if the node no longer has a device that was allocated. Those
// of other pools are the central controller's, which the plugin does not know.
func (p *preparer) checkLocalDevices(claim *resourceapi.ResourceClaim) error {
	local := claim.DeepCopy()
	allocated := &local.Status.Allocation.Devices
	allocated.Results = slices.DeleteFunc(allocated.Results, func(r resourceapi.DeviceRequestAllocationResult) bool { return r.Pool != p.nodeName })
	_, err := p.plugin.Load().ClaimedDevices(local)
	return err
}

func (p *preparer) UnprepareResourceClaims(_ context.Context, claims []kubeletplugin.NamespacedObject) (map[types.UID]error, error) {
	results := map[types.UID]error{}
	for _, claim := range claims {
		results[claim.UID] = p.specs.RemoveSpec(p.specName(claim.UID))
	}
	return results, nil
}

func (p *preparer) specName(claim types.UID) string {
	return cdi.GenerateTransientSpecName(p.driverName, cdiClass, string(claim))
}

func (p *preparer) HandleError(ctx context.Context, err error, msg string) {
	klog.FromContext(ctx).Error(err, msg)
	if !errors.Is(err, kubeletplugin.ErrRecoverable) {
		p.fail(fmt.Errorf("%s: %w", msg, err))
	}
}

// WatchHealthStatus is never called: the plugin answers the kubelet's health stream.
func (p *preparer) WatchHealthStatus(context.Context, chan<- kubeletplugin.DeviceHealthReport) error {
	return kubeletplugin.ErrHealthNotSupported
}
