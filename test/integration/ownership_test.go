package integration

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/slicekeeper/slicekeeper/internal/testcluster/fixture"
	"github.com/slicekeeper/slicekeeper/owner"
	"github.com/slicekeeper/slicekeeper/resourceslice"
	"github.com/slicekeeper/slicekeeper/test/integration/controlplane"
	"github.com/slicekeeper/slicekeeper/test/integration/wire"
)

func TestControllersOfOneDriverLeaveEachOtherAlone(t *testing.T) {
	t.Parallel()
	kinds := []string{"node", "second-node", "central", "second-central", "ownerless", "exported"}
	for i, first := range kinds {
		for _, second := range kinds[i+1:] {
			t.Run(first+" and "+second, func(t *testing.T) {
				s := newScenario(t)
				node := s.node("a")
				start := func(kind string) *instance {
					options := resourceslice.Options{SyncDelay: new(100 * time.Millisecond), Resources: fixture.Only(kind, fixture.SharedPool(2, 1))}
					switch kind {
					case "node":
						options.Owner, options.Resources = node, fixture.Only(kind, fixture.Pool(2, 1))
					case "second-node":
						options.Owner, options.Resources = s.node("b"), fixture.Only(kind, fixture.Pool(2, 1))
					case "central", "second-central":
						options.Owner = s.centralOwner(kind)
					case "exported":
						options.Owner, options.ReconcilePoolWithName = node, kind
					}
					return s.start(options)
				}
				a, b := start(first), start(second)
				assert.Equal(t, 2, a.settle())
				assert.Equal(t, 2, b.settle())

				time.Sleep(quietPeriod)
				assert.Zero(t, a.Writes()+b.Writes())
				assert.NoError(t, s.pool(first).Usable())
				assert.NoError(t, s.pool(second).Usable())
				assert.Empty(t, append(a.reported(), b.reported()...))
			})
		}
	}
}

func TestChurnElsewhereDeliversNoEvent(t *testing.T) {
	s := newScenario(t)
	here := s.node("here")
	node := s.start(resourceslice.Options{Owner: here, Resources: fixture.Only("local", fixture.Pool(1, 1))})
	central := s.publish(s.centralOwner("central"), fixture.SharedPool(1, 1))
	require.NoError(t, node.Wait(s.ctx()))
	s.eventually("the echo arrives", func() bool { return node.Events() == 1 })
	time.Sleep(quietPeriod)
	node.Reset()
	central.Reset()

	churn := func(name, driver, nodeName string) {
		slice := &resourceapi.ResourceSlice{
			ObjectMeta: metav1.ObjectMeta{Name: s.id + "-" + name},
			Spec:       resourceapi.ResourceSliceSpec{Driver: driver, Pool: resourceapi.ResourcePool{Name: name, ResourceSliceCount: 1}, NodeName: &nodeName},
		}
		if nodeName == "" {
			slice.Spec.NodeName, slice.Spec.AllNodes = nil, new(true)
		}
		slice, err := s.slices.Create(s.ctx(), slice, metav1.CreateOptions{})
		require.NoError(t, err)
		slice.Spec.Devices = fixture.Devices("d", 1)
		_, err = s.slices.Update(s.ctx(), slice, metav1.UpdateOptions{})
		require.NoError(t, err)
		require.NoError(t, s.slices.Delete(s.ctx(), slice.Name, metav1.DeleteOptions{}))
	}
	for i := range 100 {
		churn(fmt.Sprint("node-", i), s.driver, fmt.Sprint("node-", i))
	}
	churn("other-local", "other-"+s.driver, here.Name)
	churn("other-central", "other-"+s.driver, "")

	// Watches are ordered, so once this echo is in, all the churn would be too.
	require.NoError(t, node.UpdatePool("local", fixture.Pool(1, 2)))
	require.NoError(t, central.UpdatePool("p", fixture.SharedPool(1, 2)))
	s.eventually("the echoes arrive", func() bool { return node.Events() > 0 && central.Events() > 0 })
	time.Sleep(quietPeriod)
	assert.Equal(t, 1, node.Events())
	assert.Equal(t, 1, central.Events())
}

