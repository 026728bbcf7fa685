package integration

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"
	resourceclient "k8s.io/client-go/kubernetes/typed/resource/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/retry"
	draclient "k8s.io/dynamic-resource-allocation/client"
	upstream "k8s.io/dynamic-resource-allocation/resourceslice"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/slicekeeper/slicekeeper/internal/testcluster/fixture"
	"github.com/slicekeeper/slicekeeper/owner"
	"github.com/slicekeeper/slicekeeper/resourceslice"
	"github.com/slicekeeper/slicekeeper/test/integration/controlplane"
	"github.com/slicekeeper/slicekeeper/test/integration/judge"
	"github.com/slicekeeper/slicekeeper/test/integration/wire"
)

const (
	// timeout only ends tests that have failed; none measures speed.
	timeout = 2 * time.Minute
	poll    = 10 * time.Millisecond
	// quietPeriod is how long to watch for something that must not happen.
	quietPeriod = 500 * time.Millisecond
	// never is a SyncDelay with which anything that waits for it times out.
	never = time.Hour
)

// scenario is one test's share of a cluster: a driver name, and whatever it creates.
type scenario struct {
	*testing.T
	cp     *controlplane.ControlPlane
	id     string
	driver string
	slices resourceclient.ResourceSliceInterface
	client client.Client
}

// newScenario runs the test in parallel with others, on the shared cluster.
func newScenario(t *testing.T) *scenario {
	t.Parallel()
	return scenarioOn(t, shared)
}

func scenarioOn(t *testing.T, cp *controlplane.ControlPlane) *scenario {
	s := &scenario{T: t, cp: cp, id: "t" + rand.String(8), slices: draclient.New(cp.Client).ResourceSlices()}
	s.driver = s.id + ".example.com"
	var err error
	s.client, err = client.New(cp.Config, client.Options{})
	require.NoError(t, err)
	t.Cleanup(func() { s.wipe("") })
	return s
}

func (s *scenario) ctx() context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	s.Cleanup(cancel)
	return ctx
}

// create creates an object that lasts until the end of the test.
func (s *scenario) create(object client.Object) {
	s.Helper()
	require.NoError(s, s.client.Create(s.ctx(), object))
	s.Cleanup(func() { assert.NoError(s, client.IgnoreNotFound(s.client.Delete(context.Background(), object))) })
}

func (s *scenario) node(name string) *owner.Owner {
	s.create(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: s.id + "-" + name}})
	return owner.Node(s.id + "-" + name)
}

func (s *scenario) centralOwner(name string) *owner.Owner {
	role := &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: s.id + "-" + name}}
	s.create(role)
	o, err := owner.FromObject(role, rbacv1.SchemeGroupVersion.WithKind("ClusterRole"))
	require.NoError(s, err)
	return o
}

// user returns the config of a new user, who has no rights yet.
func (s *scenario) user() *rest.Config {
	config := rest.CopyConfig(s.cp.Config)
	config.Impersonate.UserName = s.id
	return config
}

// grant gives that user rights in a namespace, or everywhere if it is empty.
func (s *scenario) grant(namespace string, rules ...rbacv1.PolicyRule) {
	meta := metav1.ObjectMeta{Name: s.id + "-" + rand.String(5), Namespace: namespace}
	subjects := []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: s.id}}
	if namespace == "" {
		s.create(&rbacv1.ClusterRole{ObjectMeta: meta, Rules: rules})
		s.create(&rbacv1.ClusterRoleBinding{ObjectMeta: meta, Subjects: subjects, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: meta.Name}})
	} else {
		s.create(&rbacv1.Role{ObjectMeta: meta, Rules: rules})
		s.create(&rbacv1.RoleBinding{ObjectMeta: meta, Subjects: subjects, RoleRef: rbacv1.RoleRef{Kind: "Role", Name: meta.Name}})
	}
	// The authorizer learns of rights through a cache.
	for _, rule := range rules {
		attributes := &authorizationv1.ResourceAttributes{Namespace: namespace, Group: rule.APIGroups[0], Resource: rule.Resources[0], Verb: rule.Verbs[0]}
		if len(rule.ResourceNames) > 0 {
			attributes.Name = rule.ResourceNames[0]
		}
		s.eventually("the right is granted", func() bool {
			review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{User: s.id, ResourceAttributes: attributes}}
			return s.client.Create(context.Background(), review) == nil && review.Status.Allowed
		})
	}
}

