package taintrule

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/pager"
)

// ErrNotServed is for a cluster without the API.
var ErrNotServed = errors.New("the cluster serves no DeviceTaintRules: they need Kubernetes 1.37, " +
	"or before that their feature gates and their version of resource.k8s.io turned on")

// versions has the newest first.
var versions = []string{"v1", "v1beta2", "v1alpha3"}

// Client talks to a cluster. It writes in the version that List has found, so List comes first.
type Client struct {
	dynamic dynamic.Interface
	version schema.GroupVersion
}

// NewClient makes no request.
func NewClient(client dynamic.Interface) *Client { return &Client{dynamic: client} }

func (c *Client) resource() dynamic.ResourceInterface {
	return c.dynamic.Resource(c.version.WithResource("devicetaintrules"))
}

// List returns all rules, or [ErrNotServed].
func (c *Client) List(ctx context.Context) ([]*Rule, error) {
	for _, version := range versions {
		c.version = schema.GroupVersion{Group: resourceapi.GroupName, Version: version}
		rules, err := c.list(ctx)
		if apierrors.IsNotFound(err) {
			continue
		}
		if err != nil {
			return nil, fmt.Errorf("list DeviceTaintRules: %w", err)
		}
		return rules, nil
	}
	return nil, ErrNotServed
}

func (c *Client) list(ctx context.Context) ([]*Rule, error) {
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return c.resource().List(ctx, options)
	})
	var rules []*Rule
	err := pages.EachListItem(ctx, metav1.ListOptions{}, func(item runtime.Object) error {
		rule := &Rule{}
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(item.(*unstructured.Unstructured).Object, rule); err != nil {
			return err
		}
		rule.ManagedFields = nil
		rules = append(rules, rule)
		return nil
	})
	return rules, err
}

// Create creates a rule. DryRun is that of [metav1.CreateOptions].
func (c *Client) Create(ctx context.Context, rule *Rule, dryRun []string) error {
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(rule)
	if err != nil {
		return err
	}
	object := &unstructured.Unstructured{Object: fields}
	object.SetGroupVersionKind(c.version.WithKind("DeviceTaintRule"))
	if _, err := c.resource().Create(ctx, object, metav1.CreateOptions{FieldManager: manager, DryRun: dryRun}); err != nil {
		return fmt.Errorf("create DeviceTaintRule %s: %w", rule.Name, err)
	}
	return nil
}

// Update gives a stored rule the annotations and the effect of another. The UID, which
// cannot change, keeps it from a namesake. A resource version would conflict with each new status.
func (c *Client) Update(ctx context.Context, stored, wanted *Rule, dryRun []string) error {
	changes := map[string]any{"metadata": map[string]any{"uid": stored.UID, "annotations": wanted.Annotations}}
	if effect := wanted.Spec.Taint.Effect; effect != stored.Spec.Taint.Effect {
		// A toleration's period counts from timeAdded, which the server sets anew if it is missing.
		changes["spec"] = map[string]any{"taint": map[string]any{"effect": effect, "timeAdded": nil}}
	}
	patch, err := json.Marshal(changes)
	if err != nil {
		return err
	}
	options := metav1.PatchOptions{FieldManager: manager, DryRun: dryRun}
	if _, err := c.resource().Patch(ctx, stored.Name, types.MergePatchType, patch, options); err != nil {
		return fmt.Errorf("patch DeviceTaintRule %s: %w", stored.Name, err)
	}
	return nil
}

// Delete deletes a stored rule, unless that is gone already.
func (c *Client) Delete(ctx context.Context, stored *Rule, dryRun []string) error {
	options := metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(stored.UID)), DryRun: dryRun}
	if err := c.resource().Delete(ctx, stored.Name, options); err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("delete DeviceTaintRule %s: %w", stored.Name, err)
	}
	return nil
}
