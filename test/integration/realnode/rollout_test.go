package realnode

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/slicekeeper/slicekeeper/internal/testcluster/fixture"
	"github.com/slicekeeper/slicekeeper/test/integration/judge"
	"github.com/slicekeeper/slicekeeper/test/integration/stage"
)

// takeoverDelay is how long a newer pod may fail to write before the older one does.
const takeoverDelay = 5 * time.Second

func (s *story) patchPlugins(t *testing.T, kind types.PatchType, patch string) {
	must(s.Client.AppsV1().DaemonSets(stage.Namespace).Patch(s.ctx, "node", kind, []byte(patch), metav1.PatchOptions{}))(t)
}

// replace rolls out the same plugin again.
func (s *story) replace(t *testing.T) {
	old := s.plugin(t)
	s.patchPlugins(t, types.MergePatchType, fmt.Sprintf(`{"spec":{"template":{"metadata":{"annotations":{"replaces":%q}}}}}`, old.Name))
	s.awaitSuccessor(t, old)
}

func (s *story) awaitSuccessor(t *testing.T, old corev1.Pod) {
	s.await(t, "the old pod to go", func() bool {
		return !slices.ContainsFunc(s.plugins(t), func(pod corev1.Pod) bool { return pod.UID == old.UID })
	})
	s.plugin(t)
}

func (s *story) roll(t *testing.T) {
	writes := s.record(t)
	s.replace(t)
	assert.Empty(t, writes())
	s.awaitHealth(t, corev1.ResourceHealthStatusUnhealthy)
}

// disagree holds two pods side by side, of which the newer publishes GPUs instead of CPUs.
func (s *story) disagree(t *testing.T) {
	old := s.plugin(t)
	s.patchPlugins(t, types.JSONPatchType, `[
		{"op": "add", "path": "/spec/minReadySeconds", "value": 3600},
		{"op": "add", "path": "/spec/updateStrategy/rollingUpdate/maxSurge", "value": "100%"},
		{"op": "add", "path": "/spec/template/spec/containers/0/args/-", "value": "-inventory=/etc/inventories/gpus.yaml"}]`)
	var pods []corev1.Pod
	s.await(t, "two ready plugins", func() bool { pods = s.plugins(t); return len(pods) == 2 && ready(pods[0]) && ready(pods[1]) })
	require.NotNil(t, s.device(t, "gpu-0"))

	writes := s.record(t)
	time.Sleep(10 * time.Second)
	require.Empty(t, writes())
	assert.True(t, passes(s.get(old, "/readyz")))

	s.kill(t, pods[1])
	s.await(t, "the older pod to take over", func() bool {
		return slices.ContainsFunc(writes(), func(e judge.Event) bool {
			return e.Pool.Complete() && slices.Contains(fixture.Names(e.Pool.Devices()), "cpu-0")
		})
	})
	s.await(t, "the newer pod to take over again", func() bool { return s.device(t, "gpu-0") != nil })

	s.patchPlugins(t, types.MergePatchType, `{"spec":{"minReadySeconds":0}}`)
	s.awaitSuccessor(t, old)
	assert.Contains(t, s.finish(t, s.submit(t, "gpu", stage.GPU(0, "whole"))), "DEVICE_GPU_0=")
}

// stall rolls out a plugin that may read slices but not write them, and then rolls it back.
func (s *story) stall(t *testing.T) {
	const reader = "example-driver-reader"
	s.create(t, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: reader, Namespace: stage.Namespace}})
	s.create(t, &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: reader}, Rules: []rbacv1.PolicyRule{{
		APIGroups: []string{corev1.GroupName, resourceapi.GroupName},
		Resources: []string{"nodes", "configmaps", "resourceslices", "resourceclaims"},
		Verbs:     []string{"get", "list", "watch"},
	}}})
	s.create(t, &rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: reader},
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: reader},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Name: reader, Namespace: stage.Namespace}},
	})
	rollOut := func(account string, minReadySeconds int) {
		s.patchPlugins(t, types.MergePatchType, fmt.Sprintf(`{"spec":{
			"minReadySeconds": %d, "updateStrategy": {"rollingUpdate": {"maxSurge": "100%%"}},
			"template": {"spec": {"serviceAccountName": %q}}}}`, minReadySeconds, account))
	}

	old := s.plugin(t)
	s.addLink(t)
	rollOut(reader, 3600)
	// With nothing to write yet, the newer pod takes over.
	s.await(t, "two ready plugins", func() bool { pods := s.plugins(t); return len(pods) == 2 && ready(pods[1]) })

	s.sh(t, "ip link set %s down", link)
	broke := time.Now()
	s.await(t, "the older pod to write the bad news", func() bool { return s.taint(t, linkTaint) != nil })
	assert.WithinDuration(t, broke, time.Now(), takeoverDelay+3*scans)
	s.wipe(t)
	assert.NotNil(t, s.taint(t, linkTaint))

	s.holdSteady(t, func() {
		rollOut(old.Spec.ServiceAccountName, 0)
		assert.Equal(t, old.UID, s.plugin(t).UID)
	})
	s.deleteLink(t)
}
