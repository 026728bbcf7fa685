package nodeplugin_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/dynamic-resource-allocation/kubeletplugin"
	draapi "k8s.io/kubelet/pkg/apis/dra/v1"

	"github.com/slicekeeper/slicekeeper/internal/testcluster/fixture"
	"github.com/slicekeeper/slicekeeper/nodeplugin"
	"github.com/slicekeeper/slicekeeper/resourceslice"
)

var keep = nodeplugin.Config{KeepPreparedDevices: true}

func TestADeviceThatPreparingHidesStaysUntilUnprepare(t *testing.T) {
	p := newNode(t).start(keep, "a")
	p.scan("a", "b", "c")
	writes := p.GetStats()
	p.driver.during = func() error { return p.UpdateInventory("n", inventory("a", "c")) }
	p.use("b")
	assert.Equal(t, []string{"a", "b", "c"}, p.settled())
	assert.Equal(t, writes, p.GetStats())

	p.unprepare("b")
	assert.Equal(t, []string{"a", "c"}, p.settled())
}

func TestAClaimMayBePreparedBeforeTheFirstScan(t *testing.T) {
	p := newNode(t).start(keep, "a")
	p.scan("a", "b", "c")
	require.NoError(t, p.SetDeviceTaint("n", "b", fixture.Unhealthy))
	p.settled()
	p.Stop()

	p = p.start(keep, "b")
	p.use("b")
	p.scan("a")
	assert.Equal(t, []string{"a", "b"}, p.published())
}

func TestAClaimMayBePreparedBeforeItsOwnPoolsFirstScan(t *testing.T) {
	p := newNode(t).start(keep, "a")
	p.scan("a", "b")
	p.Stop()

	p = p.start(keep, "b")
	require.NoError(t, p.UpdateInventory("other", inventory("c")))
	p.use("b")
	p.scan("a")
	assert.Equal(t, []string{"a", "b", "c"}, p.published())
}

func TestPreparingFailsWhileItsDeviceCannotBeLookedUp(t *testing.T) {
	n := newNode(t)
	var failing atomic.Bool
	n.client.PrependReactor("list", "resourceslices", func(clienttesting.Action) (bool, runtime.Object, error) {
		return failing.Load(), nil, errors.New("overloaded")
	})
	p := n.start(keep, "a")
	p.scan("a", "b")
	p.Stop()

	p = p.start(keep, "b")
	p.allocate("b", result("b"))
	failing.Store(true)
	_, err := draapi.NewDRAPluginClient(p.service()).NodePrepareResources(t.Context(),
		&draapi.NodePrepareResourcesRequest{Claims: []*draapi.Claim{{Namespace: "ns", Name: "b", Uid: "b"}}})
	require.ErrorContains(t, err, "overloaded")

	failing.Store(false)
	p.prepare("b")
	p.scan("a")
	assert.Equal(t, []string{"a", "b"}, p.published())
}

func TestADeviceIsKeptAsItWasLastSubmitted(t *testing.T) {
	p := newNode(t).start(keep, "a")
	p.scan("a")
	p.use("a")
	changed := inventory("a")
	changed.Devices[0].Taints = append(changed.Devices[0].Taints, fixture.Unhealthy)
	require.NoError(t, p.UpdateInventory("n", changed))
	changed.Devices[0].Taints[0].Key = "the-driver-may-reuse-its-memory"
	p.scan()
	assert.Equal(t, []string{"a " + fixture.Unhealthy.Key}, p.published())
}

func TestKeepingDevicesIsOptIn(t *testing.T) {
	p := newNode(t).start(nodeplugin.Config{DeviceHealth: true}, "a")
	p.scan("a", "b")
	p.use("b")
	p.scan("a")
	assert.Equal(t, []string{"a"}, p.published())
}

func TestNoWayOfSubmittingDropsADeviceInUse(t *testing.T) {
	other := resourceslice.Pool{Slices: []resourceslice.Slice{{Devices: inventory("c").Devices}}}
	for name, test := range map[string]struct {
		submit func(*pod)
		rest   []string
	}{
		"PublishResources":   {func(p *pod) { assert.NoError(p.t, p.PublishResources(p.t.Context(), *fixture.Only("n", other))) }, []string{"c"}},
		"PublishInventories": {func(p *pod) { assert.NoError(p.t, p.PublishInventories(p.t.Context(), *fixture.Only("n", other))) }, []string{"c"}},
		"another pool":       {func(p *pod) { p.Update(fixture.Only("m", other)) }, []string{"c"}},
		"no pools":           {func(p *pod) { p.Update(nil) }, nil},
		"UpdatePool":         {func(p *pod) { assert.NoError(p.t, p.UpdatePool("n", resourceslice.Pool{})) }, nil},
		"UpdateInventory":    {func(p *pod) { p.scan() }, nil},
		"RemovePool":         {func(p *pod) { p.RemovePool("n") }, nil},
		"RemovePoolsExcept":  {func(p *pod) { p.RemovePoolsExcept() }, nil},
	} {
		for when, restart := range map[string]bool{"running": false, "restarted": true} {
			t.Run(name+"/"+when, func(t *testing.T) {
				p := newNode(t).start(keep, "a")
				p.scan("a", "b")
				p.use("b")
				if restart {
					p.Stop()
					p = p.start(keep, "b")
				}
				test.submit(p)
				assert.Equal(t, append([]string{"b"}, test.rest...), p.settled())
				p.unprepare("b")
				assert.Equal(t, test.rest, p.settled())
			})
		}
	}
}

