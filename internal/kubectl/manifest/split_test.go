package manifest

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
)

func TestEachWayToWriteObjectsGivesTheSame(t *testing.T) {
	const block = "apiVersion: v1\nitems:\n- kind: A\n  text: |\n    - x\n    ---\n\n  list:\n  - 1\n# between\n-\n  kind: B\nkind: List\n"
	const a, b = `{"kind": "A", "text": "- x\n---\n", "list": [1]}`, `{"kind": "B"}`
	for name, text := range map[string]string{
		"as kubectl writes it":  block,
		"from Windows":          "\ufeff" + strings.ReplaceAll(block, "\n", "\r\n"),
		"with indented entries": "kind: List\nitems:\n\n  - " + a + "\n  - kind: B\nmetadata: {}",
		"as documents":          "# title\n---\n" + a + "\n--- # next\nkind: B\n---\n",
		"as a list in JSON":     `{"items": [` + a + "," + b + `], "kind": "List"}`,
		"as a stream of JSON":   a + "\n" + b,
		"as a stream of lists":  `{"kind": "List", "items": null} {"kind": "List", "items": [` + a + `]} {"kind": "B", "items": {"a": [1]}}`,
		"in flow style":         "---\n{kind: List, items: [" + a + ", {kind: B}]}",
		"with an anchor":        "kind: List\nb: &b {kind: B}\nitems:\n- " + a + "\n- *b",
	} {
		objects, err := Split(text)
		require.NoError(t, err, name)
		require.Len(t, objects, 2, name)
		assert.JSONEq(t, a, string(objects[0].JSON), name)
		assert.Equal(t, "B", objects[1].Kind, name)
	}
}

func TestItemsWithoutAKindHaveThatOfTheirList(t *testing.T) {
	for _, text := range []string{"items:\n- a: b\nkind: NodeList", `{"kind": "NodeList", "items": [{"a": "b"}]}`} {
		objects, err := Split(text)
		require.NoError(t, err)
		require.Len(t, objects, 1)
		assert.Equal(t, "Node", objects[0].Kind)
	}
}

func TestAListIsTakenApartWithoutCopiesOfIt(t *testing.T) {
	const count = 1000
	filler := strings.Repeat(" ", 1000)
	allocated := func(work func()) uint64 {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		work()
		runtime.ReadMemStats(&after)
		return after.TotalAlloc - before.TotalAlloc
	}

	doc := chunk{text: "items:\n" + strings.Repeat("- kind: A"+filler+"\n", count)}
	assert.Less(t, allocated(func() { cutItems(doc) }), uint64(len(doc.text)/2))

	doc.text = `{"items": [{}` + strings.Repeat(`, {"kind": "A"`+filler+"}", count) + `], "kind": "List"}`
	assert.Less(t, allocated(func() { _, _, _ = splitJSON(doc) }), uint64(3*len(doc.text)))

	path := filepath.Join(t.TempDir(), "dump")
	require.NoError(t, os.WriteFile(path, []byte(doc.text), 0o600))
	assert.Less(t, allocated(func() { _, _ = ReadFile(path, nil, 2<<20) }), uint64(3*len(doc.text)/2))
}

func TestAMistakeHasItsPlace(t *testing.T) {
	for text, want := range map[string]string{
		"kind: List\nitems:\n- kind: A\n- kind: [\n": "counting from line 4",
		"kind: A\n---\n{\"kind\": \"List\", \"items": "is cut short",
		`{"kind": "List", "items": [{"kind": "A"}`:   "is cut short",
		`{"kind": "List", "items": [{"kind": "A"},`:  "is cut short",
		`{"kind": "List", "items": []`:               "is cut short",
	} {
		_, err := Split(text)
		assert.ErrorContains(t, err, want)
	}
}

func TestAHugeExponentIsRefusedOnlyInAQuantity(t *testing.T) {
	for text, refused := range map[string]bool{
		`{"kind": "Node", "metadata": {"uid": "12e4567890"}}`:                false,
		`{"kind": "Node", "status": {"capacity": {"cpu": "1e-999999999"}}}`:  true,
		`{"kind": "Node", "status": {"capacity": {"cpu": 1E+0999999999}}}`:   true,
		`{"kind": "Node", "status": {"Capacity": {"cpu": " 1.e99999999 "}}}`: true,
	} {
		objects, err := Split(text)
		require.NoError(t, err)
		assert.Equal(t, refused, objects[0].Decode(&corev1.Node{}) != nil, text)
	}
}
