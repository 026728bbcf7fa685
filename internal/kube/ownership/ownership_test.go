package ownership

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slicekeeper/slicekeeper/owner"
)

var (
	class     = &owner.Owner{APIVersion: "example.com/v1", Kind: "Class", Name: "c", UID: "new"}
	onNode    = NewScope("d", owner.Node("n"), nil)
	exporting = NewScope("d", owner.Node("n"), []string{"p"})
	central   = NewScope("d", class, nil)
	ownerless = NewScope("d", nil, nil)
)

func TestSelectors(t *testing.T) {
	assert.Equal(t, "spec.driver=d,spec.nodeName=n", onNode.Selector(""))
	assert.Equal(t, "spec.driver=d,spec.nodeName=,spec.pool.name=p", exporting.Selector("p"))
	assert.Equal(t, "spec.driver=d,spec.nodeName=", central.Selector(""))
	assert.Equal(t, "spec.driver=d,spec.nodeName=", ownerless.Selector(""))
}

func TestOwns(t *testing.T) {
	ref := func(apiVersion, kind, name string, controller bool) []metav1.OwnerReference {
		return []metav1.OwnerReference{{APIVersion: apiVersion, Kind: kind, Name: name, UID: "old", Controller: &controller}}
	}
	for name, test := range map[string]struct {
		scope        Scope
		refs         []metav1.OwnerReference
		wanted, want bool
	}{
		"other version and UID":         {central, ref("example.com/v2", "Class", "c", true), false, true},
		"other group":                   {central, ref("other.com/v1", "Class", "c", true), true, false},
		"other kind":                    {central, ref("example.com/v1", "Other", "c", true), true, false},
		"other name":                    {central, ref("example.com/v1", "Class", "x", true), true, false},
		"no controller, wanted":         {central, ref("example.com/v1", "Class", "x", false), true, true},
		"no controller, unwanted":       {central, nil, false, false},
		"no controller, on our node":    {onNode, nil, false, true},
		"no controller, exporting node": {exporting, nil, false, false},
		"another's, on our node":        {onNode, ref("example.com/v1", "Class", "c", true), true, false},
		"no controller, no owner":       {ownerless, nil, false, true},
		"another's, no owner":           {ownerless, ref("v1", "Node", "n", true), true, false},
	} {
		assert.Equal(t, test.want, test.scope.Owns(&metav1.ObjectMeta{OwnerReferences: test.refs}, test.wanted), name)
	}
}

func TestSliceNamesAreLegalAndDistinct(t *testing.T) {
	long := NewScope(strings.Repeat("D", 63), owner.Node(strings.Repeat("n", 253)), nil)
	seen := map[string]bool{}
	for _, scope := range []Scope{onNode, exporting, central, ownerless, long} {
		for _, pool := range []string{"a/b", "a.b", "a-b", strings.Repeat("p/", 126) + "x", strings.Repeat("p/", 126) + "y"} {
			name := scope.SliceName(pool, 0xabc)
			assert.Empty(t, content.IsDNS1123Subdomain(name))
			assert.Equal(t, 0xabc, SliceIndex(name))
			assert.False(t, seen[name], name)
			seen[name] = true
		}
	}
	for _, name := range []string{"", "00001", "0001-x", "000001-x", "node1-x", "+0001-x"} {
		assert.Equal(t, -1, SliceIndex(name), name)
	}
}

// Two releases overlap in a rolling update, and must create the same names.
func TestSliceNamesDoNotChange(t *testing.T) {
	assert.Equal(t, "00001-d-p-900b7632dc00d971e315", onNode.SliceName("p", 1))
}
