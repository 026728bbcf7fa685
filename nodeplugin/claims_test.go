package nodeplugin_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/dynamic-resource-allocation/kubeletplugin"

	"github.com/slicekeeper/slicekeeper/internal/testcluster/fixture"
	"github.com/slicekeeper/slicekeeper/nodeplugin"
	"github.com/slicekeeper/slicekeeper/resourceslice"
)

const missing = " d.example/missing"

var keep = nodeplugin.Config{KeepPreparedDevices: true}

func TestADeviceThatPreparingHidesStaysUntilUnprepare(t *testing.T) {
	p := newNode(t).start(keep, "a")
	p.scan("a", "b", "c")
	writes := p.GetStats()
	p.driver.during = func() error { return p.UpdateInventory("n", inventory("a", "c")) }
	p.use("b")
	assert.Equal(t, []string{"a", "b" + missing, "c"}, p.settled())
	writes.NumUpdates++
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
	assert.Equal(t, []string{"a", "b" + missing}, p.published())
}

func TestAClaimMayBePreparedBeforeItsOwnPoolsFirstScan(t *testing.T) {
	p := newNode(t).start(keep, "a")
	p.scan("a", "b")
	p.Stop()

	p = p.start(keep, "b")
	require.NoError(t, p.UpdateInventory("other", inventory("c")))
	p.use("b")
	p.scan("a")
	assert.Equal(t, []string{"a", "b" + missing, "c"}, p.published())
}

func TestPrepareCanLookUpAClaimsDevices(t *testing.T) {
	p := newNode(t).start(keep, "a")
	p.scan("kept", "stored")
	p.use("kept")
	p.Stop()
	lookUp := func(results ...resourceapi.DeviceRequestAllocationResult) ([]nodeplugin.ClaimedDevice, error) {
		allocation := &resourceapi.AllocationResult{Devices: resourceapi.DeviceAllocationResult{Results: results}}
		return p.ClaimedDevices(&resourceapi.ResourceClaim{Status: resourceapi.ResourceClaimStatus{Allocation: allocation}})
	}
	claimed := func(name string) nodeplugin.ClaimedDevice {
		return nodeplugin.ClaimedDevice{Result: result(name), Device: fixture.Device(name)}
	}

	p = p.start(keep, "b")
	devices, err := lookUp(result("stored"), resourceapi.DeviceRequestAllocationResult{Driver: "other.example"})
	require.NoError(t, err)
	assert.Equal(t, []nodeplugin.ClaimedDevice{claimed("stored")}, devices)

	p.scan("new")
	devices, err = lookUp(result("new"), result("kept"))
	require.NoError(t, err)
	assert.Equal(t, []nodeplugin.ClaimedDevice{claimed("new"), claimed("kept")}, devices)
	_, err = lookUp(result("stored"))
	assert.ErrorContains(t, err, `device "stored" of pool "n"`)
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
	assert.Equal(t, []string{"a " + fixture.Unhealthy.Key + missing}, p.published())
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
		"the controller":     {func(p *pod) { assert.NoError(p.t, p.Controller.UpdatePool("n", other)) }, []string{"c"}}, //nolint:staticcheck // The field is what is tested.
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
				assert.Equal(t, append([]string{"b" + missing}, test.rest...), p.settled())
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
	assert.ElementsMatch(t, append([]string{"d0" + missing}, names[1:]...), p.settled())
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

func TestNoFailureLetsADeviceGo(t *testing.T) {
	p := newNode(t).start(keep, "a")
	p.scan("a", "b")
	p.use("a")
	p.driver.during = func() error { return assert.AnError }
	p.prepare("a")
	p.unprepare("a")
	p.use("b")
	p.scan()
	assert.Equal(t, []string{"a" + missing, "b" + missing}, p.published())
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
	assert.Equal(t, []string{"a" + missing}, p.settled())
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
	n.awaitPublished("a", "b"+missing)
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
	p.awaitPublished("a" + missing)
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
	assert.Equal(t, []string{"a" + missing}, n.published())
}
