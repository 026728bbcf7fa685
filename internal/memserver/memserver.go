// Package memserver is an API server for ResourceSlices and Nodes that lives
// behind an http.RoundTripper. It lets tests of timing run a real clientset,
// with its rate limiter and retries, inside a synctest bubble.
//
// It has resource versions, preconditions, dry runs and watches, and no
// validation. Claims about real servers are tested in test/integration.
package memserver

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"
)

var sliceResource = resourceapi.Resource("resourceslices")

// Request is one request.
type Request struct {
	// Verb is create, update, delete, list, watch, or get for the Node.
	Verb   string
	DryRun bool
	Name   string
	// FieldSelector is that of a list or a watch. The server does not apply it.
	FieldSelector string
	// Slice is the body of a create or an update.
	Slice *resourceapi.ResourceSlice
	// Preconditions are those of a delete.
	Preconditions metav1.Preconditions
	At            time.Time

	raw *http.Request
}

// IsWrite reports whether the request tries to change something.
func (r Request) IsWrite() bool {
	return !r.DryRun && slices.Contains([]string{"create", "update", "delete"}, r.Verb)
}

// IsFullList reports whether the request is a list that is not limited to one name.
func (r Request) IsFullList() bool {
	_, named := fields.ParseSelectorOrDie(r.FieldSelector).RequiresExactMatch(metav1.ObjectNameField)
	return r.Verb == "list" && !named
}

// Cancelled is closed when the client gives up.
func (r Request) Cancelled() <-chan struct{} { return r.raw.Context().Done() }

// Server is safe for concurrent use.
type Server struct {
	mu       sync.Mutex
	slices   map[string]*resourceapi.ResourceSlice
	node     *corev1.Node
	events   []metav1.WatchEvent // The resource version is the index plus two.
	changed  chan struct{}
	stalled  bool
	timeouts bool
	restores int
	watches  []io.Closer
	requests []Request
	admit    func(Request) error
	observe  func(watch.EventType, *resourceapi.ResourceSlice)
}

// New returns a server that has one Node, which answers to any name.
func New() *Server {
	return &Server{slices: map[string]*resourceapi.ResourceSlice{}, changed: make(chan struct{}), node: &corev1.Node{ObjectMeta: metav1.ObjectMeta{UID: "node"}}}
}

// Client returns a clientset. A negative qps turns its rate limit off.
func (s *Server) Client(qps float32, burst int) kubernetes.Interface {
	return kubernetes.NewForConfigOrDie(&rest.Config{Transport: s, QPS: qps, Burst: burst, ContentConfig: rest.ContentConfig{ContentType: runtime.ContentTypeJSON}})
}

// Admit sets a function that sees each request first. It may block, change the
// slice, or fail the request: with an API error as a reply, with any other as a
// broken connection.
func (s *Server) Admit(admit func(Request) error) { s.locked(func() { s.admit = admit }) }

// Observe sets a function that sees each stored write before the next one is
// made. It must neither change the slice nor call the server.
func (s *Server) Observe(observe func(watch.EventType, *resourceapi.ResourceSlice)) {
	s.locked(func() { s.observe = observe })
}

// SetNode replaces the Node. Nil deletes it.
func (s *Server) SetNode(node *corev1.Node) { s.locked(func() { s.node = node }) }

// StallWatches holds back events, or lets them flow again.
func (s *Server) StallWatches(stalled bool) { s.locked(func() { s.stalled = stalled; s.wake() }) }

// BreakWatches ends all watches.
func (s *Server) BreakWatches() { s.locked(s.breakWatches) }

// TimeOutWatches makes new watches end after the time that they ask for.
func (s *Server) TimeOutWatches() { s.locked(func() { s.timeouts = true }) }

// Slices returns copies of the stored slices, in name order.
func (s *Server) Slices() (items []resourceapi.ResourceSlice) {
	s.locked(func() { items = s.list() })
	return items
}

// TakeRequests returns the requests since the last call.
func (s *Server) TakeRequests() (requests []Request) {
	s.locked(func() { requests, s.requests = s.requests, nil })
	return requests
}

// Apply executes a request directly: that of another client, or one that arrives late.
func (s *Server) Apply(r Request) (result runtime.Object, err error) {
	s.locked(func() { result, err = s.apply(r) })
	return result, err
}

// RoundTrip implements http.RoundTripper.
func (s *Server) RoundTrip(raw *http.Request) (*http.Response, error) {
	// After a NotFound, the client tries the beta versions.
	if strings.Contains(raw.URL.Path, "/v1beta") {
		return &http.Response{StatusCode: http.StatusNotFound, Body: http.NoBody}, nil
	}
	r := parse(raw)
	var admit func(Request) error
	s.locked(func() { s.requests, admit = append(s.requests, r), s.admit })

	var result runtime.Object
	var err error
	if admit != nil {
		err = admit(r)
	}
	response := &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {runtime.ContentTypeJSON}}}
	if err == nil && r.Verb == "watch" {
		response.Body = s.watch(raw)
		return response, nil
	} else if err == nil {
		result, err = s.Apply(r)
	}
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok {
		reply := status.Status()
		reply.APIVersion, reply.Kind = "v1", "Status"
		result, response.StatusCode = &reply, int(reply.Code)
	} else if err != nil {
		return nil, err
	}
	response.Body = io.NopCloser(bytes.NewReader(encode(result)))
	return response, nil
}

