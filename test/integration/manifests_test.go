package integration

import (
	"bytes"
	"context"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kindconfig "sigs.k8s.io/kind/pkg/apis/config/v1alpha4"

	"github.com/slicekeeper/slicekeeper/test/integration/stage"
)

func TestTheManifestsApply(t *testing.T) {
	t.Parallel()
	needsMinor(t, 34, "resource.k8s.io/v1")
	installation := must(stage.Install(t.Context(), shared.Config))(t)
	t.Cleanup(func() { assert.NoError(t, installation.Uninstall(context.Background())) })
	plugin := must(shared.Client.AppsV1().DaemonSets(stage.Namespace).Get(t.Context(), "node", metav1.GetOptions{}))(t)

	quota := must(shared.Client.CoreV1().ResourceQuotas(stage.Namespace).Get(t.Context(), "critical-pods", metav1.GetOptions{}))(t)
	assert.Equal(t, []string{plugin.Spec.Template.Spec.PriorityClassName}, quota.Spec.ScopeSelector.MatchExpressions[0].Values)
}

func TestKindCanReadItsClusterConfig(t *testing.T) {
	decoder := yaml.NewDecoder(bytes.NewReader(must(os.ReadFile("kind.yaml"))(t)))
	decoder.KnownFields(true)
	var cluster kindconfig.Cluster
	require.NoError(t, decoder.Decode(&cluster))
	workers := slices.DeleteFunc(cluster.Nodes, func(node kindconfig.Node) bool { return node.Role != kindconfig.WorkerRole })
	require.Len(t, workers, 2)
	assert.NotEmpty(t, workers[0].Labels[stage.RackLabel])
}
