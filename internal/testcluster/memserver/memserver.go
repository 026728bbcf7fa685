// Package memserver is an API server for ResourceSlices and Nodes that lives
// behind an http.RoundTripper. It lets tests of timing run a real clientset,
// with its rate limiter and retries, inside a synctest bubble.
//
// It has resource versions, preconditions, dry runs and watches. What depends on
// the release, which is validation and selectors, is left to its [Rules]. Claims
// about real servers are tested in test/integration.
package memserver

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

// Rules are what differs between servers. They must not call the server.
type Rules interface {
	// Admit turns a slice into what is stored in place of old, which is nil for a create.
	Admit(slice, old *resourceapi.ResourceSlice) error
	// Selector returns whether a slice matches the selectors of a request.
	Selector(fieldSelector, labelSelector string) (func(*resourceapi.ResourceSlice) bool, error)
}

// NoRules stores anything and selects everything.
type NoRules struct{}

// Admit implements [Rules].
func (NoRules) Admit(_, _ *resourceapi.ResourceSlice) error { return nil }

// Selector implements [Rules].
func (NoRules) Selector(_, _ string) (func(*resourceapi.ResourceSlice) bool, error) {
	return everything, nil
}

func everything(*resourceapi.ResourceSlice) bool { return true }

// Server is safe for concurrent use.
type Server struct {
	mu       sync.Mutex
	slices   map[string]*resourceapi.ResourceSlice
	node     *corev1.Node
	rules    Rules
	events   []event // The resource version is the index plus two.
	changed  chan struct{}
	stalled  bool
	timeouts bool
	restores int
	watches  []*stream
	requests []Request
	admit    func(Request) error
	observe  func(watch.EventType, *resourceapi.ResourceSlice)
}

// New returns a server without rules. It has one Node, which answers to any name.
func New() *Server {
	return &Server{
		slices:  map[string]*resourceapi.ResourceSlice{},
		node:    &corev1.Node{ObjectMeta: metav1.ObjectMeta{UID: "node"}},
		rules:   NoRules{},
		changed: make(chan struct{}),
	}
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

// SetRules replaces the rules. Stored slices and running watches stay as they are.
func (s *Server) SetRules(rules Rules) { s.locked(func() { s.rules = rules }) }

// SetNode replaces the Node. Nil deletes it.
func (s *Server) SetNode(node *corev1.Node) { s.locked(func() { s.node = node }) }

// StallWatches delays events, or lets them flow again.
func (s *Server) StallWatches(stalled bool) { s.locked(func() { s.stalled = stalled; s.wake() }) }

// BreakWatches ends all watches.
func (s *Server) BreakWatches() { s.locked(s.breakWatches) }

// TimeOutWatches makes new watches end after the time that they ask for.
func (s *Server) TimeOutWatches() { s.locked(func() { s.timeouts = true }) }

// Slices returns copies of the stored slices, in name order.
func (s *Server) Slices() (items []resourceapi.ResourceSlice) {
	s.locked(func() { items = s.list(everything) })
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
	response := &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {runtime.ContentTypeJSON}}}
	var err error
	response.Body, err = s.serve(raw)
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok {
		reply := status.Status()
		reply.APIVersion, reply.Kind = "v1", "Status"
		response.Body, response.StatusCode = io.NopCloser(bytes.NewReader(encode(&reply))), int(reply.Code)
	} else if err != nil {
		return nil, err
	}
	return response, nil
}

func (s *Server) serve(raw *http.Request) (io.ReadCloser, error) {
	r, err := parse(raw)
	if err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	var admit func(Request) error
	s.locked(func() { s.requests, admit = append(s.requests, r), s.admit })
	if admit != nil {
		if err := admit(r); err != nil {
			return nil, err
		}
	}
	if r.Verb == "watch" {
		return s.watch(r)
	}
	result, err := s.Apply(r)
	if err != nil {
		return nil, err
	}
	return io.NopCloser(bytes.NewReader(encode(result))), nil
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