func TestAPoolOfAnotherOwnerIsAConflictUntilItIsGone(t *testing.T) {
	s := newScenario(t)
	firstOwner := s.centralOwner("first")
	first := s.publish(firstOwner, fixture.SharedPool(2, 1))
	second := s.start(resourceslice.Options{Owner: s.centralOwner("second"), Resources: fixture.Only("p", fixture.SharedPool(1, 3))})

	var conflict *resourceslice.ConflictError
	require.ErrorAs(t, second.Wait(s.ctx()), &conflict)
	assert.Equal(t, *firstOwner, conflict.Owner)
	require.ErrorAs(t, second.Ready(nil), &conflict)
	assert.Zero(t, second.Writes())

	require.NoError(t, first.Withdraw(s.ctx()))
	s.eventually("the second takes the pool", func() bool { return second.Ready(nil) == nil })
	assert.Len(t, s.names("p"), 3)
}

func TestAnOwnerAdoptsOnlyTheOwnerlessPoolsThatItWants(t *testing.T) {
	s := newScenario(t)
	ownerless := s.publish(nil, fixture.SharedPool(1, 1))
	require.NoError(t, ownerless.UpdatePool("other", fixture.SharedPool(1, 1)))
	ownerless.settle()
	ownerless.Stop()

	central := s.centralOwner("central")
	s.publish(central, fixture.SharedPool(1, 1))
	assert.Equal(t, central.UID, s.pool("p")[0].OwnerReferences[0].UID)
	assert.Empty(t, s.pool("other")[0].OwnerReferences)
}

func TestWithdrawalLeavesTheSlicesOfNodes(t *testing.T) {
	t.Parallel()
	for _, stopped := range []bool{false, true} {
		t.Run(fmt.Sprint("stopped=", stopped), func(t *testing.T) {
			s := newScenario(t)
			s.start(resourceslice.Options{Owner: s.node("a"), Resources: fixture.Only("local", fixture.Pool(1, 1))}).settle()
			central := s.publish(nil, fixture.SharedPool(3, 1))
			if stopped {
				central.Stop()
				require.Len(t, s.pool("p"), 3)
			}
			require.NoError(t, central.Withdraw(s.ctx()))
			assert.Empty(t, s.pool("p"))
			assert.Len(t, s.pool("local"), 1)
		})
	}
}

func TestDeletingTheOwnerRemovesItsSlices(t *testing.T) {
	s := newScenario(t)
	central := s.centralOwner("central")
	s.publish(central, fixture.SharedPool(2, 1)).Stop()
	require.NoError(t, s.client.Delete(s.ctx(), &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: central.Name}}))
	s.eventually("the garbage collector removes the slices", func() bool { return len(s.pool("p")) == 0 })
}

func TestARecreatedNodeGetsItsSlicesBack(t *testing.T) {
	s := newScenario(t)
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: s.node("a").Name}}
	plugin := s.publish(owner.Node(node.Name), fixture.Pool(2, 1))

	require.NoError(t, s.client.Delete(s.ctx(), node))
	s.eventually("the garbage collector removes the slices", func() bool { return len(s.pool("p")) == 0 })
	s.eventually("readiness says why", func() bool { return strings.Contains(fmt.Sprint(plugin.Ready(nil)), "absent") })
	assert.Zero(t, plugin.Writes())

	s.create(node)
	assert.Equal(t, 2, plugin.settle())
	for _, slice := range s.pool("p") {
		assert.Equal(t, node.UID, slice.OwnerReferences[0].UID)
	}
}

