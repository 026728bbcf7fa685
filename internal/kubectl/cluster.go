package kubectl

import (
	"context"
	"encoding/json"
	"fmt"

	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/pager"
	draclient "k8s.io/dynamic-resource-allocation/client"
	"k8s.io/utils/ptr"

	"github.com/slicekeeper/slicekeeper/internal/pool/body"
)

// pageSize bounds memory: a slice of partitions takes 300 KiB when it is decoded.
const pageSize = 100

// poolID is all that makes a pool the same one to the scheduler.
type poolID struct{ driver, name string }

// usage holds the allocated devices of each pool, each with one claim that has it.
type usage map[poolID]map[string]string

func (u usage) add(claim *resourceapi.ResourceClaim) {
	if claim.Status.Allocation == nil {
		return
	}
	for _, result := range claim.Status.Allocation.Devices.Results {
		if ptr.Deref(result.AdminAccess, false) { // It takes the device from nobody.
			continue
		}
		id := poolID{result.Driver, result.Pool}
		if u[id] == nil {
			u[id] = map[string]string{}
		}
		u[id][result.Device] = claim.Namespace + "/" + claim.Name
	}
}

// published is a cluster, or a saved copy of its objects.
type published interface {
	// eachSlice visits the slices of a driver, or of all if that is empty.
	eachSlice(ctx context.Context, driver string, visit func(*resourceapi.ResourceSlice)) error
	// usage returns nil with an error.
	usage(ctx context.Context) (usage, error)
}

type cluster struct{ client kubernetes.Interface }

func connect(global *globalFlags) (cluster, error) {
	config, err := global.restConfig()
	if err != nil {
		return cluster{}, err
	}
	client, err := kubernetes.NewForConfig(config)
	return cluster{client}, err
}

// each visits the items of a list, and holds only a few pages at a time.
func each[Item, List runtime.Object](ctx context.Context, list func(context.Context, metav1.ListOptions) (List, error), selector string, visit func(Item)) error {
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return list(ctx, options)
	})
	pages.PageSize, pages.PageBufferSize = pageSize, 0
	return pages.EachListItem(ctx, metav1.ListOptions{FieldSelector: selector}, func(item runtime.Object) error {
		visit(item.(Item))
		return nil
	})
}

func (c cluster) eachSlice(ctx context.Context, driver string, visit func(*resourceapi.ResourceSlice)) error {
	var selector string
	if driver != "" {
		selector = fields.OneTermEqualSelector(resourceapi.ResourceSliceSelectorDriver, driver).String()
	}
	err := each(ctx, draclient.New(c.client).ResourceSlices().List, selector, visit)
	if apierrors.IsNotFound(err) {
		return fmt.Errorf("the cluster serves no ResourceSlices; is Dynamic Resource Allocation turned on? (%w)", err)
	} else if err != nil {
		return fmt.Errorf("list ResourceSlices: %w", err)
	}
	return nil
}

func (c cluster) usage(ctx context.Context) (usage, error) {
	u := usage{}
	if err := each(ctx, draclient.New(c.client).ResourceClaims(metav1.NamespaceAll).List, "", u.add); err != nil {
		return nil, fmt.Errorf("list ResourceClaims: %w", err)
	}
	return u, nil
}

// deviceSelector is that of a DeviceTaintRule. An empty field selects all.
type deviceSelector struct {
	Driver string `json:"driver"`
	Pool   string `json:"pool"`
	Device string `json:"device"`
}

// taintRules holds the selectors of the DeviceTaintRules that keep pods away.
type taintRules struct {
	sets.Set[deviceSelector]
	// unread names those that also select by class or by CEL, as they could in Kubernetes 1.34.
	unread []string
}

func (t taintRules) taints(pool poolID, device string) bool {
	for _, driver := range []string{"", pool.driver} {
		for _, name := range []string{"", pool.name} {
			if t.Has(deviceSelector{driver, name, ""}) || t.Has(deviceSelector{driver, name, device}) {
				return true
			}
		}
	}
	return false
}

// taintRules reads plain JSON, since no release of client-go has every version of the type.
func (c cluster) taintRules(ctx context.Context) (taintRules, error) {
	var list struct {
		Items []struct {
			Metadata metav1.ObjectMeta `json:"metadata"`
			Spec     struct {
				DeviceSelector *struct {
					deviceSelector
					DeviceClassName string            `json:"deviceClassName"`
					Selectors       []json.RawMessage `json:"selectors"`
				} `json:"deviceSelector"`
				Taint resourceapi.DeviceTaint `json:"taint"`
			} `json:"spec"`
		} `json:"items"`
	}
	for _, version := range []string{"v1", "v1beta2", "v1alpha3"} {
		raw, err := c.client.Discovery().RESTClient().Get().AbsPath("apis", resourceapi.GroupName, version, "devicetaintrules").Do(ctx).Raw()
		if apierrors.IsNotFound(err) {
			continue
		} else if err == nil {
			err = json.Unmarshal(raw, &list)
		}
		if err != nil {
			return taintRules{}, fmt.Errorf("list DeviceTaintRules: %w", err)
		}
		break
	}
	found := taintRules{Set: sets.New[deviceSelector]()}
	for _, rule := range list.Items {
		switch selector := rule.Spec.DeviceSelector; {
		case selector == nil || !body.Blocks(rule.Spec.Taint):
		case selector.DeviceClassName != "" || len(selector.Selectors) > 0:
			found.unread = append(found.unread, rule.Metadata.Name)
		default:
			found.Insert(selector.deviceSelector)
		}
	}
	return found, nil
}
