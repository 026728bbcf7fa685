package slicetest

import (
	"context"
	"encoding/json"
	"fmt"

	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/utils/ptr"
)

// taintRule is a DeviceTaintRule of any version. No one release of k8s.io/api has them all.
type taintRule struct {
	Metadata metav1.ObjectMeta
	Spec     struct {
		DeviceSelector *struct {
			Driver, Pool, Device *string
			// Only Kubernetes 1.34 has these.
			DeviceClassName *string
			Selectors       []resourceapi.DeviceSelector
		}
		Taint resourceapi.DeviceTaint
	}
}

// listTaintRules returns those of the newest version that is served, if any is.
func listTaintRules(ctx context.Context, client kubernetes.Interface) ([]taintRule, error) {
	server := client.Discovery().RESTClient()
	if server == nil { // A fake has none.
		return nil, nil
	}
	for _, version := range []string{"v1", "v1beta2", "v1alpha3"} {
		request := server.Get().AbsPath("apis", resourceapi.GroupName, version, "devicetaintrules")
		text, err := request.SetHeader("Accept", "application/json").Do(ctx).Raw()
		if apierrors.IsNotFound(err) {
			continue
		}
		if err != nil {
			return nil, err
		}
		return decodeTaintRules(text)
	}
	return nil, nil
}

func decodeTaintRules(text []byte) ([]taintRule, error) {
	var list struct{ Items []taintRule }
	if err := json.Unmarshal(text, &list); err != nil {
		return nil, err
	}
	for _, rule := range list.Items {
		if s := rule.Spec.DeviceSelector; s != nil && (s.DeviceClassName != nil || len(s.Selectors) > 0) {
			return nil, fmt.Errorf("rule %q selects by class or by expression, which slicetest cannot follow", rule.Metadata.Name)
		}
	}
	return list.Items, nil
}

// applyTaintRules adds taints to the devices, as a scheduler does before it allocates.
func applyTaintRules(rules []taintRule, spec *resourceapi.ResourceSliceSpec) {
	matches := func(wanted *string, name string) bool { return ptr.Deref(wanted, name) == name }
	for _, rule := range rules {
		selector := rule.Spec.DeviceSelector
		if selector == nil || !matches(selector.Driver, spec.Driver) || !matches(selector.Pool, spec.Pool.Name) {
			continue
		}
		for i := range spec.Devices {
			if device := &spec.Devices[i]; matches(selector.Device, device.Name) {
				device.Taints = append(device.Taints, rule.Spec.Taint)
			}
		}
	}
}
