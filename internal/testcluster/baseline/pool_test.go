package baseline

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func exportedBy(node, pool string) resourceapi.ResourceSlice {
	return resourceapi.ResourceSlice{
		ObjectMeta: metav1.ObjectMeta{OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: node, Controller: new(true)}}},
		Spec:       spec{Driver: "d.example", Pool: resourceapi.ResourcePool{Name: pool, ResourceSliceCount: 1}, AllNodes: new(true)},
	}
}

func localTo(node, pool string) resourceapi.ResourceSlice {
	slice := exportedBy(node, pool)
	slice.Spec.NodeName, slice.Spec.AllNodes = &node, nil
	return slice
}

func TestSelectReadsOneNodeAsAnother(t *testing.T) {
	type stored = []resourceapi.ResourceSlice
	for name, test := range map[string]struct {
		saved     stored
		published resourceapi.ResourceSlice
	}{
		"the node's name twice":           {stored{localTo("node", "node-node")}, localTo("worker", "node-worker")},
		"the node's name within another":  {stored{localTo("node", "nodes.example/node")}, localTo("worker", "nodes.example/worker")},
		"the node's name in a fixed name": {stored{localTo("node", "node-local")}, localTo("worker", "node-local")},
		"pools that several nodes export": {stored{exportedBy("node", "node-nvme"), exportedBy("other", "other-nvme")}, exportedBy("worker", "worker-nvme")},
	} {
		t.Run(name, func(t *testing.T) {
			published := Pools(stored{test.published}, "worker")
			selected, err := Select(test.saved, "node", published, "worker")
			require.NoError(t, err)
			assert.Equal(t, published, selected)
		})
	}
}
