package memserver

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"path"
	"slices"
	"strings"
	"time"

	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
)

// Request is one request.
type Request struct {
	// Verb is create, update, patch, delete, deletecollection, list, watch, or
	// get. The library gets nothing but its Node.
	Verb   string
	DryRun bool
	Name   string
	// FieldSelector and LabelSelector are applied by the server's rules.
	FieldSelector, LabelSelector string
	// Slice is the body of a create or an update.
	Slice *resourceapi.ResourceSlice
	// Preconditions are those of a delete.
	Preconditions metav1.Preconditions
	At            time.Time

	forNode   bool
	patchType types.PatchType
	patch     []byte
	raw       *http.Request
}

// IsWrite reports whether the request tries to change something.
func (r Request) IsWrite() bool {
	return !r.DryRun && slices.Contains([]string{"create", "update", "patch", "delete", "deletecollection"}, r.Verb)
}

// IsFullList reports whether the request is a list that is not limited to one name.
func (r Request) IsFullList() bool {
	_, named := fields.ParseSelectorOrDie(r.FieldSelector).RequiresExactMatch(metav1.ObjectNameField)
	return r.Verb == "list" && !named
}

// Cancelled is closed when the client gives up.
func (r Request) Cancelled() <-chan struct{} { return r.raw.Context().Done() }

func parse(raw *http.Request) (r Request, err error) {
	query := raw.URL.Query()
	r = Request{
		Name: path.Base(raw.URL.Path), DryRun: query.Has("dryRun"), At: time.Now(), raw: raw,
		FieldSelector: query.Get("fieldSelector"), LabelSelector: query.Get("labelSelector"),
	}
	collection := strings.HasSuffix(raw.URL.Path, "/v1/resourceslices")
	switch {
	case strings.Contains(raw.URL.Path, "/nodes/"):
		r.Verb, r.forNode = "get", true
	case !strings.Contains(raw.URL.Path, "/v1/resourceslices"):
		err = fmt.Errorf("%s is not served by the in-memory server", raw.URL.Path)
	case query.Has("watch"):
		r.Verb = "watch"
	case raw.Method == http.MethodGet && collection:
		r.Verb = "list"
	case raw.Method == http.MethodGet:
		r.Verb = "get"
	case raw.Method == http.MethodPatch:
		r.Verb, r.patchType = "patch", types.PatchType(raw.Header.Get("Content-Type"))
		r.patch, err = io.ReadAll(raw.Body)
	case raw.Method == http.MethodDelete:
		var options metav1.DeleteOptions
		err = json.NewDecoder(raw.Body).Decode(&options)
		r.Verb, r.DryRun, r.Preconditions = "delete", len(options.DryRun) > 0, ptr.Deref(options.Preconditions, metav1.Preconditions{})
		if collection {
			r.Verb = "deletecollection"
		}
	default:
		r.Slice = &resourceapi.ResourceSlice{}
		err = json.NewDecoder(raw.Body).Decode(r.Slice)
		r.Verb, r.Name = map[string]string{http.MethodPost: "create", http.MethodPut: "update"}[raw.Method], r.Slice.Name
	}
	return r, err
}
