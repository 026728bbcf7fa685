// Package filter lets administrators decide what a driver publishes, through
// rules in ConfigMaps that take effect without a restart.
//
// The key rules.yaml of a ConfigMap holds:
//
//	version: v1
//	rules:
//	- name: old-firmware
//	  match: device.attributes["gpu.example.com"].firmware.isLessThan(semver("2.0.0"))
//	  action: Withhold
//
// See [Rule] for all fields. A ConfigMap with a mistake is reported, and its last
// good rules stay in force. If it has had none, nothing new is published in the
// pools and on the nodes that the broken rule may be meant for.
package filter

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/client-go/kubernetes"

	"github.com/slicekeeper/slicekeeper/internal/pool/check"
	"github.com/slicekeeper/slicekeeper/internal/rules"
	"github.com/slicekeeper/slicekeeper/resourceslice"
)

// maxNamespaces bounds the watches of one filter.
const maxNamespaces = 16

// Options configures a filter.
type Options struct {
	// DriverName is required. It is the domain of unqualified attribute names.
	DriverName string

	// NodeName is what [Rule].Nodes is compared with, for devices that do not
	// name a node themselves. A central controller leaves it empty.
	NodeName string

	// Defaults are the driver's own rules. They have the lowest precedence.
	Defaults []Rule

	// Namespaces are searched for a ConfigMap called ConfigMapName. A later
	// namespace takes precedence over an earlier one. There may be up to 16. The
	// default is none, which leaves only the defaults.
	Namespaces    []string
	ConfigMapName string

	// KubeClient needs to list and watch that one ConfigMap in each namespace.
	KubeClient kubernetes.Interface
}

// New returns a filter for resourceslice.Options.Filter. It does no I/O: the
// controller runs it.
func New(options Options) (resourceslice.Filter, error) {
	if errs := options.validate(); len(errs) > 0 {
		return nil, fmt.Errorf("invalid options: %w", errs.ToAggregate())
	}
	specs := make([]rules.Spec, len(options.Defaults))
	for i, rule := range options.Defaults {
		specs[i] = rule.spec()
	}
	defaults := rules.Compile("the driver's defaults", "Options.Defaults", specs)
	if defaults.Err != nil {
		return nil, fmt.Errorf("invalid options: %w", defaults.Err)
	}
	options.Defaults, options.Namespaces = nil, slices.Clone(options.Namespaces)
	return &filter{options: options, defaults: defaults}, nil
}

func (o Options) validate() field.ErrorList {
	path := field.NewPath("Options")
	errs := check.DriverName(o.DriverName, path.Child("DriverName"))
	if len(o.Namespaces) == 0 && o.ConfigMapName == "" {
		return errs
	}
	if o.KubeClient == nil {
		errs = append(errs, field.Required(path.Child("KubeClient"), ""))
	}
	for _, message := range content.IsDNS1123Subdomain(o.ConfigMapName) {
		errs = append(errs, field.Invalid(path.Child("ConfigMapName"), o.ConfigMapName, message))
	}
	path = path.Child("Namespaces")
	if len(o.Namespaces) == 0 {
		errs = append(errs, field.Required(path, "says where to find the ConfigMap"))
	} else if len(o.Namespaces) > maxNamespaces {
		errs = append(errs, field.TooMany(path, len(o.Namespaces), maxNamespaces))
	}
	for i, namespace := range o.Namespaces {
		for _, message := range content.IsDNS1123Label(namespace) {
			errs = append(errs, field.Invalid(path.Index(i), namespace, message))
		}
		if slices.Contains(o.Namespaces[:i], namespace) {
			errs = append(errs, field.Duplicate(path.Index(i), namespace))
		}
	}
	return errs
}
