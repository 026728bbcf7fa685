package baseline

import (
	"encoding/binary"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const document = `apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata:
  name: slice
  creationTimestamp: 2026-10-01T08:00:00Z
spec:
  driver: d.example
  pool: {name: p, resourceSliceCount: 1}
  devices:
  - name: gpu
    attributes: {serial: {string: "0123"}}
`

func TestParseReadsWhatPeopleSave(t *testing.T) {
	windows := "\ufeff" + strings.ReplaceAll(document, "\n", "\r\n")
	powerShell, err := binary.Append(nil, binary.LittleEndian, utf16.Encode([]rune(windows)))
	require.NoError(t, err)
	for name, text := range map[string]string{
		"one slice":         document,
		"a BOM and CRLF":    windows,
		"UTF-16":            string(powerShell),
		"several documents": "# Saved before the upgrade.\n---\nkind: ResourceClaim\n---\n" + document + "---\n# The end.\n",
		"a List":            "kind: List\nitems:\n- " + strings.ReplaceAll(document, "\n", "\n  "),
		"v1beta1 as the server's own JSON": `{"kind": "ResourceSliceList", "apiVersion": "resource.k8s.io/v1beta1", "items": [{
	"metadata": {"name": "slice"},
	"spec": {"driver": "d.example", "pool": {"name": "p"}, "devices": [{"name": "gpu", "basic": {"attributes": {"serial": {"string": "0123"}}}}]}}]}`,
	} {
		t.Run(name, func(t *testing.T) {
			saved, err := Parse([]byte(text))
			require.NoError(t, err)
			require.Len(t, saved, 1)
			assert.Equal(t, new("0123"), saved[0].Spec.Devices[0].Attributes["serial"].StringValue)
		})
	}
}

func TestParseSaysWhatIsWrong(t *testing.T) {
	for text, message := range map[string]string{
		"":                           "it has no ResourceSlices",
		"NAME NODE DRIVER POOL AGE":  "it has no ResourceSlices",
		"$ kubectl get\n" + document: "line 2",
		strings.Replace(document, "driver:", "drive:", 1): "the ResourceSlice in line 1 lacks",
		strings.Replace(document, "/v1", "/v1alpha3", 1):  `in line 1 has the apiVersion "resource.k8s.io/v1alpha3"`,
		strings.Replace(document, `"0123"`, "[]", 1):      "ResourceSlice in line 1",
	} {
		_, err := Parse([]byte(text))
		assert.ErrorContains(t, err, message)
	}
}
