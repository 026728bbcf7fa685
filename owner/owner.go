// Package owner builds the owner of a controller's ResourceSlices.
//
// The owner decides which slices a controller regards as its own, and deleting
// it makes the garbage collector remove them. There are three kinds:
//
//   - a Node, from [Node], for a kubelet plugin;
//   - any other cluster-scoped object, from [FromObject], for a central controller;
//   - none, a nil pointer. Nothing then removes the slices when the driver is uninstalled.
package owner

import (
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	upstream "k8s.io/dynamic-resource-allocation/resourceslice"
)

// Owner is the type of resourceslice.Options.Owner.
type Owner = upstream.Owner

// Node returns the named Node as an owner. The controller looks up its UID, and
// follows it when the Node is deleted and re-created.
func Node(name string) *Owner {
	return &Owner{APIVersion: "v1", Kind: "Node", Name: name}
}

// FromObject returns an object that was read from the API server as an owner.
// The kind is a parameter because typed clients leave it out of their results.
//
// A namespaced object is an error: the server would accept it as an owner, but
// the garbage collector would never remove the slices.
func FromObject(object metav1.Object, kind schema.GroupVersionKind) (*Owner, error) {
	switch {
	case kind.Kind == "" || kind.Version == "":
		return nil, fmt.Errorf("owner %q: kind and version are required, got %q", object.GetName(), kind)
	case object.GetNamespace() != "":
		return nil, fmt.Errorf("owner %s %s/%s is namespaced, so the garbage collector would never remove its ResourceSlices: use a cluster-scoped object",
			kind.Kind, object.GetNamespace(), object.GetName())
	case object.GetName() == "" || object.GetUID() == "":
		return nil, fmt.Errorf("owner %s %q needs a name and a UID: read it from the API server first", kind.Kind, object.GetName())
	}
	return &Owner{APIVersion: kind.GroupVersion().String(), Kind: kind.Kind, Name: object.GetName(), UID: object.GetUID()}, nil
}
