package inventory

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"
	"unicode/utf16"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slicekeeper/slicekeeper/nodeplugin"
	"github.com/slicekeeper/slicekeeper/resourceslice"
)

const clean = `version: v1
devices:
  - name: a
    attributes:
      built: {string: 2024-01-02}
      on: {int: 10}
    capacity:
      memory: {value: 1Gi}
  - name: b
end: true
`

func readText(t *testing.T, text string) (resourceslice.Inventory, error) {
	path := filepath.Join(t.TempDir(), "devices.yaml")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return ReadFile(path, "d.example")
}

func TestAFileAsPeopleSaveItReadsLikeACleanOne(t *testing.T) {
	want, err := readText(t, clean)
	require.NoError(t, err)
	assert.Equal(t, "2024-01-02", *want.Devices[0].Attributes["built"].StringValue)
	assert.EqualValues(t, 10, *want.Devices[0].Attributes["on"].IntValue)

	wide := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune(clean)) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	for name, text := range map[string]string{
		"CRLF":             strings.ReplaceAll(clean, "\n", "\r\n"),
		"byte-order mark":  "\ufeff" + clean,
		"UTF-16":           string(wide),
		"blank lines":      "\n" + strings.ReplaceAll(clean, "\n", "  \n\n"),
		"comments":         "# devices\n" + strings.ReplaceAll(clean, "\n", " # note\n") + "# done",
		"no final newline": strings.TrimSpace(clean),
		"document markers": "---\n" + clean + "---\n",
	} {
		t.Run(name, func(t *testing.T) {
			got, err := readText(t, text)
			require.NoError(t, err)
			assert.Equal(t, want, got)
		})
	}
}

func TestABadFileGetsAnErrorThatSaysWhere(t *testing.T) {
	edit := func(old, replacement string) string { return strings.Replace(clean, old, replacement, 1) }
	for text, want := range map[string]string{
		"":                                       "is empty",
		"- name: a\n":                            `line 1: must have the fields`,
		"devices:\n  name: a\nversion: v1\n":     "line 2: cannot unmarshal !!map into a list",
		"# nothing\n":                            "is empty",
		edit("  - name: b", "\t- name: b"):       "line 9",
		edit("devices", "device"):                `line 3: unknown field "device"`,
		edit("capacity", "Capacity"):             `line 3: device "a": unknown field "Capacity"`,
		edit("1Gi", "1 GB"):                      `line 8: device "a": capacity.memory.value`,
		edit("10", "010"):                        "010 in line 6 could be octal",
		edit("2024-01-02", "1.10"):               "attributes.built.string",
		edit(" on:", " built:"):                  `line 6: mapping key "built" already defined`,
		edit("name: b", "name: eth0.100"):        `device "eth0.100": devices[1].name`,
		edit("  - name: b", "  -"):               "devices[1].name",
		edit("1Gi", ""):                          `device "a": capacity "memory" has no value`,
		"end: true\n" + edit("end: true", ""):    "field end: the last line",
		edit("v1", "v2"):                         `field version: must be "v1"`,
		"version: v1\ndevices:\nend: true\n":     "field devices: is missing",
		clean + "---\n" + clean:                  "has more content",
		clean + "---\n---\n" + clean:             "has more content",
		clean + strings.Repeat(" ", maxFileSize): "the limit is",
	} {
		_, err := readText(t, text)
		assert.ErrorContains(t, err, "devices.yaml: ")
		assert.ErrorContains(t, err, want)
	}
}

func TestAFileCutOffAnywhereIsRefused(t *testing.T) {
	for length := range len(strings.TrimSpace(clean)) {
		_, err := readText(t, clean[:length])
		assert.Error(t, err, "%q", clean[:length])
	}
}

func TestTheShippedGPUs(t *testing.T) {
	gpus, err := ReadFile("../deploy/gpus.yaml", "d.example")
	require.NoError(t, err)
	assert.Len(t, gpus.SharedCounters, 16)
	assert.Len(t, gpus.Devices, 144)
}

func TestDiscover(t *testing.T) {
	sysfs := fstest.MapFS{}
	for path, text := range map[string]string{
		"devices/system/cpu/online": "0,9-10", "devices/system/cpu/cpu9/topology/core_id": "4",
		"class/net/bonding_masters": "", "class/net/lo/operstate": "unknown",
		"class/net/cali12/operstate": "up", "class/net/flannel.1/uevent": "DEVTYPE=vxlan",
		"class/net/eth0-100/device/vendor": "0x8086", "class/net/eth0.100/uevent": "DEVTYPE=vlan",
		"class/net/eth0-100/operstate": "up", "class/net/eth0.100/operstate": "down",
	} {
		sysfs[path] = &fstest.MapFile{Data: []byte(text + "\n")}
	}
	found, err := Discover(sysfs)
	require.NoError(t, err)
	require.Len(t, found.Devices, 5)
	for i, name := range []string{"cpu-0", "cpu-9", "cpu-10", "nic-eth0-100"} {
		assert.Equal(t, name, found.Devices[i].Name)
	}
	assert.EqualValues(t, 4, *found.Devices[1].Attributes["core"].IntValue)
	assert.Equal(t, []nodeplugin.HealthReport{
		{Devices: []string{"nic-eth0-100"}, Source: "link", State: nodeplugin.HealthStateHealthy},
		{Devices: []string{found.Devices[4].Name}, Source: "link", State: nodeplugin.HealthStateUnhealthy, Message: "eth0.100 is down"},
	}, found.Health)
	found.AllNodes = true
	assert.NoError(t, resourceslice.ValidateInventory(resourceslice.Options{DriverName: "d.example"}, "p", found.Inventory))
}