func sliceRights(verbs ...string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{APIGroups: []string{resourceapi.GroupName}, Resources: []string{"resourceslices"}, Verbs: verbs}
}

// instance is a running controller.
type instance struct {
	*resourceslice.Controller
	*wire.Tap
	s *scenario

	mu   sync.Mutex
	errs []error
}

// options fills in the driver, a tapped client and an error handler.
func (s *scenario) options(config *rest.Config, options resourceslice.Options) (*instance, resourceslice.Options) {
	i := &instance{s: s, Tap: &wire.Tap{CountEvents: true}}
	options.DriverName, options.KubeClient = s.driver, i.Client(config)
	options.ErrorHandler = func(_ context.Context, err error, _ string) {
		i.mu.Lock()
		defer i.mu.Unlock()
		i.errs = append(i.errs, err)
	}
	return i, options
}

func (s *scenario) start(options resourceslice.Options) *instance {
	return s.startAs(s.cp.Config, options)
}

func (s *scenario) startAs(config *rest.Config, options resourceslice.Options) *instance {
	s.Helper()
	i, options := s.options(config, options)
	i.run(options)
	return i
}

func (i *instance) run(options resourceslice.Options) {
	i.s.Helper()
	var err error
	i.Controller, err = resourceslice.New(options)
	require.NoError(i.s, err)
	result := make(chan error, 1)
	go func() { result <- i.Start(context.Background()) }()
	i.s.Cleanup(func() {
		i.Stop()
		assert.NoError(i.s, <-result)
	})
}

// publish starts a controller with one pool called "p", and resets the counts once that is stored.
func (s *scenario) publish(o *owner.Owner, pool resourceslice.Pool) *instance {
	s.Helper()
	i := s.start(resourceslice.Options{Owner: o, Resources: fixture.Only("p", pool), SyncDelay: new(never)})
	i.settle()
	return i
}

// settle waits until all is stored, and returns the writes since the last time.
func (i *instance) settle() (writes int) {
	i.s.Helper()
	require.NoError(i.s, i.Wait(i.s.ctx()))
	defer i.Reset()
	for _, request := range i.Requests() {
		assert.NotEqual(i.s, "/version", request.Path, "a version such as v1.35.0-gke.1 would mislead")
	}
	return i.Writes()
}

func (i *instance) reported() []error {
	i.mu.Lock()
	defer i.mu.Unlock()
	return slices.Clone(i.errs)
}

// awaitReport waits for an error of type E to reach the handler.
func awaitReport[E error](i *instance) (found E) {
	i.s.Helper()
	i.s.eventually(fmt.Sprintf("a %T is reported", found), func() bool { return errors.As(errors.Join(i.reported()...), &found) })
	return found
}

func (s *scenario) startUpstream(options upstream.Options) (*upstream.Controller, *wire.Tap) {
	tap := &wire.Tap{}
	options.DriverName, options.KubeClient = s.driver, tap.Client(s.cp.Config)
	controller, err := upstream.StartController(s.ctx(), options)
	require.NoError(s, err)
	s.Cleanup(controller.Stop)
	return controller, tap
}

// pool reads a pool's slices from the server.
func (s *scenario) pool(name string) judge.Pool {
	list, err := s.slices.List(context.Background(), metav1.ListOptions{FieldSelector: "spec.driver=" + s.driver})
	if !assert.NoError(s, err) {
		return nil
	}
	var pool judge.Pool
	for i := range list.Items {
		if list.Items[i].Spec.Pool.Name == name {
			pool = append(pool, &list.Items[i])
		}
	}
	return pool
}

func (s *scenario) names(pool string) []string { return fixture.Names(s.pool(pool).Devices()) }

