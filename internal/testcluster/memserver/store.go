package memserver

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes/scheme"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/utils/ptr"
)

// A generated name is a prefix and a random suffix of these lengths, at most.
const prefixLength, suffixLength = 58, 5

var (
	sliceResource = resourceapi.Resource("resourceslices")
	sliceType     = metav1.TypeMeta{APIVersion: resourceapi.SchemeGroupVersion.String(), Kind: "ResourceSlice"}
)

// apply executes a request, under the lock.
func (s *Server) apply(r Request) (runtime.Object, error) {
	switch {
	case r.forNode && s.node == nil:
		return nil, apierrors.NewNotFound(corev1.Resource("nodes"), r.Name)
	case r.forNode:
		return s.node, nil
	case r.Verb == "list", r.Verb == "deletecollection":
		return s.applyToAll(r)
	case r.Verb == "create":
		return s.create(r)
	}
	switch old := s.slices[r.Name]; {
	case old == nil:
		return nil, apierrors.NewNotFound(sliceResource, r.Name)
	case r.Verb == "update":
		return s.update(r.Slice.DeepCopy(), old, r.DryRun)
	case r.Verb == "patch":
		return s.patch(r, old)
	case r.Verb == "delete":
		return s.delete(r, old)
	default:
		return old, nil
	}
}

func (s *Server) applyToAll(r Request) (runtime.Object, error) {
	matches, err := s.rules.Selector(r.FieldSelector, r.LabelSelector)
	if err != nil {
		return nil, err
	}
	list := &resourceapi.ResourceSliceList{ListMeta: metav1.ListMeta{ResourceVersion: s.version()}, Items: s.list(matches)}
	if r.Verb == "deletecollection" {
		for _, item := range list.Items {
			if _, err := s.delete(r, s.slices[item.Name]); err != nil {
				return nil, err
			}
		}
	}
	return list, nil
}

func (s *Server) create(r Request) (runtime.Object, error) {
	slice := r.Slice.DeepCopy()
	if prefix := slice.GenerateName; slice.Name == "" && prefix != "" {
		for slice.Name == "" || s.slices[slice.Name] != nil {
			slice.Name = prefix[:min(len(prefix), prefixLength)] + rand.String(suffixLength)
		}
	}
	if err := s.rules.Admit(slice, nil); err != nil {
		return nil, err
	}
	// Storage refuses this, and a dry run does not get there. A test may still plant a copy with Apply.
	if slice.ResourceVersion != "" && slice.ResourceVersion != "0" && !r.DryRun && r.raw != nil {
		message := fmt.Sprintf("slice %q of pool %q cannot be created with a resourceVersion", slice.Name, slice.Spec.Pool.Name)
		return nil, &apierrors.StatusError{ErrStatus: metav1.Status{Status: metav1.StatusFailure, Code: http.StatusInternalServerError, Message: message}}
	}
	if s.slices[slice.Name] != nil {
		return nil, apierrors.NewAlreadyExists(sliceResource, slice.Name)
	}
	if !r.DryRun {
		s.commit(watch.Added, slice)
	}
	return slice, nil
}

func (s *Server) update(slice, old *resourceapi.ResourceSlice, dryRun bool) (runtime.Object, error) {
	// What the client leaves out is no precondition.
	slice.TypeMeta, slice.UID, slice.ResourceVersion = sliceType, cmp.Or(slice.UID, old.UID), cmp.Or(slice.ResourceVersion, old.ResourceVersion)
	if err := check(metav1.Preconditions{UID: &slice.UID, ResourceVersion: &slice.ResourceVersion}, old); err != nil {
		return nil, err
	}
	if err := s.rules.Admit(slice, old); err != nil {
		return nil, err
	}
	if !dryRun && !equality.Semantic.DeepEqual(old, slice) {
		s.commit(watch.Modified, slice)
	}
	return slice, nil
}

// patch has client-go's fake work out the patched slice, and stores it like an update.
func (s *Server) patch(r Request, old *resourceapi.ResourceSlice) (runtime.Object, error) {
	if r.patchType == types.ApplyPatchType {
		return nil, apierrors.NewMethodNotSupported(sliceResource, "server-side apply")
	}
	scratch := clienttesting.NewObjectTracker(scheme.Scheme, scheme.Codecs.UniversalDecoder())
	if err := scratch.Add(old); err != nil {
		return nil, apierrors.NewInternalError(err)
	}
	action := clienttesting.NewRootPatchAction(sliceResource.WithVersion("v1"), r.Name, r.patchType, r.patch)
	_, patched, err := clienttesting.ObjectReaction(scratch)(action)
	if err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	return s.update(patched.(*resourceapi.ResourceSlice), old, r.DryRun)
}

func (s *Server) delete(r Request, old *resourceapi.ResourceSlice) (runtime.Object, error) {
	if err := check(r.Preconditions, old); err != nil {
		return nil, err
	}
	slice := old.DeepCopy()
	if !r.DryRun {
		s.commit(watch.Deleted, slice)
	}
	return slice, nil
}

func check(p metav1.Preconditions, stored *resourceapi.ResourceSlice) error {
	if ptr.Deref(p.UID, stored.UID) != stored.UID || ptr.Deref(p.ResourceVersion, stored.ResourceVersion) != stored.ResourceVersion {
		return apierrors.NewConflict(sliceResource, stored.Name, errors.New("outdated"))
	}
	return nil
}

// commit makes a write visible. The slice must not change afterwards.
func (s *Server) commit(eventType watch.EventType, slice *resourceapi.ResourceSlice) {
	slice.TypeMeta, slice.ResourceVersion = sliceType, strconv.Itoa(len(s.events)+2)
	slice.UID = cmp.Or(slice.UID, types.UID(fmt.Sprintf("uid-%d-%s", s.restores, slice.ResourceVersion)))
	change := event{before: s.slices[slice.Name], object: encode(slice)}
	if eventType == watch.Deleted {
		delete(s.slices, slice.Name)
	} else {
		s.slices[slice.Name], change.after = slice, slice
	}
	s.events = append(s.events, change)
	if s.observe != nil {
		s.observe(eventType, slice)
	}
	s.wake()
}

func (s *Server) version() string { return strconv.Itoa(len(s.events) + 1) }

func (s *Server) list(matches func(*resourceapi.ResourceSlice) bool) []resourceapi.ResourceSlice {
	var items []resourceapi.ResourceSlice
	for _, name := range slices.Sorted(maps.Keys(s.slices)) {
		if matches(s.slices[name]) {
			items = append(items, *s.slices[name].DeepCopy())
		}
	}
	return items
}
