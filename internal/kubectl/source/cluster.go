package source

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/pager"
	draclient "k8s.io/dynamic-resource-allocation/client"

	"github.com/slicekeeper/slicekeeper/internal/kube/eventname"
	"github.com/slicekeeper/slicekeeper/internal/kubectl/taintrule"
)

const (
	// slicesPerPage bounds memory: a slice of partitions takes 300 KiB when it is decoded.
	slicesPerPage = 100
	othersPerPage = 500
)

// Cluster is an API server.
type Cluster struct {
	// Rules can also write.
	Rules  *taintrule.Client
	client kubernetes.Interface
	dra    *draclient.Client
}

// Connect makes no request.
func Connect(config *rest.Config) (*Cluster, error) {
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	untyped, err := dynamic.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	return &Cluster{Rules: taintrule.NewClient(untyped), client: client, dra: draclient.New(client)}, nil
}

type lister[List runtime.Object] = func(context.Context, metav1.ListOptions) (List, error)

// each visits the items of a list, and holds only a few pages at a time.
func each[Item, List runtime.Object](ctx context.Context, what string, list lister[List], options metav1.ListOptions, visit func(Item)) error {
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return list(ctx, options)
	})
	pages.PageSize = othersPerPage
	pages.PageBufferSize = 0
	err := pages.EachListItem(ctx, options, func(item runtime.Object) error {
		visit(item.(Item))
		return nil
	})
	if apierrors.IsNotFound(err) {
		return fmt.Errorf("the cluster serves no %s; is Dynamic Resource Allocation turned on? (%w)", what, err)
	}
	if err != nil {
		return fmt.Errorf("list %s: %w", what, err)
	}
	return nil
}

// Slices implements [Source].
func (c *Cluster) Slices(ctx context.Context, driver string, visit func(*resourceapi.ResourceSlice)) error {
	options := metav1.ListOptions{Limit: slicesPerPage}
	if driver != "" {
		options.FieldSelector = fields.OneTermEqualSelector(resourceapi.ResourceSliceSelectorDriver, driver).String()
	}
	return each(ctx, "ResourceSlices", c.dra.ResourceSlices().List, options, visit)
}

// Claims implements [Source].
func (c *Cluster) Claims(ctx context.Context, visit func(*resourceapi.ResourceClaim)) error {
	return each(ctx, "ResourceClaims", c.dra.ResourceClaims(metav1.NamespaceAll).List, metav1.ListOptions{}, visit)
}

// Classes implements [Source].
func (c *Cluster) Classes(ctx context.Context, visit func(*resourceapi.DeviceClass)) error {
	return each(ctx, "DeviceClasses", c.dra.DeviceClasses().List, metav1.ListOptions{}, visit)
}

// Nodes implements [Source].
func (c *Cluster) Nodes(ctx context.Context, visit func(*corev1.Node)) error {
	return each(ctx, "Nodes", c.client.CoreV1().Nodes().List, metav1.ListOptions{}, visit)
}

// Events implements [Source].
func (c *Cluster) Events(ctx context.Context, visit func(*corev1.Event)) error {
	options := metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("source", eventname.Component).String()}
	return each(ctx, "Events", c.client.CoreV1().Events(metav1.NamespaceAll).List, options, visit)
}

// TaintRules implements [Source].
func (c *Cluster) TaintRules(ctx context.Context) ([]*taintrule.Rule, error) {
	return c.Rules.List(ctx)
}

// IsCurrent implements [Source].
func (c *Cluster) IsCurrent(ctx context.Context, version corev1.ObjectReference) bool {
	configMap, err := c.client.CoreV1().ConfigMaps(version.Namespace).Get(ctx, version.Name, metav1.GetOptions{})
	if err != nil {
		return !apierrors.IsNotFound(err)
	}
	return configMap.ResourceVersion == version.ResourceVersion
}

// Now implements [Source].
func (c *Cluster) Now() time.Time { return time.Now() }