func TestAPoolTooLargeForASliceStaysAnInventoryAsClaimsEnd(t *testing.T) {
	var names []string
	for i := range 200 {
		names = append(names, fmt.Sprint("d", i))
	}
	p := newNode(t).start(keep, "a")
	publish := func(names ...string) {
		pool := resourceslice.Pool{Slices: []resourceslice.Slice{{Devices: inventory(names...).Devices}}}
		require.NoError(t, p.PublishInventories(t.Context(), *fixture.Only("n", pool)))
	}
	publish(names...)
	p.use("d0")
	publish(names[1:]...)
	assert.ElementsMatch(t, names, p.settled())
	p.unprepare("d0")
	assert.ElementsMatch(t, names[1:], p.settled())
}

func TestTheEndOfAClaimIsNoRequestForANewGeneration(t *testing.T) {
	p := newNode(t).start(keep, "a")
	publish := func(names ...string) {
		pool := resourceslice.Pool{Generation: 5, Slices: []resourceslice.Slice{{Devices: inventory(names...).Devices}}}
		require.NoError(t, p.PublishInventories(t.Context(), *fixture.Only("n", pool)))
		p.settled()
	}
	publish("a", "b")
	p.use("b")
	publish("a")
	p.unprepare("b")
	p.settled()
	writes := p.GetStats()
	publish("a")
	assert.Equal(t, writes, p.GetStats())
}

func TestWithdrawRemovesDevicesInUseForGood(t *testing.T) {
	p := newNode(t).start(keep, "a")
	p.scan("a", "b")
	p.use("b")
	p.scan("a")
	require.NoError(t, p.Withdraw(t.Context()))
	assert.Empty(t, p.published())
	p.unprepare("b")
	assert.Empty(t, p.settled())
}

func TestOnlySuccessChangesWhatIsPrepared(t *testing.T) {
	p := newNode(t).start(keep, "a")
	p.scan("a", "b")
	p.use("a")
	p.driver.during = func() error { return assert.AnError }
	p.prepare("a")
	p.unprepare("a")
	p.use("b")
	p.scan()
	assert.Equal(t, []string{"a"}, p.published())
}

func TestADeviceStaysWhileAnyClaimHoldsIt(t *testing.T) {
	p := newNode(t).start(keep, "a")
	p.scan("a", "b", "c")
	foreign, admin := result("b"), result("c")
	foreign.Driver, admin.AdminAccess = "other.example", new(true)
	p.allocate("second", result("a"), foreign, admin)
	p.prepare("second")
	p.use("a")
	p.scan()
	p.unprepare("a")
	assert.Equal(t, []string{"a"}, p.settled())
}

func TestOnePodKeepsWhatTheOtherPrepared(t *testing.T) {
	n := newNode(t)
	older, newer := n.start(keep, "a"), n.start(keep, "b")
	older.scan("a", "b")
	older.RemovePoolsExcept("n")
	// The newer pod has never seen the device.
	require.NoError(t, newer.UpdatePool("other", resourceslice.Pool{}))
	newer.use("b")
	older.scan("a")
	assert.Equal(t, []string{"a", "b"}, n.published())
	newer.unprepare("b")
	n.awaitPublished("a")
}

func TestAClaimThatWasUnpreparedUnseenIsForgotten(t *testing.T) {
	p := newNode(t).start(keep, "a")
	p.scan("a", "b")
	p.use("a")
	p.use("b")
	p.Stop()
	require.NoError(t, p.client.ResourceV1().ResourceClaims("ns").Delete(t.Context(), "b", metav1.DeleteOptions{}))
	p.start(keep, "b").scan()
	p.awaitPublished("a")
}

func TestCorruptStateIsReportedAndStopsNothing(t *testing.T) {
	n := newNode(t)
	dir := filepath.Join(n.dir, "slicekeeper")
	require.NoError(t, os.Mkdir(dir, 0o700))
	files := []string{"claims.json", "health.json", "pods.json"}
	for _, name := range files {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte("{"), 0o600))
	}
	p := n.start(nodeplugin.Config{DeviceHealth: true, KeepPreparedDevices: true, SingleWriter: true}, "a")
	for _, name := range files {
		err := n.nextError()
		assert.ErrorIs(t, err, kubeletplugin.ErrRecoverable)
		assert.ErrorContains(t, err, name+" has been kept aside")
	}
	p.scan("a")
	p.use("a")
	p.scan()
	assert.Equal(t, []string{"a"}, n.published())
}
