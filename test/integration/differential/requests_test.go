package differential

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	resourceclient "k8s.io/client-go/kubernetes/typed/resource/v1"

	"github.com/slicekeeper/slicekeeper/internal/testcluster/fixture"
)

// compareRequests covers what does not depend on a slice's content.
func (p pair) compareRequests(t *testing.T) {
	assert.Equal(t, p.transcript(t, p.actual), p.transcript(t, p.model))
}

// transcript makes a series of requests, and returns what came of each. It leaves no slice behind.
func (p pair) transcript(t *testing.T, c resourceclient.ResourceSliceInterface) (lines []string) {
	ctx := t.Context()
	note := func(what string, err error) {
		lines = append(lines, fmt.Sprintf("%s: failed=%t %s", what, err != nil, apierrors.ReasonForError(err)))
	}
	list := func(options metav1.ListOptions) {
		list, err := c.List(ctx, options)
		what := fmt.Sprintf("list %q %q", options.FieldSelector, options.LabelSelector)
		for _, item := range list.Items {
			what += fmt.Sprintf(" %s/%d", item.Name, item.Generation)
		}
		note(what, err)
	}
	create := func(name string, node *string, dryRun ...string) *resourceapi.ResourceSlice {
		spec := resourceapi.ResourceSliceSpec{Driver: driver, NodeName: node, Pool: resourceapi.ResourcePool{Name: name, ResourceSliceCount: 1}}
		if node == nil {
			spec.AllNodes = new(true)
		}
		slice, err := c.Create(ctx, &resourceapi.ResourceSlice{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"l": "v"}}, Spec: spec}, metav1.CreateOptions{DryRun: dryRun})
		note("create "+name, err)
		return slice
	}
	update := func(what string, slice *resourceapi.ResourceSlice, change func(*resourceapi.ResourceSlice)) {
		changed := slice.DeepCopy()
		change(changed)
		stored, err := c.Update(ctx, changed, metav1.UpdateOptions{})
		note(fmt.Sprintf("update %s, same version=%t", what, stored.ResourceVersion == slice.ResourceVersion), err)
	}

	a := create("a", new("node"))
	w, err := c.Watch(ctx, metav1.ListOptions{ResourceVersion: a.ResourceVersion, FieldSelector: "spec.nodeName=node", LabelSelector: "l=v"})
	require.NoError(t, err)
	defer w.Stop()
	b, last := create("b", nil), create("last", new("node"))
	create("a", nil)
	create("dry", new("node"), metav1.DryRunAll)

	for _, options := range []metav1.CreateOptions{{DryRun: dryRun}, {}} {
		copied := a.DeepCopy()
		copied.Name = "copy"
		_, err = c.Create(ctx, copied, options)
		note("create with a version", err)
	}

	update("nothing", a, func(*resourceapi.ResourceSlice) {})
	update("devices", a, func(s *resourceapi.ResourceSlice) { s.Spec.Devices = fixture.Devices("d", 1) })
	update("an old version", a, func(s *resourceapi.ResourceSlice) { s.Spec.Pool.Generation++ })
	update("any version", a, func(s *resourceapi.ResourceSlice) { s.ResourceVersion, s.UID = "", "" })
	update("another UID", b, func(s *resourceapi.ResourceSlice) { s.UID = "other" })
	update("the pool", b, func(s *resourceapi.ResourceSlice) { s.Spec.Pool.Name = "other" })
	update("a missing slice", b, func(s *resourceapi.ResourceSlice) { s.Name, s.UID = "missing", "" })
	for _, patch := range []string{`{"metadata":{"labels":{"l":"w"}}}`, `{"metadata":{"labels":{"l":"v"}}}`, `{"spec":{"pool":{"generation":-1}}}`} {
		_, err = c.Patch(ctx, "a", types.MergePatchType, []byte(patch), metav1.PatchOptions{})
		note("patch "+patch, err)
	}
	for _, name := range []string{"a", "dry"} {
		_, err = c.Get(ctx, name, metav1.GetOptions{})
		note("get "+name, err)
	}

	selectors := []string{"", "spec.nodeName=node", "spec.nodeName=", "spec.driver=" + driver + ",metadata.name!=a", "spec.driver=other", "spec.pool.name=b", "spec.other=x"}
	for _, selector := range selectors {
		list(metav1.ListOptions{FieldSelector: selector})
	}
	list(metav1.ListOptions{LabelSelector: "l!=v"})

	note("delete another UID", c.Delete(ctx, "a", *metav1.NewPreconditionDeleteOptions("other")))
	note("delete an old version", c.Delete(ctx, "a", *metav1.NewRVDeletionPrecondition(a.ResourceVersion)))
	note("delete as a dry run", c.Delete(ctx, "a", metav1.DeleteOptions{DryRun: dryRun}))
	note("delete a missing slice", c.Delete(ctx, "missing", metav1.DeleteOptions{}))
	note("delete others", c.DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{FieldSelector: "spec.nodeName="}))
	list(metav1.ListOptions{})
	note("delete", c.Delete(ctx, "a", *metav1.NewPreconditionDeleteOptions(string(a.UID))))
	note("delete the last", c.Delete(ctx, "last", *metav1.NewRVDeletionPrecondition(last.ResourceVersion)))

	for event := range w.ResultChan() {
		slice, ok := event.Object.(*resourceapi.ResourceSlice)
		require.True(t, ok, "%v", event.Object)
		if lines = append(lines, fmt.Sprint("event ", event.Type, " ", slice.Name)); event.Type == "DELETED" && slice.Name == "last" {
			break
		}
	}
	return lines
}
