package admission

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/dynamic-resource-allocation/structured"
	"k8s.io/utils/ptr"

	"github.com/slicekeeper/slicekeeper/internal/pool/feature"
)

// declaredFeatures is the check of a default admission plugin, from 1.37 on: a
// device may take a node's own resources only where the kubelet supports that.
func (r Rules) declaredFeatures(slice *resourceapi.ResourceSlice) error {
	gate := feature.NodeAllocatableResources
	if r.Minor < 37 || !r.Enabled(gate.Name()) {
		return nil
	}
	declared := gate.Name()
	if r.Minor >= 38 {
		declared = "DRAExtraNodeAllocatableResources"
	}
	for _, device := range slice.Spec.Devices {
		if !feature.OfDevice(&device).Has(gate) {
			continue
		}
		name, all, selector := slice.Spec.NodeName, slice.Spec.AllNodes, slice.Spec.NodeSelector
		if ptr.Deref(slice.Spec.PerDeviceNodeSelection, false) {
			name, all, selector = device.NodeName, device.AllNodes, device.NodeSelector
		}
		refuses := fmt.Sprintf("%s refuses a slice of pool %q: device %q: nodeAllocatableResources", r, slice.Spec.Pool.Name, device.Name)
		switch obstacle, err := firstObstacle(declared, r.Nodes(), ptr.Deref(name, ""), ptr.Deref(all, false), selector); {
		case err != nil:
			return apierrors.NewBadRequest(fmt.Sprintf("%s: %v", refuses, err))
		case obstacle != "":
			return apierrors.NewForbidden(resourceapi.Resource("resourceslices"), slice.Name, fmt.Errorf("%s: %s", refuses, obstacle))
		}
	}
	return nil
}

// firstObstacle says why not all selected nodes declare a feature, if they do not.
func firstObstacle(wanted string, nodes []corev1.Node, name string, all bool, selector *corev1.NodeSelector) (string, error) {
	if name != "" && !slices.ContainsFunc(nodes, func(node corev1.Node) bool { return node.Name == name }) {
		return fmt.Sprintf("node %q does not exist", name), nil
	}
	for _, node := range nodes {
		matches, err := structured.NodeMatches(structured.Features{}, &node, name, all, selector)
		if err != nil {
			return "", err
		}
		if matches && !slices.Contains(node.Status.DeclaredFeatures, wanted) {
			return fmt.Sprintf("node %q lacks %s in status.declaredFeatures", node.Name, wanted), nil
		}
	}
	return "", nil
}
