package realnode

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slicekeeper/slicekeeper/test/integration/stage"
)

// condition returns the zero value if the Node lacks the driver's.
func (s *story) condition(t *testing.T) corev1.NodeCondition {
	for _, c := range must(s.Client.CoreV1().Nodes().Get(s.ctx, s.node, metav1.GetOptions{}))(t).Status.Conditions {
		if c.Type == stage.Driver+"/DevicesReady" {
			return c
		}
	}
	return corev1.NodeCondition{}
}

func (s *story) awaitCondition(t *testing.T, want corev1.ConditionStatus) (c corev1.NodeCondition) {
	s.await(t, "the condition to be "+string(want), func() bool { c = s.condition(t); return c.Status == want })
	return c
}

// followCondition relies on the time of the last transition, which any flap would move.
func (s *story) followCondition(t *testing.T) {
	before := s.awaitCondition(t, corev1.ConditionTrue)
	assert.True(t, s.pool(t).Complete())
	s.kill(t, s.plugin(t))
	s.replace(t)
	after := s.condition(t)
	assert.Equal(t, corev1.ConditionTrue, after.Status)
	assert.Equal(t, before.LastTransitionTime, after.LastTransitionTime)

	undo := s.registerTwice(t, s.plugin(t))
	assert.Contains(t, s.awaitCondition(t, corev1.ConditionFalse).Message, "not registered with the kubelet")
	undo()
	s.awaitCondition(t, corev1.ConditionTrue)
	assert.True(t, s.pool(t).Complete(), "the condition is ahead of the slices")
}
