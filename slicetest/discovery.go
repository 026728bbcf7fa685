package slicetest

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/version"
	fakediscovery "k8s.io/client-go/discovery/fake"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/fake"
)

// versioned is the fake's discovery, with a version that can change while a driver asks for it.
type versioned struct {
	*fakediscovery.FakeDiscovery
	entrance *entrance
}

func (v versioned) ServerVersion() (*version.Info, error) {
	if _, err := v.FakeDiscovery.ServerVersion(); err != nil { // That runs the reactors.
		return nil, err
	}
	minor := v.entrance.currentRelease().Minor
	return &version.Info{Major: "1", Minor: strconv.Itoa(minor), GitVersion: fmt.Sprintf("v1.%d.0", minor)}, nil
}

// ServerVersionWithContext is part of discovery from v0.37 on.
func (v versioned) ServerVersionWithContext(context.Context) (*version.Info, error) {
	return v.ServerVersion()
}

// discoverable has the result of Discovery as a parameter, since its type changed in v0.37.
type discoverable[D any] struct {
	clientset
	discovery D
}

func (d discoverable[D]) Discovery() D { return d.discovery }

// withDiscovery replaces original, which is the client's own Discovery method.
func withDiscovery[D any](client clientset, original func() D, e *entrance) kubernetes.Interface {
	discovery := versioned{FakeDiscovery: any(original()).(*fakediscovery.FakeDiscovery), entrance: e}
	return any(discoverable[D]{clientset: client, discovery: any(discovery).(D)}).(kubernetes.Interface)
}

// announceGroup lets discovery find resource.k8s.io/v1, unless the test describes that itself.
func announceGroup(others *fake.Clientset) {
	group := resourceapi.SchemeGroupVersion.String()
	if slices.ContainsFunc(others.Resources, func(list *metav1.APIResourceList) bool { return list.GroupVersion == group }) {
		return
	}
	verbs := metav1.Verbs{"create", "delete", "deletecollection", "get", "list", "patch", "update", "watch"}
	others.Resources = append(others.Resources, &metav1.APIResourceList{GroupVersion: group, APIResources: []metav1.APIResource{
		{Name: "deviceclasses", Kind: "DeviceClass", Verbs: verbs},
		{Name: "resourceclaims", Kind: "ResourceClaim", Namespaced: true, Verbs: verbs},
		{Name: "resourceclaimtemplates", Kind: "ResourceClaimTemplate", Namespaced: true, Verbs: verbs},
		{Name: "resourceslices", Kind: "ResourceSlice", Verbs: verbs},
	}})
}
