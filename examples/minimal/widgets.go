package main

import (
	"fmt"
	"io/fs"
	"strings"

	resourceapi "k8s.io/api/resource/v1"

	"github.com/slicekeeper/slicekeeper/legal"
	"github.com/slicekeeper/slicekeeper/nodeplugin"
)

// scan finds the widgets. Each is a file <serial>.widget that has its color and the result of its self-test.
func scan(bus fs.FS) (devices []resourceapi.Device, reports []nodeplugin.HealthReport, err error) {
	files, err := fs.ReadDir(bus, ".")
	if err != nil {
		return nil, nil, err
	}
	for _, file := range files {
		serial, isWidget := strings.CutSuffix(file.Name(), ".widget")
		if !isWidget {
			continue
		}
		text, err := fs.ReadFile(bus, file.Name())
		if err != nil {
			return nil, nil, fmt.Errorf("read widget %s: %w", serial, err)
		}
		color, result, _ := strings.Cut(strings.TrimSpace(string(text)), " ")

		// Claims remember a device by its name, so that has to stay with the hardware.
		name := legal.DeviceName("widget-" + serial)
		devices = append(devices, resourceapi.Device{
			Name: name,
			Attributes: map[resourceapi.QualifiedName]resourceapi.DeviceAttribute{
				"serial": {StringValue: new(legal.String(serial))},
				"color":  {StringValue: new(legal.String(color))},
			},
		})
		report := nodeplugin.HealthReport{Devices: []string{name}, Source: "selftest", State: nodeplugin.HealthStateHealthy}
		if result != "ok" {
			report.State, report.Message = nodeplugin.HealthStateUnhealthy, result
		}
		reports = append(reports, report)
	}
	return devices, reports, nil
}
