package inventory

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// sorted is a file from a tool that sorts keys.
const sorted = `devices:
- consumesCounters:
  - counterSet: s
    counters: {m: {value: 1}}
  name: a
- name: b
sharedCounters:
- counters: {m: {value: 1}}
  name: s
version: v1
`

func TestAFileAsToolsWriteItIsRead(t *testing.T) {
	for name, text := range map[string]string{
		"sorted keys":             sorted,
		"sorted keys with an end": strings.Replace(sorted, "sharedCounters", "end: true\nsharedCounters", 1),
		"an empty first document": "---\n# Source: chart\n---\n" + sorted,
		"JSON":                    `{"devices": [{"name": "a"}, {"name": "b"}], "version": "v1"}`,
	} {
		t.Run(name, func(t *testing.T) {
			got, err := readText(t, text)
			require.NoError(t, err)
			assert.Len(t, got.Devices, 2)
			for length := range len(strings.TrimSpace(text)) {
				_, err := readText(t, text[:length])
				assert.Error(t, err, "cut off: %q", text[:length])
			}
		})
	}
	for _, text := range []string{"version: v1\ndevices: []\n", "devices: []\nend: false\nversion: v1\n"} {
		_, err := readText(t, text)
		assert.ErrorContains(t, err, "field end", "%q", text)
	}
}

func TestABadValueGetsItsDeviceItsFieldAndTheCure(t *testing.T) {
	for fields, want := range map[string]string{
		"capacity: {memory: {value: 80GB}}":               `capacity.memory.value: "80GB" is not a quantity: write 80G, or 80Gi for powers of 1024`,
		"capacity: {memory: {value: 1.5 kiB}}":            `capacity.memory.value: "1.5 kiB" is not a quantity: write 1.5Ki`,
		"capacity: {memory: {value: lots}}":               `capacity.memory.value: "lots" is not a quantity: write a number`,
		"attributes: {fw: {version: 1.10}}":               `attributes.fw.version: 1.10 is not a semantic version: write "1.10.0"`,
		"attributes: {fw: {version: '2'}}":                `attributes.fw.version: 2 is not a semantic version: write "2.0.0"`,
		"attributes: {fw: {version: 24.04}}":              `attributes.fw.version: 24.04 is not a semantic version: write "24.4.0"`,
		"attributes: {fw: {version: v535.104.05}}":        `attributes.fw.version: v535.104.05 is not a semantic version: write "535.104.5"`,
		"attributes: {numa: {int: 1.5}}":                  `attributes.numa.int: "1.5" is not an integer`,
		"consumesCounters: [{counters: {0: {value: 1}}}]": `consumesCounters[0].counters: the name 0 is not text to YAML: write "0"`,
		"attributes: {fw: {versions: [1.10]}}":            `attributes.fw.versions[0]: 1.10 is not a semantic version: write "1.10.0"`,
		"attributes: {fw: {string: 1.10}}":                `attributes.fw.string: 1.10 is not text to YAML: write "1.10"`,
		"attributes: {numa: {int: '1'}}":                  `attributes.numa.int: "1" is not an integer: write one, without quotes`,
		"attributes: {shared: {bool: yes}}":               `attributes.shared.bool: "yes" is not a bool: write true or false`,
		"attributes: {numa: 1}":                           `attributes.numa: needs a type: write {string: 1}`,
		"capacity: {memory: 80Gi}":                        `capacity.memory: needs a field: write {value: 80Gi}`,
		`capacity: {m: {value: "1e-999999999"}}`:          `capacity.m.value: 1e-999999999 is out of range`,
		"capacity: {m: {value: 1e-999999999}}":            `capacity.m.value: 1e-999999999 is out of range`,
		"capacity: {m: {<<: {value: ' 1E+0999999999'}}}":  `capacity.m.value: 1E+0999999999 is out of range`,
		"attributes: {a: {string: &q '1e-999999999'}}, consumesCounters: [{counters: {c: {value: *q}}}]": `consumesCounters[0].counters.c.value: 1e-999999999 is out of range`,
	} {
		_, err := readText(t, "version: v1\ndevices:\n- {name: gpu-0, "+fields+"}\nend: true\n")
		assert.ErrorContains(t, err, `line 3: device "gpu-0": `+want)
	}
}

func TestOddValuesThatAreLegalAreRead(t *testing.T) {
	for _, fields := range []string{
		"attributes: {s: {string: '1e-999999999'}}", "capacity: {m: {value: '1e-99999'}}", "attributes: {i: {int: 1e3}}",
		"attributes: {fw: {version: 1.2.3-rc.1+b}}", "attributes: {fw: {version: 9999999999999999999.0.0}}",
	} {
		_, err := readText(t, "version: v1\ndevices: [{name: a, "+fields+"}]\nend: true\n")
		assert.NoError(t, err)
	}
}

func TestAMistakeInEveryDeviceGivesAShortError(t *testing.T) {
	for _, value := range []string{"1GB", "null"} {
		_, err := readText(t, "version: v1\ndevices:\n"+strings.Repeat("- {name: a, capacity: {m: {value: "+value+"}}}\n", 500)+"end: true\n")
		require.Error(t, err)
		require.Less(t, len(err.Error()), 2000)
		assert.ErrorContains(t, err, "and 490 more")
	}
}
