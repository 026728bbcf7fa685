package owner_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/slicekeeper/slicekeeper/owner"
)

func TestFromObjectRefusesWhatCannotOwnASlice(t *testing.T) {
	kind := schema.GroupVersionKind{Group: "apps", Version: "v1", Kind: "Deployment"}
	_, err := owner.FromObject(&metav1.ObjectMeta{Namespace: "ns", Name: "n", UID: "u"}, kind)
	assert.ErrorContains(t, err, "Deployment ns/n is namespaced")
	_, err = owner.FromObject(&metav1.ObjectMeta{Name: "n"}, kind)
	assert.ErrorContains(t, err, "UID")
	_, err = owner.FromObject(&metav1.ObjectMeta{Name: "n", UID: "u"}, schema.GroupVersionKind{})
	assert.ErrorContains(t, err, "kind and version")
}

func ExampleFromObject() {
	class := &resourceapi.DeviceClass{ObjectMeta: metav1.ObjectMeta{Name: "fabric.example.com", UID: "1234"}}
	fmt.Println(owner.FromObject(class, resourceapi.SchemeGroupVersion.WithKind("DeviceClass")))
	// Output: &{resource.k8s.io/v1 DeviceClass fabric.example.com 1234} <nil>
}
