package simulation

import (
	"context"
	"io"
	"net/http"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/flowcontrol"
)

// The rate limit is client-go's default.
const (
	qps, burst = 5, 10
	perRequest = time.Second / qps
)

// maxReplyDelay bounds how long a reply or a watch event is on its way. Either can be first.
const maxReplyDelay = 5 * time.Millisecond

// newClient returns a clientset whose replies take time.
func newClient(server http.RoundTripper, c chance, rateLimited bool) kubernetes.Interface {
	config := &rest.Config{Transport: slowReplies{server, c}, QPS: -1, ContentConfig: rest.ContentConfig{ContentType: runtime.ContentTypeJSON}}
	if rateLimited {
		config.RateLimiter = declaredLimit{flowcontrol.NewFakeAlwaysRateLimiter()}
	}
	return kubernetes.NewForConfigOrDie(config)
}

type slowReplies struct {
	http.RoundTripper
	chance chance
}

func (s slowReplies) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := s.RoundTripper.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	// Other parts of a watch's query are client-go's own random choice.
	event := request.Method + request.URL.Path + request.URL.Query().Get("fieldSelector")
	response.Body = slowBody{response.Body, s.chance, event}
	return response, nil
}

type slowBody struct {
	io.ReadCloser
	chance chance
	event  string
}

func (b slowBody) Read(buffer []byte) (int, error) {
	n, err := b.ReadCloser.Read(buffer)
	if n < len(buffer) { // This is the end of a reply, an event or a watch.
		time.Sleep(delay(b.chance.of(b.event), maxReplyDelay))
	}
	return n, err
}

// declaredLimit tells a publisher its rate limit, and leaves it to a [limiter] to
// enforce it. Concurrent requests would race for the tokens of client-go's.
type declaredLimit struct{ flowcontrol.RateLimiter }

func (declaredLimit) QPS() float32 { return qps }

// limiter is a token bucket.
type limiter struct {
	mu sync.Mutex
	// emptyAt is when the last token was or will be taken.
	emptyAt time.Time
}

func (l *limiter) wait(cancelled <-chan struct{}) error {
	select {
	case <-time.After(time.Until(l.take(1))):
		return nil
	case <-cancelled:
		l.take(-1)
		return context.Canceled
	}
}

// take returns when the tokens are there.
func (l *limiter) take(tokens time.Duration) time.Time {
	l.mu.Lock()
	defer l.mu.Unlock()
	if full := time.Now().Add(-burst * perRequest); l.emptyAt.Before(full) {
		l.emptyAt = full
	}
	l.emptyAt = l.emptyAt.Add(tokens * perRequest)
	return l.emptyAt
}