func parse(raw *http.Request) Request {
	r := Request{At: time.Now(), raw: raw, DryRun: raw.URL.Query().Has("dryRun"), Name: path.Base(raw.URL.Path)}
	r.FieldSelector = raw.URL.Query().Get("fieldSelector")
	switch {
	case strings.Contains(raw.URL.Path, "/nodes/"):
		r.Verb = "get"
	case raw.URL.Query().Has("watch"):
		r.Verb = "watch"
	case raw.Method == http.MethodGet:
		r.Verb = "list"
	case raw.Method == http.MethodDelete:
		var options metav1.DeleteOptions
		utilruntime.Must(json.NewDecoder(raw.Body).Decode(&options))
		r.Verb, r.Preconditions = "delete", ptr.Deref(options.Preconditions, metav1.Preconditions{})
	default:
		utilruntime.Must(json.NewDecoder(raw.Body).Decode(&r.Slice))
		r.Verb, r.Name = map[string]string{http.MethodPost: "create", http.MethodPut: "update"}[raw.Method], r.Slice.Name
	}
	return r
}

func (s *Server) apply(r Request) (runtime.Object, error) {
	old, slice := s.slices[r.Name], r.Slice.DeepCopy()
	if r.Verb == "update" {
		r.Preconditions.ResourceVersion = &slice.ResourceVersion
	}
	switch {
	case r.Verb == "get" && s.node == nil:
		return nil, apierrors.NewNotFound(corev1.Resource("nodes"), r.Name)
	case r.Verb == "get":
		return s.node, nil
	case r.Verb == "list":
		return &resourceapi.ResourceSliceList{ListMeta: metav1.ListMeta{ResourceVersion: strconv.Itoa(len(s.events) + 1)}, Items: s.list()}, nil
	case r.Verb == "create" && old != nil:
		return nil, apierrors.NewAlreadyExists(sliceResource, r.Name)
	case r.Verb != "create" && old == nil:
		return nil, apierrors.NewNotFound(sliceResource, r.Name)
	case r.Preconditions.ResourceVersion != nil && *r.Preconditions.ResourceVersion != old.ResourceVersion:
		return nil, apierrors.NewConflict(sliceResource, r.Name, errors.New("outdated"))
	case r.DryRun || r.Verb == "update" && equality.Semantic.DeepEqual(old, slice):
		return slice, nil
	}

	slice = cmp.Or(slice, old.DeepCopy())
	slice.APIVersion, slice.Kind = resourceapi.SchemeGroupVersion.String(), "ResourceSlice"
	slice.ResourceVersion = strconv.Itoa(len(s.events) + 2)
	slice.UID = cmp.Or(slice.UID, types.UID(fmt.Sprintf("uid-%d-%s", s.restores, slice.ResourceVersion)))
	if s.slices[r.Name] = slice; r.Verb == "delete" {
		delete(s.slices, r.Name)
	}
	eventType := map[string]watch.EventType{"create": watch.Added, "update": watch.Modified, "delete": watch.Deleted}[r.Verb]
	s.events = append(s.events, metav1.WatchEvent{Type: string(eventType), Object: runtime.RawExtension{Raw: encode(slice)}})
	if s.observe != nil {
		s.observe(eventType, slice)
	}
	s.wake()
	return slice, nil
}

func (s *Server) watch(raw *http.Request) io.ReadCloser {
	version, _ := strconv.Atoi(raw.URL.Query().Get("resourceVersion"))
	reader, writer := io.Pipe()
	var timeout <-chan time.Time
	s.locked(func() {
		s.watches = append(s.watches, writer)
		if seconds, err := strconv.Atoi(raw.URL.Query().Get("timeoutSeconds")); err == nil && s.timeouts {
			timeout = time.After(time.Duration(seconds) * time.Second)
		}
	})
	go func() {
		defer func() { _ = writer.Close() }()
		for next := version - 1; ; {
			var due []metav1.WatchEvent
			var changed <-chan struct{}
			s.locked(func() {
				// Like a real server's, a watch from the future is silent until that has come.
				if changed = s.changed; !s.stalled && next < len(s.events) {
					due, next = s.events[next:], len(s.events)
				}
			})
			for _, event := range due {
				if json.NewEncoder(writer).Encode(event) != nil {
					return
				}
			}
			select {
			case <-changed:
			case <-timeout:
				return
			case <-raw.Context().Done():
				return
			}
		}
	}()
	return reader
}

func (s *Server) breakWatches() {
	for _, w := range s.watches {
		_ = w.Close()
	}
	s.watches = nil
}

func (s *Server) list() []resourceapi.ResourceSlice {
	var items []resourceapi.ResourceSlice
	for _, name := range slices.Sorted(maps.Keys(s.slices)) {
		items = append(items, *s.slices[name].DeepCopy())
	}
	return items
}

func (s *Server) wake() {
	close(s.changed)
	s.changed = make(chan struct{})
}

func (s *Server) locked(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
}

func encode(object runtime.Object) []byte {
	text, err := json.Marshal(object)
	utilruntime.Must(err)
	return text
}
