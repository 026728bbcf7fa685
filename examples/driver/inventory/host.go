package inventory

import (
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/utils/cpuset"

	"github.com/slicekeeper/slicekeeper/legal"
	"github.com/slicekeeper/slicekeeper/nodeplugin"
	"github.com/slicekeeper/slicekeeper/resourceslice"
)

// LinkSource is the health check that reports whether an interface is up.
const LinkSource = "link"

type attributes = map[resourceapi.QualifiedName]resourceapi.DeviceAttribute

// Scan is the devices that were found, and how they are.
type Scan struct {
	resourceslice.Inventory
	Health []nodeplugin.HealthReport
}

// Discover returns the CPUs and network interfaces in a Linux sysfs.
func Discover(sysfs fs.FS) (Scan, error) {
	cpus, err := discoverCPUs(sysfs)
	if err != nil {
		return Scan{}, fmt.Errorf("list CPUs in sysfs: %w", err)
	}
	// One odd piece of hardware should not take the others with it.
	found := Scan{Inventory: resourceslice.Inventory{Devices: cpus, SkipInvalid: true}}
	err = found.addInterfaces(sysfs)
	return found, err
}

func discoverCPUs(sysfs fs.FS) ([]resourceapi.Device, error) {
	text, err := fs.ReadFile(sysfs, "devices/system/cpu/online")
	if err != nil {
		return nil, err
	}
	online, err := cpuset.Parse(strings.TrimSpace(string(text)))
	if err != nil {
		return nil, err
	}
	var devices []resourceapi.Device
	for _, id := range online.List() {
		a := attributes{"type": {StringValue: new("cpu")}, "id": {IntValue: new(int64(id))}}
		topology := fmt.Sprintf("devices/system/cpu/cpu%d/topology", id)
		setInt(a, "core", value(sysfs, topology, "core_id"))
		setInt(a, "socket", value(sysfs, topology, "physical_package_id"))
		devices = append(devices, resourceapi.Device{Name: fmt.Sprint("cpu-", id), Attributes: a})
	}
	return devices, nil
}

func (s *Scan) addInterfaces(sysfs fs.FS) error {
	entries, err := fs.ReadDir(sysfs, "class/net")
	if err != nil {
		return fmt.Errorf("list network interfaces in sysfs: %w", err)
	}
	for _, entry := range entries {
		name, dir := entry.Name(), path.Join("class/net", entry.Name())
		if !isPhysical(sysfs, dir) {
			continue
		}
		device := resourceapi.Device{Name: legal.DeviceName("nic-" + name), Attributes: attributes{
			"type": {StringValue: new("nic")}, "interface": {StringValue: &name}, "macAddress": {StringValue: new(value(sysfs, dir, "address"))},
		}}
		setInt(device.Attributes, "mtu", value(sysfs, dir, "mtu"))
		link := nodeplugin.HealthReport{Devices: []string{device.Name}, Source: LinkSource, State: nodeplugin.HealthStateHealthy}
		if state := value(sysfs, dir, "operstate"); state != "up" && state != "unknown" {
			link.State, link.Message = nodeplugin.HealthStateUnhealthy, name+" is "+state
		}
		s.Devices, s.Health = append(s.Devices, device), append(s.Health, link)
	}
	return nil
}

// isPhysical accepts hardware, VLANs and bonds. The bridges, tunnels and pod
// links of the cluster's own network are nothing to hand out.
func isPhysical(sysfs fs.FS, dir string) bool {
	_, err := fs.Stat(sysfs, path.Join(dir, "device"))
	properties := strings.Fields(value(sysfs, dir, "uevent"))
	return err == nil || slices.Contains(properties, "DEVTYPE=vlan") || slices.Contains(properties, "DEVTYPE=bond")
}

// value is empty for what the kernel does not provide.
func value(sysfs fs.FS, dir, name string) string {
	text, _ := fs.ReadFile(sysfs, path.Join(dir, name))
	return strings.TrimSpace(string(text))
}

func setInt(a attributes, name resourceapi.QualifiedName, text string) {
	if n, err := strconv.ParseInt(text, 10, 64); err == nil {
		a[name] = resourceapi.DeviceAttribute{IntValue: &n}
	}
}