// wipe deletes the driver's slices as a kubelet does, those of one node if it is named.
func (s *scenario) wipe(node string) {
	selector := "spec.driver=" + s.driver
	if node != "" {
		selector += ",spec.nodeName=" + node
	}
	assert.NoError(s, s.slices.DeleteCollection(context.Background(), metav1.DeleteOptions{}, metav1.ListOptions{FieldSelector: selector}))
}

func (s *scenario) eventually(what string, condition func() bool) {
	s.Helper()
	require.Eventually(s, condition, timeout, poll, what)
}

// always checks a condition after every write to the driver's slices, until the
// returned function is called or the test ends.
func (s *scenario) always(check func(e judge.Event, pool func(string) judge.Pool) error) (stop func()) {
	monitor, err := judge.Watch(s.cp.Client, s.driver, func(e judge.Event, pool func(string) judge.Pool) {
		assert.NoError(s, check(e, pool), "after %s of %s", e.Type, e.Slice.Name)
	})
	require.NoError(s, err)
	stop = sync.OnceFunc(func() {
		assert.NoError(s, monitor.CatchUp(s.ctx()))
		monitor.Stop()
	})
	s.Cleanup(stop)
	return stop
}

func usable(e judge.Event, _ func(string) judge.Pool) error {
	return errors.Join(e.Pool.Consistent(), e.Pool.Usable())
}

func consistent(e judge.Event, _ func(string) judge.Pool) error { return e.Pool.Consistent() }

// stores reports whether the server keeps a device as it is, by a dry run.
func (s *scenario) stores(spec resourceapi.ResourceSliceSpec) bool {
	stored, err := s.dryRun(spec)
	return err == nil && resourceslice.DevicesDeepEqual(spec.Devices, stored.Spec.Devices)
}

func (s *scenario) dryRun(spec resourceapi.ResourceSliceSpec) (*resourceapi.ResourceSlice, error) {
	spec.Driver, spec.Pool = s.driver, resourceapi.ResourcePool{Name: "p", ResourceSliceCount: 1}
	if spec.NodeSelector == nil && spec.PerDeviceNodeSelection == nil {
		spec.AllNodes = new(true)
	}
	slice := &resourceapi.ResourceSlice{ObjectMeta: metav1.ObjectMeta{Name: s.id}, Spec: spec}
	return s.slices.Create(context.Background(), slice, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
}

func (s *scenario) needsTaints() {
	if !s.stores(resourceapi.ResourceSliceSpec{Devices: []resourceapi.Device{{Name: "d", Taints: []resourceapi.DeviceTaint{fixture.Unhealthy}}}}) {
		s.Skip("the server does not store taints")
	}
}

func (s *scenario) hasCounters() bool {
	spec := resourceapi.ResourceSliceSpec{Devices: []resourceapi.Device{fixture.Partition("d", "set", 1, 1)}}
	if s.cp.Minor <= 34 {
		spec.SharedCounters = []resourceapi.CounterSet{fixture.CounterSet("set", 1, 1)}
	}
	return s.stores(spec)
}

func (s *scenario) hasLists() bool {
	return s.stores(resourceapi.ResourceSliceSpec{Devices: []resourceapi.Device{withList(fixture.Device("d"))}})
}

func withList(device resourceapi.Device) resourceapi.Device {
	device.Attributes["peers"] = resourceapi.DeviceAttribute{IntValues: []int64{1, 2}}
	return device
}

// release removes an object's finalizers.
func (s *scenario) release(object client.Object) {
	patch := client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`))
	assert.NoError(s, client.IgnoreNotFound(s.client.Patch(context.Background(), object, patch)))
}

// edit changes a slice behind the controller's back.
func (s *scenario) edit(slice *resourceapi.ResourceSlice, change func(*resourceapi.ResourceSlice)) {
	s.Helper()
	require.NoError(s, retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		current, err := s.slices.Get(context.Background(), slice.Name, metav1.GetOptions{})
		if err == nil {
			change(current)
			_, err = s.slices.Update(context.Background(), current, metav1.UpdateOptions{})
		}
		return err
	}))
}
