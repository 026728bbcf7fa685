package integration

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/slicekeeper/slicekeeper/internal/kube/conditionname"
	"github.com/slicekeeper/slicekeeper/test/integration/controlplane"
	"github.com/slicekeeper/slicekeeper/test/integration/stage"
)

// conditionReason returns that of the example driver's condition, or nothing.
func (s *story) conditionReason(t *testing.T, node string) string {
	for _, condition := range must(s.Client.CoreV1().Nodes().Get(s.ctx, node, metav1.GetOptions{}))(t).Status.Conditions {
		if condition.Type == conditionname.Type(stage.Driver) {
			return condition.Reason
		}
	}
	return ""
}

func (s *story) awaitCondition(t *testing.T, node, reason string) {
	require.Eventually(t, func() bool { return s.conditionReason(t, node) == reason }, timeout, poll, reason)
}

func (s *story) condition(t *testing.T) {
	s.awaitCondition(t, "a", "DevicesOnOffer")
	s.awaitCondition(t, "b", "DevicesOnOffer")

	asPlugin := must(controlplane.Connect(s.hostPlugin.Kubeconfig))(t).Client.CoreV1().Nodes()
	try := func(node, patch string) error {
		_, err := asPlugin.Patch(s.ctx, node, types.StrategicMergePatchType, []byte(patch), metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}}, "status")
		return err
	}
	condition := func(fields string) string { return `{"status":{"conditions":[{` + fields + `}]}}` }
	own := fmt.Sprintf(`"type":%q`, conditionname.Type(stage.Driver))

	assert.NoError(t, try("a", condition(own+`,"status":"False"`)))
	assert.ErrorContains(t, try("b", condition(own+`,"status":"False"`)), "its own node")
	assert.ErrorContains(t, try("a", condition(`"type":"Ready","status":"False"`)), "its own condition")
	assert.ErrorContains(t, try("a", condition(`"type":"Other","status":"True"`)), "its own condition")
	for _, patch := range []string{
		`{"metadata":{"labels":{"tier":"gold"}}}`,
		`{"metadata":{"labels":null}}`,
		`{"metadata":{"annotations":{"a":"b"}}}`,
		`{"status":{"capacity":{"cpu":"999"}}}`,
		`{"status":{"addresses":[{"type":"Hostname","address":"other"}]}}`,
	} {
		assert.ErrorContains(t, try("a", patch), "nothing in a node but", patch)
	}

	// This is what the manual gives for after an uninstall.
	must(s.Client.CoreV1().Nodes().PatchStatus(s.ctx, "a", []byte(condition(own+`,"$patch":"delete"`))))(t)
	assert.Empty(t, s.conditionReason(t, "a"))
}