func TestNothingIsCreatedForATerminatingNode(t *testing.T) {
	s := newScenario(t)
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: s.id, Finalizers: []string{"example.com/hold"}}}
	s.create(node)
	defer s.release(node)
	plugin := s.publish(owner.Node(node.Name), fixture.Pool(1, 1))
	require.NoError(t, s.client.Delete(s.ctx(), node))

	require.NoError(t, plugin.UpdatePool("second", fixture.Pool(1, 1)))
	s.eventually("readiness says why", func() bool { return strings.Contains(fmt.Sprint(plugin.Ready(nil)), "being deleted") })
	assert.Zero(t, plugin.Writes())
}

func TestAnyLegalNamesPublish(t *testing.T) {
	s := newScenario(t)
	s.driver = "GPU." + strings.ToUpper(s.id) + ".Example.com"
	node := s.node(strings.Repeat("n", 252-len(s.id)))
	require.Len(t, node.Name, 253)
	// These differ only where the readable part of a slice's name is cut off.
	long := strings.Repeat("rack.a-1/", 28)
	plugin := s.start(resourceslice.Options{Owner: node})
	for _, name := range []string{long + "x", long + "y"} {
		require.NoError(t, plugin.UpdatePool(name, fixture.Pool(2, 1)))
		plugin.settle()
		assert.NoError(t, s.pool(name).Usable())
	}
}

func TestTheDocumentedRightsSuffice(t *testing.T) {
	s := newScenario(t)
	s.grant("", sliceRights("list", "watch", "create", "update", "delete"),
		rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"nodes"}, Verbs: []string{"get"}})
	s.liveThroughEverything(s.user(), s.node("a"))
}

func TestANodesOwnIdentitySuffices(t *testing.T) {
	s := newScenario(t)
	node := s.node("a")
	config := rest.CopyConfig(s.cp.Config)
	config.Impersonate = rest.ImpersonationConfig{UserName: "system:node:" + node.Name, Groups: []string{"system:nodes", "system:authenticated"}}
	s.liveThroughEverything(config, node)
}

func (s *scenario) liveThroughEverything(config *rest.Config, node *owner.Owner) {
	plugin := s.startAs(config, resourceslice.Options{Owner: node, SyncDelay: new(time.Second)})
	for _, count := range []int{2, 3, 1} {
		require.NoError(s, plugin.UpdatePool("p", fixture.Pool(count, 2)))
		s.eventually("the pool is stored", func() bool { return plugin.Ready(nil) == nil })
	}
	s.wipe(node.Name)
	s.eventually("the pool is back", func() bool { return s.pool("p").Complete() })
	plugin.RemovePool("p")
	s.eventually("the pool is gone", func() bool { return len(s.pool("p")) == 0 })
}

func TestStartFailsAtOnceIfListingIsForbidden(t *testing.T) {
	s := newScenario(t)
	_, options := s.options(s.user(), resourceslice.Options{})
	_, err := resourceslice.StartController(s.ctx(), options)
	assert.True(t, apierrors.IsForbidden(err), "%v", err)
	assert.ErrorContains(t, err, `cannot list resource "resourceslices"`)
	assert.NotErrorIs(t, err, context.DeadlineExceeded)
}

func TestStartFailsAtOnceIfDRAIsNotServed(t *testing.T) {
	t.Parallel()
	versions := map[int]string{32: "v1beta1", 33: "v1beta2"}
	cp := private(t, controlplane.Options{Flags: map[string]string{"runtime-config": "resource.k8s.io/" + cmp.Or(versions[shared.Minor], "v1") + "=false"}})
	ctx, cancel := context.WithTimeout(t.Context(), timeout)
	defer cancel()
	_, err := resourceslice.StartController(ctx, resourceslice.Options{DriverName: "d.example", KubeClient: new(wire.Tap).Client(cp.Config)})
	assert.ErrorContains(t, err, "is Dynamic Resource Allocation enabled?")
	assert.NotErrorIs(t, err, context.DeadlineExceeded)
}
