package kubectl

import (
	"testing"

	"github.com/stretchr/testify/assert"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"

	"github.com/slicekeeper/slicekeeper/internal/kubectl/taintrule"
	"github.com/slicekeeper/slicekeeper/internal/testcluster/fixture"
)

func TestEachDeviceHasItsStateAndWhatCausesIt(t *testing.T) {
	shared := func(name string) resourceapi.Device {
		device := fixture.Device(name)
		device.AllowMultipleAllocations = new(true)
		return device
	}
	share := func(name, device, memory string) *resourceapi.ResourceClaim {
		return with(claim(name, device), func(c *resourceapi.ResourceClaim) {
			result := &c.Status.Allocation.Devices.Results[0]
			result.ShareID = new(types.UID(name))
			result.ConsumedCapacity = map[resourceapi.QualifiedName]resource.Quantity{"memory": resource.MustParse(memory)}
		})
	}
	monitor := with(claim("monitor", "x"), func(c *resourceapi.ResourceClaim) { c.Status.Allocation.Devices.Results[0].AdminAccess = new(true) })
	path := dump(t, node("a"), withCounters(slice("a", 1, 2)),
		slice("a", 1, 2, fixture.Partition("whole", "gpu", 2, 2), fixture.Partition("half-0", "gpu", 2, 1), fixture.Partition("half-1", "gpu", 2, 1),
			shared("roomy"), shared("full"), tainted("sick", "xid"), x, y),
		claim("job", "half-0"), share("one", "roomy", "8Gi"), share("two", "full", "16Gi"), claim("old", "gone"), monitor,
		cordon("y"), rule("r", taintrule.Names{Device: "half-0"}))

	output, status := execute(t, "", "devices", "a", "-f", path)
	assert.Zero(t, status)
	assert.Equal(t, `DRIVER     POOL  DEVICE  STATE              BY
d.example  p     whole   Blocked            half-0
d.example  p     half-0  InUse,Tainted      claim ns/job (pod ns/job); k=v:NoSchedule from DeviceTaintRule r
d.example  p     half-1  Free               <none>
d.example  p     roomy   Shared             claim ns/one (pod ns/one)
d.example  p     full    InUse              claim ns/two (pod ns/two)
d.example  p     sick    Tainted            xid:NoSchedule from the driver
d.example  p     x       Free               claim ns/monitor with admin access (pod ns/monitor)
d.example  p     y       Cordoned           cordon of y: new fan
d.example  p     gone    InUse,Unpublished  claim ns/old (pod ns/old)
`, output)

	output, _ = execute(t, "", "devices", "idle", "-f", path)
	assert.Equal(t, "No devices found.\n", output)
	output, status = execute(t, "", "devices", "aa", "-f", path)
	assert.Equal(t, 1, status)
	assert.Contains(t, output, `there is no Node called "aa"`)
}

func TestNoDeviceIsCalledFreeInDoubt(t *testing.T) {
	output, _ := execute(t, "", "devices", "-f", bareDump(t, slice("a", 1, 1, x)))
	assert.Contains(t, words(output), "x Unknown")
	output, _ = execute(t, "", "devices", "-f", dump(t, node("a"), slice("a", 1, 2, x)))
	assert.Contains(t, words(output), "x Unusable Incomplete")
}
