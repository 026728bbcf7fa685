package stage

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/api/provider"
	"sigs.k8s.io/kustomize/api/resmap"
	"sigs.k8s.io/kustomize/kyaml/filesys"
)

// Installation is a driver's manifests in a cluster.
type Installation struct {
	client  client.Client
	objects []*unstructured.Unstructured
}

// Install does what kubectl apply -k does, and refuses unknown fields.
func Install(ctx context.Context, config *rest.Config) (*Installation, error) {
	resources, err := krusty.MakeKustomizer(krusty.MakeDefaultOptions()).Run(filesys.MakeFsOnDisk(), deployDir())
	if err != nil {
		return nil, err
	}
	return apply(ctx, config, resources)
}

// Apply does what kubectl apply -f does with the text of a file.
func Apply(ctx context.Context, config *rest.Config, manifests []byte) (*Installation, error) {
	resources, err := resmap.NewFactory(provider.NewDefaultDepProvider().GetResourceFactory()).NewResMapFromBytes(manifests)
	if err != nil {
		return nil, err
	}
	return apply(ctx, config, resources)
}

func apply(ctx context.Context, config *rest.Config, resources resmap.ResMap) (*Installation, error) {
	c, err := client.New(config, client.Options{})
	if err != nil {
		return nil, err
	}
	installation := &Installation{client: c}
	for _, resource := range resources.Resources() {
		text, err := resource.MarshalJSON()
		if err != nil {
			return nil, err
		}
		object := &unstructured.Unstructured{}
		if err := object.UnmarshalJSON(text); err != nil {
			return nil, err
		}
		if err := c.Apply(ctx, client.ApplyConfigurationFromUnstructured(object), client.FieldOwner("stage")); err != nil {
			return nil, fmt.Errorf("apply %s: %w", resource.CurId(), err)
		}
		installation.objects = append(installation.objects, object)
	}
	return installation, nil
}

// Uninstall deletes what was applied.
func (i *Installation) Uninstall(ctx context.Context) error {
	for _, object := range slices.Backward(i.objects) {
		if err := client.IgnoreNotFound(i.client.Delete(ctx, object)); err != nil {
			return err
		}
	}
	return nil
}

// podSpec returns the pod template of the DaemonSet or the Deployment.
func (i *Installation) podSpec(name string) (spec corev1.PodSpec, err error) {
	for _, object := range i.objects {
		if fields, found, _ := unstructured.NestedMap(object.Object, "spec", "template", "spec"); found && object.GetName() == name {
			return spec, runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &spec)
		}
	}
	return spec, fmt.Errorf("the manifests have no workload %q", name)
}
