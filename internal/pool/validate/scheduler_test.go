package validate_test

import (
	"fmt"
	"reflect"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/slicekeeper/slicekeeper/internal/pool/body"
	"github.com/slicekeeper/slicekeeper/internal/pool/validate"
)

// verdict is a piece of YAML, and the field in it that is refused, if any. YAML
// serves every release of the API, whose Go types differ.
type verdict struct{ name, input, refused string }

// check puts each input in the template of a spec. Faults have to be reported
// below the path, and with the device unless that is empty.
func check(t *testing.T, template, device, path string, verdicts []verdict) {
	t.Helper()
	for _, v := range verdicts {
		t.Run(v.name, func(t *testing.T) {
			var spec body.Spec
			require.NoError(t, yaml.UnmarshalStrict(fmt.Appendf(nil, template, v.input), &spec))
			rules := validate.Rules{Driver: "d.example"}
			for _, problems := range [][]validate.Problem{rules.Pool("p", []body.Spec{spec}), rules.Inventory("p", spec)} {
				if v.refused == "" {
					assert.Empty(t, problems)
					continue
				}
				require.Len(t, problems, 1)
				assert.Contains(t, problems[0].Err.Field, path+v.refused)
				if device == "" {
					assert.Nil(t, problems[0].Device)
				} else {
					assert.Equal(t, &device, problems[0].Device)
				}
			}
		})
	}
}

func needsField[T any](t *testing.T, name string) {
	t.Helper()
	if _, ok := reflect.TypeFor[T]().FieldByName(name); !ok {
		t.Skipf("this release of the API has no %s", name)
	}
}

func TestNodeSelectorsMustParse(t *testing.T) {
	terms := []verdict{
		{"In", `{matchExpressions: [{key: a, operator: In, values: [b, ""]}]}`, ""},
		{"NotIn", `{matchExpressions: [{key: a, operator: NotIn, values: [b]}]}`, ""},
		{"Exists and DoesNotExist", `{matchExpressions: [{key: a, operator: Exists}, {key: b, operator: DoesNotExist}]}`, ""},
		{"Gt and Lt", `{matchExpressions: [{key: a, operator: Gt, values: ["02"]}, {key: a, operator: Lt, values: ["9"]}]}`, ""},
		{"node name", `{matchFields: [{key: metadata.name, operator: NotIn, values: [node.example]}]}`, ""},
		{"empty term", `{}`, ""},
		{"Gt a fraction", `{matchExpressions: [{key: a, operator: Gt, values: ["2.5"]}]}`, "matchExpressions[0].values"},
		{"Lt a word", `{matchExpressions: [{key: a, operator: Exists}, {key: a, operator: Lt, values: [v2]}]}`, "matchExpressions[1].values"},
		{"Gt beyond int64", `{matchExpressions: [{key: a, operator: Gt, values: ["9223372036854775808"]}]}`, "matchExpressions[0].values"},
		{"Gt a negative number", `{matchExpressions: [{key: a, operator: Gt, values: ["-1"]}]}`, "matchExpressions[0].values"},
		{"no label value", `{matchExpressions: [{key: a, operator: In, values: [a b]}]}`, "matchExpressions[0].values"},
		{"no label key", `{matchExpressions: [{key: a b, operator: Exists}]}`, "matchExpressions[0].key"},
		{"In nothing", `{matchExpressions: [{key: a, operator: In}]}`, "matchExpressions[0].values"},
		{"unknown operator", `{matchExpressions: [{key: a, operator: in, values: [b]}]}`, "matchExpressions[0].operator"},
		{"two node names", `{matchFields: [{key: metadata.name, operator: In, values: [a, b]}]}`, "matchFields[0].values"},
		{"no node name", `{matchFields: [{key: metadata.name, operator: In, values: [A]}]}`, "matchFields[0].values"},
		{"operator for labels only", `{matchFields: [{key: metadata.name, operator: Gt, values: ["1"]}]}`, "matchFields[0].operator"},
		{"unknown field", `{matchFields: [{key: metadata.uid, operator: In, values: [a]}]}`, "matchFields[0].key"},
	}
	t.Run("of a pool", func(t *testing.T) {
		check(t, `{nodeSelector: {nodeSelectorTerms: [%s]}}`, "", "nodeSelector.nodeSelectorTerms[0].", terms)
	})
	t.Run("of a device", func(t *testing.T) {
		check(t, `{perDeviceNodeSelection: true, devices: [{name: good, allNodes: true}, {name: d, nodeSelector: {nodeSelectorTerms: [%s]}}]}`,
			"d", "devices[1].nodeSelector.nodeSelectorTerms[0].", terms)
	})
}

func TestAmountsMustSuitArithmetic(t *testing.T) {
	amounts := []verdict{
		{"zero", `"0"`, ""},
		{"smallest", `1n`, ""},
		{"fraction", `1.5Gi`, ""},
		{"beyond int64", `"1e30"`, ""},
		{"negative", `"-1"`, "value"},
		{"negative fraction", `-1n`, "value"},
		{"huge exponent", `"1e999999999"`, "value"},
		{"zero with a huge exponent", `"0e999999999"`, "value"},
		{"zero with a tiny exponent", `"0e-999999999"`, "value"},
	}
	t.Run("capacity", func(t *testing.T) {
		check(t, `{allNodes: true, devices: [{name: d, capacity: {c: {value: %s}}}]}`, "d", "devices[0].capacity[c].", amounts)
	})
	amounts = append(amounts, verdict{"18 digits", `"999999999999999999"`, ""}, verdict{"19 digits", `"1000000000000000001"`, "value"})
	t.Run("counter", func(t *testing.T) {
		check(t, `{allNodes: true, sharedCounters: [{name: s, counters: {c: {value: %s}}}]}`, "", "sharedCounters[0].counters[c].", amounts)
	})
	t.Run("consumed counter", func(t *testing.T) {
		check(t, `{allNodes: true, sharedCounters: [{name: s, counters: {c: {value: 8}}}],
  devices: [{name: d, consumesCounters: [{counterSet: s, counters: {c: {value: %s}}}]}]}`,
			"d", "devices[0].consumesCounters[0].counters[c].", amounts)
	})
}

