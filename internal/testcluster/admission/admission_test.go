package admission_test

import (
	"reflect"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/slicekeeper/slicekeeper/internal/testcluster/admission"
	"github.com/slicekeeper/slicekeeper/internal/testcluster/release"
)

// outcomes returns, for each release with all its gates on, whether it accepts a
// spec (a), drops fields (d) or refuses it (r). JSON fits each release of k8s.io/api.
func outcomes(t *testing.T, spec string) (letters string) {
	for _, version := range []string{"1.34", "1.35", "1.36", "1.37", "1.38"} {
		r, err := release.New(version, nil)
		require.NoError(t, err)
		gates := map[string]bool{}
		for _, gate := range r.Gates() {
			gates[gate] = true
		}
		r, err = release.New(version, gates)
		require.NoError(t, err)

		var slice resourceapi.ResourceSlice
		require.NoError(t, json.Unmarshal([]byte(`{"metadata": {"name": "s"}, "spec": {"driver": "d", "pool": {"name": "p", "resourceSliceCount": 1}, `+spec+`}}`), &slice))
		switch losses, err := (admission.Rules{Release: r, Nodes: func() []corev1.Node { return nil }}).Admit(&slice, nil); {
		case err != nil:
			letters += "r"
		case len(losses) > 0:
			letters += "d"
		default:
			letters += "a"
		}
	}
	return letters
}

func device(fields string) string {
	return `"allNodes": true, "devices": [{"name": "d", ` + fields + `}]`
}

func stepOf(step string) string {
	return device(`"allowMultipleAllocations": true, "capacity": {"c": {"value": "8", "requestPolicy": {"default": "2", "validRange": {"min": "2", "step": "` + step + `"}}}}`)
}

func consumes(counter string) string {
	return device(`"consumesCounters": [{"counterSet": "s", "counters": {"c": ` + counter + `}}]`)
}

func shares(counter string) string {
	return `"allNodes": true, "sharedCounters": [{"name": "s", "counters": {"c": ` + counter + `}}]`
}

func TestWhereReleasesDiffer(t *testing.T) {
	for spec, want := range map[string]string{
		device(`"taints": [{"key": "k", "effect": "None"}]`):                              "raaaa",
		device(`"attributes": {"a": {"ints": [1]}}`):                                      "rraaa",
		device(`"attributes": {"a/b/c": {"int": 1}}`):                                     "aaaar",
		device(`"attributes": {"a": {"version": "` + strings.Repeat("9", 19) + `.0.0"}}`): "aaaar",
		stepOf("-2"):                "aaarr",
		stepOf("0"):                 "rrrrr",
		consumes(`{"value": "1"}`):  "raaaa",
		consumes(`{"value": "-1"}`): "raaar",
		shares(`{"value": "-1"}`):   "aaaar",
		shares(`{"value": "1"}`) + `, "devices": [{"name": "d"}]`:                                                     "arrrr",
		`"perDeviceNodeSelection": true, "devices": [{"name": "d", "nodeSelector": {"nodeSelectorTerms": [{}, {}]}}]`: "aaaar",
	} {
		assert.Equal(t, want, outcomes(t, spec), spec)
	}
}

func TestMetadataIsMendedOrRefused(t *testing.T) {
	r, err := release.New("1.37", nil)
	require.NoError(t, err)
	admit := func(meta metav1.ObjectMeta, old *resourceapi.ResourceSlice) (*resourceapi.ResourceSlice, error) {
		meta.Name, meta.ResourceVersion = "s", "1"
		slice := &resourceapi.ResourceSlice{ObjectMeta: meta, Spec: resourceapi.ResourceSliceSpec{
			Driver: "d", AllNodes: new(true), Pool: resourceapi.ResourcePool{Name: "p", ResourceSliceCount: 1},
		}}
		_, err := admission.Rules{Release: r}.Admit(slice, old)
		return slice, err
	}
	stored, err := admit(metav1.ObjectMeta{DeletionTimestamp: new(metav1.Now())}, nil)
	require.NoError(t, err)
	assert.Nil(t, stored.DeletionTimestamp)

	owner := metav1.OwnerReference{APIVersion: "v1", Kind: "Node", Name: "n", UID: "uid", Controller: new(true)}
	for _, old := range []*resourceapi.ResourceSlice{nil, stored} {
		mended, err := admit(metav1.ObjectMeta{Namespace: "ns", OwnerReferences: []metav1.OwnerReference{owner, owner}, Finalizers: []string{"a/b"}}, old)
		assert.NoError(t, err)
		assert.Empty(t, mended.Namespace)
		assert.Len(t, mended.OwnerReferences, 1)
		for _, finalizer := range []string{"hold", "a/b c"} {
			_, err = admit(metav1.ObjectMeta{Finalizers: []string{finalizer}}, old)
			assert.ErrorContains(t, err, "metadata.finalizers")
		}
	}
}

// The test against real servers cannot send these, as it is built with v0.37.
func TestFieldsOfOtherAPIReleases(t *testing.T) {
	const from = `"valueFrom": {"capacityName": "memory"}`
	for name, cases := range map[string]map[string]string{
		"NodeAllocatableResourceMappings": {
			device(`"nodeAllocatableResourceMappings": {"cpu": {"allocationMultiplier": "1"}}`): "ddadd",
			device(`"nodeAllocatableResourceMappings": {"cpu": {"capacityKey": "missing"}}`):    "ddrdd",
		},
		"NodeAllocatableResources": {
			device(`"nodeAllocatableResources": {"cpu": {"mapping": {"deviceMultiplier": "1"}}}`): "dddaa",
		},
		"ConsumptionPolicy": {
			consumes(`{` + from + `}`):               "rddda",
			consumes(`{"value": "1", ` + from + `}`): "rdddr",
			consumes(`{}`):                           "raaar",
			shares(`{"value": "4", "consumptionPolicy": {"default": "2", "validValues": ["2"]}}`): "dddda",
			shares(`{"value": "1", "consumptionPolicy": {"default": "2", "validValues": ["2"]}}`): "ddddr",
		},
	} {
		t.Run(name, func(t *testing.T) {
			_, ofDevice := reflect.TypeFor[resourceapi.Device]().FieldByName(name)
			if _, ofCounter := reflect.TypeFor[resourceapi.Counter]().FieldByName(name); !ofDevice && !ofCounter {
				t.Skip("not in this release of k8s.io/api")
			}
			for spec, want := range cases {
				assert.Equal(t, want, outcomes(t, spec), spec)
			}
		})
	}
}
