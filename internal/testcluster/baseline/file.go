// Package baseline saves what a release of a driver publishes, and finds the changes
// since then that would harm the driver's users.
package baseline

import (
	"errors"
	"fmt"
	"strings"

	resourceapi "k8s.io/api/resource/v1"
	resourcev1beta1 "k8s.io/api/resource/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	conversion "k8s.io/dynamic-resource-allocation/api/v1beta1"
	"sigs.k8s.io/yaml"

	"github.com/slicekeeper/slicekeeper/internal/rules/yamldoc"
)

const header = "# What the last release published. To write it anew, run the test with -slicetest.update.\n"

// Parse returns the slices in what [Format] or kubectl get has written, as YAML or JSON.
func Parse(text []byte) ([]resourceapi.ResourceSlice, error) {
	roots, err := yamldoc.Split(string(text))
	if err != nil {
		return nil, err
	}
	var all []resourceapi.ResourceSlice
	for _, object := range yamldoc.Objects(roots) {
		if object.Kind != "ResourceSlice" {
			continue
		}
		slice, err := decode(object)
		if err != nil {
			return nil, err
		}
		if slice.Name == "" || slice.Spec.Driver == "" || slice.Spec.Pool.Name == "" {
			return nil, fmt.Errorf("the ResourceSlice in line %d lacks its name, its driver or its pool", object.Node.Line)
		}
		all = append(all, *slice)
	}
	if len(all) == 0 {
		return nil, errors.New(`it has no ResourceSlices: is it all that "kubectl get resourceslices -o yaml" wrote?`)
	}
	return all, nil
}

// decode refuses other versions, since it would miss their attributes and so find no change in them.
func decode(object yamldoc.Object) (*resourceapi.ResourceSlice, error) {
	switch object.APIVersion {
	case "resource.k8s.io/v1", "resource.k8s.io/v1beta2":
		return yamldoc.Decode[resourceapi.ResourceSlice](object)
	case "resource.k8s.io/v1beta1":
		old, err := yamldoc.Decode[resourcev1beta1.ResourceSlice](object)
		if err != nil {
			return nil, err
		}
		slice := &resourceapi.ResourceSlice{}
		return slice, conversion.Convert_v1beta1_ResourceSlice_To_v1_ResourceSlice(old, slice, nil)
	default:
		return nil, fmt.Errorf("the ResourceSlice in line %d has the apiVersion %q, and not resource.k8s.io/v1, v1beta2 or v1beta1", object.Node.Line, object.APIVersion)
	}
}

// Format returns a file without the UIDs, times and random names that differ from
// run to run, so that its diff shows only what the driver has changed.
func Format(pools []Pool) ([]byte, error) {
	var documents []string
	for _, pool := range pools {
		for _, slice := range pool.Slices {
			text, err := yaml.Marshal(reproducible(slice, len(documents)))
			if err != nil {
				return nil, err
			}
			documents = append(documents, string(text))
		}
	}
	return []byte(header + strings.Join(documents, "---\n")), nil
}

func reproducible(stored *resourceapi.ResourceSlice, position int) *resourceapi.ResourceSlice {
	slice := &resourceapi.ResourceSlice{
		TypeMeta:   metav1.TypeMeta{APIVersion: resourceapi.SchemeGroupVersion.String(), Kind: "ResourceSlice"},
		ObjectMeta: metav1.ObjectMeta{Name: stored.Name, GenerateName: stored.GenerateName},
		Spec:       *stored.Spec.DeepCopy(),
	}
	if slice.GenerateName != "" {
		slice.Name = fmt.Sprintf("%s%05d", slice.GenerateName, position)
	}
	for _, owner := range stored.OwnerReferences {
		owner.UID = ""
		slice.OwnerReferences = append(slice.OwnerReferences, owner)
	}
	for _, device := range slice.Spec.Devices {
		for i := range device.Taints {
			device.Taints[i].TimeAdded = nil
		}
	}
	return slice
}
