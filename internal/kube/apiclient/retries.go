package apiclient

import (
	"k8s.io/client-go/kubernetes"
	resourcev1 "k8s.io/client-go/kubernetes/typed/resource/v1"
	resourcev1beta1 "k8s.io/client-go/kubernetes/typed/resource/v1beta1"
	resourcev1beta2 "k8s.io/client-go/kubernetes/typed/resource/v1beta2"
	"k8s.io/client-go/rest"
)

// withoutRetries turns off client-go's own retries after a Retry-After. They
// would go on sending outdated content while bad news waits, and end in a
// timeout that hides the server's answer. A clientset that the driver has
// wrapped is left alone, since this would go around the wrapper.
func withoutRetries(clientset kubernetes.Interface) kubernetes.Interface {
	if plain, ok := clientset.(*kubernetes.Clientset); ok {
		return onceClientset{plain}
	}
	return clientset
}

type onceClientset struct{ *kubernetes.Clientset }

func (c onceClientset) ResourceV1() resourcev1.ResourceV1Interface {
	return resourcev1.New(once{c.Clientset.ResourceV1().RESTClient()})
}

func (c onceClientset) ResourceV1beta2() resourcev1beta2.ResourceV1beta2Interface {
	return resourcev1beta2.New(once{c.Clientset.ResourceV1beta2().RESTClient()})
}

func (c onceClientset) ResourceV1beta1() resourcev1beta1.ResourceV1beta1Interface {
	return resourcev1beta1.New(once{c.Clientset.ResourceV1beta1().RESTClient()})
}

// once makes requests that are sent one time.
type once struct{ rest.Interface }

func (o once) Get() *rest.Request    { return o.Interface.Get().MaxRetries(0) }
func (o once) Post() *rest.Request   { return o.Interface.Post().MaxRetries(0) }
func (o once) Put() *rest.Request    { return o.Interface.Put().MaxRetries(0) }
func (o once) Delete() *rest.Request { return o.Interface.Delete().MaxRetries(0) }
