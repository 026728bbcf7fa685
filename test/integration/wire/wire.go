// Package wire counts, delays and breaks a client's HTTP traffic.
package wire

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/framer"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

// Request describes an HTTP request.
type Request struct {
	Method, Path, FieldSelector, Accept string
	DryRun, Watch                       bool
}

// Describe returns the description of a request.
func Describe(r *http.Request) Request {
	query := r.URL.Query()
	return Request{
		Method: r.Method, Path: r.URL.Path, FieldSelector: query.Get("fieldSelector"), Accept: r.Header.Get("Accept"),
		DryRun: query.Has("dryRun"), Watch: query.Has("watch"),
	}
}

// IsWrite reports whether the request tries to change a ResourceSlice.
func (r Request) IsWrite() bool {
	return r.Method != http.MethodGet && !r.DryRun && strings.Contains(r.Path, "/resourceslices")
}

// Interceptor handles a request in place of the transport, which it may call.
type Interceptor func(r *http.Request, next http.RoundTripper) (*http.Response, error)

// Tap sits between clients and the server. The zero value only counts requests.
type Tap struct {
	// CountEvents also counts watch events, which costs decoding them twice.
	CountEvents bool

	interceptor atomic.Pointer[Interceptor]
	events      atomic.Int64

	mu       sync.Mutex
	requests []Request
}

// Config returns a copy of config whose traffic passes the tap.
func (t *Tap) Config(config *rest.Config) *rest.Config {
	config = rest.CopyConfig(config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(r *http.Request) (*http.Response, error) { return t.roundTrip(r, next) })
	})
	return config
}

// Client returns a client whose traffic passes the tap.
func (t *Tap) Client(config *rest.Config) kubernetes.Interface {
	return kubernetes.NewForConfigOrDie(t.Config(config))
}

// Intercept replaces the interceptor. Nil removes it.
func (t *Tap) Intercept(interceptor Interceptor) { t.interceptor.Store(&interceptor) }

// Requests returns the requests since the last reset, failed ones included.
func (t *Tap) Requests() []Request {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.requests)
}

// Writes counts the attempts to write since the last reset.
func (t *Tap) Writes() int {
	return len(slices.DeleteFunc(t.Requests(), func(r Request) bool { return !r.IsWrite() }))
}

// Events counts the watch events since the last reset, without bookmarks.
func (t *Tap) Events() int { return int(t.events.Load()) }

// Reset starts counting from zero.
func (t *Tap) Reset() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.requests = nil
	t.events.Store(0)
}

func (t *Tap) roundTrip(r *http.Request, next http.RoundTripper) (response *http.Response, err error) {
	request := Describe(r)
	t.mu.Lock()
	t.requests = append(t.requests, request)
	t.mu.Unlock()

	if interceptor := t.interceptor.Load(); interceptor != nil && *interceptor != nil {
		response, err = (*interceptor)(r, next)
	} else {
		response, err = next.RoundTrip(r)
	}
	if err == nil && t.CountEvents && request.Watch && response.StatusCode == http.StatusOK {
		copied, sink := io.Pipe()
		go t.count(copied, strings.Contains(response.Header.Get("Content-Type"), "protobuf"))
		response.Body = Body(io.TeeReader(response.Body, sink), response.Body, sink)
	}
	return response, err
}

func (t *Tap) count(stream io.ReadCloser, protobuf bool) {
	frames := framer.NewJSONFramedReader(stream)
	if protobuf {
		frames = framer.NewLengthDelimitedFrameReader(stream)
	}
	defer func() { _ = stream.Close() }()
	buffer := make([]byte, 4<<20)
	for {
		n, err := frames.Read(buffer)
		if err != nil {
			return
		}
		var event metav1.WatchEvent
		if protobuf {
			err = event.Unmarshal(buffer[:n])
		} else {
			err = json.Unmarshal(buffer[:n], &event)
		}
		if err != nil || event.Type != string(watch.Bookmark) {
			t.events.Add(1)
		}
	}
}

// Body returns a response body that reads from one place and closes others.
func Body(reader io.Reader, closers ...io.Closer) io.ReadCloser { return body{reader, closers} }

type body struct {
	io.Reader
	closers []io.Closer
}

func (b body) Close() error {
	for _, closer := range b.closers {
		_ = closer.Close()
	}
	return nil
}

// Reply makes up an error response.
func Reply(r *http.Request, code int, reason metav1.StatusReason) *http.Response {
	status := metav1.Status{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Status"},
		Status:   metav1.StatusFailure, Code: int32(code), Reason: reason, Message: "injected " + string(reason),
	}
	text, _ := json.Marshal(status)
	return &http.Response{
		Request: r, StatusCode: code, Body: io.NopCloser(bytes.NewReader(text)),
		Header: http.Header{"Content-Type": {runtime.ContentTypeJSON}},
	}
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }
