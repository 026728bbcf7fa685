package slicetest

import (
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/fake"
	resourcev1 "k8s.io/client-go/kubernetes/typed/resource/v1"
	resourcev1beta1 "k8s.io/client-go/kubernetes/typed/resource/v1beta1"
	resourcev1beta2 "k8s.io/client-go/kubernetes/typed/resource/v1beta2"
	"k8s.io/client-go/rest"
	clienttesting "k8s.io/client-go/testing"
)

// clientset is the fake, except that requests for slices go through a real REST
// client. It embeds the fake's own type, so that informers still learn from it
// that they cannot stream their lists.
type clientset struct {
	*fake.Clientset
	*publishers
	served kubernetes.Interface
}

func newClient(others *fake.Clientset, e *entrance, p *publishers) kubernetes.Interface {
	announceGroup(others)
	others.PrependReactor("*", "*", func(clienttesting.Action) (bool, runtime.Object, error) {
		err := e.reachable()
		return err != nil, nil, err
	})
	others.PrependWatchReactor("*", func(clienttesting.Action) (bool, watch.Interface, error) {
		err := e.reachable()
		return err != nil, nil, err
	})
	served := kubernetes.NewForConfigOrDie(&rest.Config{Transport: e, QPS: -1, ContentConfig: rest.ContentConfig{ContentType: runtime.ContentTypeJSON}})
	return withDiscovery(clientset{Clientset: others, publishers: p, served: served}, others.Discovery, e)
}

func (c clientset) ResourceV1() resourcev1.ResourceV1Interface {
	return resourceGroup{ResourceV1Interface: c.Clientset.ResourceV1(), served: c.served.ResourceV1()}
}

// The fake would serve the beta versions from stores of their own, where a
// client that falls back to them would lose sight of its slices.

func (c clientset) ResourceV1beta1() resourcev1beta1.ResourceV1beta1Interface {
	return c.served.ResourceV1beta1()
}

func (c clientset) ResourceV1beta2() resourcev1beta2.ResourceV1beta2Interface {
	return c.served.ResourceV1beta2()
}

type resourceGroup struct {
	resourcev1.ResourceV1Interface
	served resourcev1.ResourceV1Interface
}

func (g resourceGroup) ResourceSlices() resourcev1.ResourceSliceInterface {
	return g.served.ResourceSlices()
}

func (g resourceGroup) RESTClient() rest.Interface { return g.served.RESTClient() }