func TestNodeAllocatableAmountsMustSuitArithmetic(t *testing.T) {
	t.Run("before 1.37", func(t *testing.T) {
		needsField[resourceapi.Device](t, "NodeAllocatableResourceMappings")
		check(t, `{allNodes: true, devices: [{name: d, nodeAllocatableResourceMappings: {cpu: %s}}]}`, "d", "devices[0].nodeAllocatableResourceMappings[cpu].", []verdict{
			{"multiplier", `{allocationMultiplier: 2}`, ""},
			{"huge multiplier", `{allocationMultiplier: "1e999999999"}`, "allocationMultiplier"},
		})
	})
	t.Run("since 1.37", func(t *testing.T) {
		needsField[resourceapi.Device](t, "NodeAllocatableResources")
		check(t, `{allNodes: true, devices: [{name: d, nodeAllocatableResources: {cpu: %s}}]}`, "d", "devices[0].nodeAllocatableResources[cpu].", []verdict{
			{"multiplier and overhead", `{mapping: {deviceMultiplier: 2}, overhead: {perPod: 0}}`, ""},
			{"huge multiplier", `{mapping: {deviceMultiplier: "1e999999999"}}`, "mapping.deviceMultiplier"},
			{"huge overhead", `{overhead: {perPod: "1e999999999"}}`, "overhead.perPod"},
		})
	})
}

func TestPoliciesMustSuitArithmetic(t *testing.T) {
	policies := []verdict{
		{"empty", `{}`, ""},
		{"free of charge", `{default: 0}`, ""},
		{"values", `{default: 1, validValues: [0, 1, "1e20"]}`, ""},
		{"range", `{default: 2, validRange: {min: 0, max: 8, step: 2}}`, ""},
		{"fractional step", `{default: 1, validRange: {min: 0, step: 100m}}`, ""},
		{"largest step", `{default: 0, validRange: {min: 0, step: "9223372036854775807"}}`, ""},
		{"range beyond int64 without a step", `{default: "1e19", validRange: {min: "1e19", max: "1e20"}}`, ""},
		{"negative default", `{default: -1}`, "default"},
		{"negative value", `{default: 1, validValues: [-1, 1]}`, "validValues[0]"},
		{"negative min", `{default: 1, validRange: {min: -1}}`, "validRange.min"},
		{"huge max", `{default: 1, validRange: {min: 0, max: "1e999999999", step: 1}}`, "validRange.max"},
		{"no min", `{default: 1, validRange: {step: 1}}`, "validRange.min"},
		{"step of zero", `{default: 1, validRange: {min: 1, step: 0}}`, "validRange.step"},
		{"negative step", `{default: 1, validRange: {min: 1, step: -1}}`, "validRange.step"},
		{"step that overflows to zero", `{default: 0, validRange: {min: 0, step: "18446744073709551616"}}`, "validRange.step"},
		{"max beyond int64", `{default: 0, validRange: {min: 0, max: "1e19", step: 1}}`, "validRange.max"},
		{"default beyond int64", `{default: "1e19", validRange: {min: 0, step: 1}}`, "default"},
	}
	t.Run("of a capacity", func(t *testing.T) {
		check(t, `{allNodes: true, devices: [{name: d, allowMultipleAllocations: true, capacity: {c: {value: "1e30", requestPolicy: %s}}}]}`,
			"d", "devices[0].capacity[c].requestPolicy.", policies)
	})
	t.Run("of a counter", func(t *testing.T) {
		needsField[resourceapi.Counter](t, "ConsumptionPolicy")
		check(t, `{allNodes: true, sharedCounters: [{name: s, counters: {c: {value: "1e30", consumptionPolicy: %s}}}]}`,
			"", "sharedCounters[0].counters[c].consumptionPolicy.", policies)
	})
}

func TestAConsumedAmountMustResolve(t *testing.T) {
	needsField[resourceapi.Counter](t, "ConsumptionPolicy")
	check(t, `{allNodes: true, sharedCounters: [{name: s, counters: {
    free: {value: "1e30"},
    fine: {value: "1e30", consumptionPolicy: {default: 1, validRange: {min: 1, step: 2}}},
    coarse: {value: "1e30", consumptionPolicy: {default: 0, validRange: {min: 0, step: 1E}}}}}],
  devices: [{name: d, consumesCounters: [{counterSet: s, counters: {%s}}]}]}`, "d", "devices[0].consumesCounters[0].counters", []verdict{
		{"from the claim", `fine: {valueFrom: {capacityName: a.example/bandwidth}}`, ""},
		{"rounded", `fine: {value: 1500m}`, ""},
		{"raised to min", `fine: {value: 1n}`, ""},
		{"not rounded", `free: {value: 1000001u}`, ""},
		{"rounded in whole units", `coarse: {value: 1500P}`, ""},
		{"neither fixed nor from the claim", `free: {}`, "[free]"},
		{"from a name that no claim can have", `free: {valueFrom: {capacityName: a-b}}`, "[free].valueFrom.capacityName"},
		{"too fine to round", `fine: {value: 1000001u}`, "[fine].value"},
		{"too large to round in thousandths", `fine: {value: 10P}`, "[fine].value"},
		{"rounded beyond int64", `coarse: {value: 9100P}`, "[coarse].value"},
	})
}
