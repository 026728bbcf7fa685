package realnode

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/slicekeeper/slicekeeper/test/integration/stage"
)

// repairLater has a script run when the story ends. It must do no harm if a chapter has done its work.
func (s *story) repairLater(script string) {
	s.repairs = append(s.repairs, func() error {
		_, err := s.run(script)
		return err
	})
}

// create creates an object that lasts until the story ends.
func (s *story) create(t *testing.T, object client.Object) {
	c := must(client.New(s.Config, client.Options{}))(t)
	require.NoError(t, c.Create(s.ctx, object))
	s.repairs = append(s.repairs, func() error { return client.IgnoreNotFound(c.Delete(s.ctx, object)) })
}

// cleanUp leaves the cluster as the story found it, also if a chapter has failed.
func (s *story) cleanUp(t *testing.T) {
	for _, repair := range slices.Backward(s.repairs) {
		assert.NoError(t, repair())
	}
	if s.installation != nil {
		s.uninstall(t)
	}
}

func (s *story) uninstall(t *testing.T) {
	// Workloads go first, since the kubelet cannot end a pod without its plugin.
	pods, workloads := s.Client.CoreV1().Pods(stage.Namespace), metav1.ListOptions{LabelSelector: "!app.kubernetes.io/name"}
	require.NoError(t, pods.DeleteCollection(s.ctx, metav1.DeleteOptions{}, workloads))
	if !s.eventually(func() bool { return len(must(pods.List(s.ctx, workloads))(t).Items) == 0 }) {
		t.Error("Some workloads do not end, and are deleted by force")
		require.NoError(t, pods.DeleteCollection(s.ctx, *metav1.NewDeleteOptions(0), workloads))
	}

	require.NoError(t, s.installation.Uninstall(s.ctx))
	s.installation = nil
	s.await(t, "the plugin to go", func() bool { return len(s.plugins(t)) == 0 })
	// The kubelet gives a plugin 30 seconds to come back.
	s.await(t, "the slices to go", func() bool { return len(s.slices(t, "")) == 0 })
	s.await(t, "the namespace to go", func() bool {
		_, err := s.Client.CoreV1().Namespaces().Get(s.ctx, stage.Namespace, metav1.GetOptions{})
		return apierrors.IsNotFound(err)
	})
	// Saved claims and reports would outlast the driver.
	s.sh(t, "rm -rf %s", stateDir)
}
