package nodeplugin

import (
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/slicekeeper/slicekeeper/internal/kube/ownership"
	"github.com/slicekeeper/slicekeeper/internal/node"
	"github.com/slicekeeper/slicekeeper/internal/node/health"
	"github.com/slicekeeper/slicekeeper/resourceslice"
)

// Config selects what a plugin does beyond publishing. The zero value selects nothing.
//
// DeviceHealth, KeepPreparedDevices and SingleWriter keep state in the folder
// "slicekeeper" of the plugin's directory, which overlapping pods share. A file that
// cannot be used is reported to the ErrorHandler, and the plugin goes on without it.
type Config struct {
	// DeviceHealth enables [Plugin.ReportHealth]. The plugin then answers the
	// kubelet's health stream, and the driver's own method for it is not called.
	DeviceHealth bool

	// HealthSources declares the checks that report health, and needs DeviceHealth.
	// Once any is declared, the saved reports of all others are dropped, so that a
	// rollback ends the taints of a check which only the newer release has.
	HealthSources []HealthSource

	// KeepPreparedDevices keeps each device of a claim published, with its counters
	// and attributes, from Prepare until the claim can no longer use it. While a
	// submission lacks the device, it has the NoSchedule taint <driver name>/missing.
	// This outlasts a restart and a reboot, as the claim does.
	KeepPreparedDevices bool

	// SingleWriter lets only the newer pod of a kubeletplugin.RollingUpdate
	// write, from its first submission on. The older one takes over again
	// within a second if that pod dies, and within 5 s if it fails to publish.
	SingleWriter bool

	// RegistrationTimeout is how long the kubelet gets to register the plugin.
	// Until it does, nothing new is offered. After that time the slices are withdrawn
	// and the liveness probe fails. By default the plugin publishes without waiting,
	// as a unit test needs.
	RegistrationTimeout time.Duration

	// Probes, if set, answers for this plugin from the end of Start on.
	Probes *Probes
}

func (c Config) keepsState() bool { return c.DeviceHealth || c.KeepPreparedDevices || c.SingleWriter }

func (c Config) sources() (sources health.Sources) {
	for _, source := range c.HealthSources {
		sources = append(sources, health.Source(source))
	}
	return sources
}

func (c Config) validate(options resourceslice.Options) error {
	path := field.NewPath("Config")
	errs := c.sources().Validate(path.Child("HealthSources"))
	if len(c.HealthSources) > 0 && !c.DeviceHealth {
		errs = append(errs, field.Required(path.Child("DeviceHealth"), "HealthSources needs it"))
	}
	if c.RegistrationTimeout < 0 {
		errs = append(errs, field.Invalid(path.Child("RegistrationTimeout"), c.RegistrationTimeout.String(), "must not be negative"))
	}
	if !ownership.IsNode(options.Owner) {
		errs = append(errs, field.Required(field.NewPath("Options", "Owner"), "must be a Node, as from owner.Node"))
	}
	if len(errs) > 0 {
		return fmt.Errorf("invalid options: %w", errs.ToAggregate())
	}
	return nil
}

func (c Config) forNode(options resourceslice.Options) node.Config {
	return node.Config{
		DriverName: options.DriverName, NodeName: options.Owner.Name, Client: options.KubeClient, BootID: health.BootID(),
		DeviceHealth: c.DeviceHealth, HealthSources: c.sources(), KeepPreparedDevices: c.KeepPreparedDevices,
		SingleWriter: c.SingleWriter, RegistrationTimeout: c.RegistrationTimeout,
	}
}
