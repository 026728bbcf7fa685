package statusz_test

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"

	resourceapi "k8s.io/api/resource/v1"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/slicekeeper/slicekeeper/filter"
	"github.com/slicekeeper/slicekeeper/internal/testcluster/fixture"
	"github.com/slicekeeper/slicekeeper/resourceslice"
	"github.com/slicekeeper/slicekeeper/statusz"
)

func get(c *resourceslice.Controller, target, accept string) *httptest.ResponseRecorder {
	request, response := httptest.NewRequest(http.MethodGet, target, nil), httptest.NewRecorder()
	request.Header.Set("Accept", accept)
	statusz.Handler(c).ServeHTTP(response, request)
	return response
}

func TestThePageTellsOfRulesAndOfWhatIsWithheld(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rules, err := filter.New(filter.Options{DriverName: "d.example", Defaults: []filter.Rule{
			{Name: "spare", Action: filter.ActionWithhold, Devices: []string{"s0-1"}},
			{Name: "typo", Action: filter.ActionWithhold, Match: `device.attributes["d.example"].numa == "0"`},
		}})
		require.NoError(t, err)
		c, err := resourceslice.StartController(t.Context(), resourceslice.Options{
			DriverName: "d.example", KubeClient: fake.NewSimpleClientset(), Filter: rules, Resources: fixture.Only("p", fixture.SharedPool(1, 2)),
		})
		require.NoError(t, err)
		defer c.Stop()
		require.NoError(t, c.Wait(t.Context()))

		assert.Equal(t, `Warning: the driver's defaults: rule "typo": numa is an int, compared with a string
Pool p: Published, 1 of 2 devices
  s0-1: withheld by rule "spare" from the driver's defaults
Rule spare: Withhold, from the driver's defaults
  matches in p: s0-1
Rule typo: Withhold, from the driver's defaults
  matches nothing
`, get(c, "/", "*/*").Body.String())

		for _, response := range []*httptest.ResponseRecorder{get(c, "/?format=json", ""), get(c, "/", "application/json")} {
			assert.Equal(t, "application/json", response.Header().Get("Content-Type"))
			assert.JSONEq(t, `{
				"warnings": ["the driver's defaults: rule \"typo\": numa is an int, compared with a string"],
				"pools": [{"name": "p", "state": "Published", "since": "2000-01-01T00:00:00Z", "generation": 1, "devicesWanted": 2, "devicesPublished": 1, "devicesOffered": 1,
					"heldBack": [{"device": "s0-1", "reason": "withheld by rule \"spare\" from the driver's defaults"}]}],
				"rules": [
					{"name": "spare", "source": "the driver's defaults", "action": "Withhold", "matches": {"p": ["s0-1"]}},
					{"name": "typo", "source": "the driver's defaults", "action": "Withhold", "matches": {}}]}`, response.Body.String())
		}
		assert.Equal(t, http.StatusBadRequest, get(c, "/?format=xml", "").Code)
	})
}

func TestThePageTellsOfErrors(t *testing.T) {
	c, err := resourceslice.New(resourceslice.Options{DriverName: "d.example", KubeClient: fake.NewSimpleClientset()})
	require.NoError(t, err)
	assert.Equal(t, "Error: "+resourceslice.ErrNotStarted.Error()+"\nNo pools\n", get(c, "/", "").Body.String())

	require.Error(t, c.UpdatePool("p", fixture.Pool(1, 1)))
	assert.Contains(t, get(c, "/", "").Body.String(), "Pool p: Failed, 0 of 1 devices\n  Error: pool \"p\" is invalid")
}

func TestThePageTellsOfSickAndLostHardware(t *testing.T) {
	c, err := resourceslice.StartController(t.Context(), resourceslice.Options{
		DriverName: "d.example", KubeClient: fake.NewSimpleClientset(), Resources: fixture.Only("p", fixture.SharedPool(1, 3)),
	})
	require.NoError(t, err)
	defer c.Stop()
	require.NoError(t, c.Wait(t.Context()))
	require.NoError(t, c.UpdatePool("p", fixture.SharedPool(1, 2)))
	require.NoError(t, c.SetDeviceTaint("p", "s0-1", resourceapi.DeviceTaint{Key: "xid", Value: "48", Effect: resourceapi.DeviceTaintEffectNoExecute}))
	require.NoError(t, c.Wait(t.Context()))
	c.ReportScan(errors.New("no NVML"))

	assert.Equal(t, `Error: the driver cannot scan its devices: no NVML
Pool p: Published, 2 of 2 devices, 1 on offer
  s0-1: tainted xid=48:NoExecute by the driver's SetDeviceTaint
No longer found in p: s0-2
`, get(c, "/", "").Body.String())
}
