package memserver

import (
	"context"
	"fmt"
	"io"
	"strconv"
	"time"

	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
)

// event is one stored write.
type event struct {
	// before is nil for a create, and after for a delete.
	before, after *resourceapi.ResourceSlice
	// object is what watches are sent.
	object []byte
}

// seenBy returns the event as a watch with a selector gets it, which may be not at all.
func (e event) seenBy(matches func(*resourceapi.ResourceSlice) bool) []byte {
	switch was, is := e.before != nil && matches(e.before), e.after != nil && matches(e.after); {
	case was && is:
		return frame(watch.Modified, e.object)
	case is:
		return frame(watch.Added, e.object)
	case was:
		return frame(watch.Deleted, e.object)
	}
	return nil
}

func frame(eventType watch.EventType, object []byte) []byte {
	return fmt.Appendf(nil, `{"type":%q,"object":%s}`+"\n", eventType, object)
}

// stream is the body of a watch.
type stream struct {
	*io.PipeReader
	writer *io.PipeWriter
	cancel context.CancelFunc
}

// Close is the client's way to end the stream.
func (s *stream) Close() error {
	s.cancel()
	return s.PipeReader.Close()
}

// end is the server's way.
func (s *stream) end() {
	_ = s.writer.Close() // That never fails.
	s.cancel()
}

func (s *stream) send(frame []byte) bool {
	if len(frame) == 0 {
		return true
	}
	_, err := s.writer.Write(frame)
	return err == nil
}

func (s *Server) watch(r Request) (io.ReadCloser, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	matches, err := s.rules.Selector(r.FieldSelector, r.LabelSelector)
	if err != nil {
		return nil, err
	}
	query := r.raw.URL.Query()
	var timeout <-chan time.Time
	if seconds, err := strconv.Atoi(query.Get("timeoutSeconds")); err == nil && s.timeouts {
		timeout = time.After(time.Duration(seconds) * time.Second)
	}
	version, _ := strconv.Atoi(query.Get("resourceVersion")) // None means the same as zero.
	var initial []byte
	if streamedList := query.Get("sendInitialEvents") == "true"; streamedList || version <= 0 {
		initial, version = s.initialEvents(matches, streamedList), len(s.events)+1
	}

	ctx, cancel := context.WithCancel(r.raw.Context())
	reader, writer := io.Pipe()
	body := &stream{PipeReader: reader, writer: writer, cancel: cancel}
	s.watches = append(s.watches, body)
	go func() {
		defer body.end()
		if body.send(initial) {
			s.follow(ctx, body, version-1, matches, timeout)
		}
	}()
	return body, nil
}

// initialEvents tells the current state. A streamed list ends with a bookmark.
func (s *Server) initialEvents(matches func(*resourceapi.ResourceSlice) bool, streamedList bool) (frames []byte) {
	for _, slice := range s.list(matches) {
		frames = append(frames, frame(watch.Added, encode(&slice))...)
	}
	if streamedList {
		meta := metav1.ObjectMeta{ResourceVersion: s.version(), Annotations: map[string]string{metav1.InitialEventsAnnotationKey: "true"}}
		frames = append(frames, frame(watch.Bookmark, encode(&resourceapi.ResourceSlice{TypeMeta: sliceType, ObjectMeta: meta}))...)
	}
	return frames
}

// follow sends the events from the index next on, until the watch ends.
func (s *Server) follow(ctx context.Context, body *stream, next int, matches func(*resourceapi.ResourceSlice) bool, timeout <-chan time.Time) {
	for {
		var due []event
		var changed <-chan struct{}
		s.locked(func() {
			// Like a real server's, a watch from the future is silent until that has come.
			if changed = s.changed; !s.stalled && next < len(s.events) {
				due, next = s.events[next:], len(s.events)
			}
		})
		for _, e := range due {
			if !body.send(e.seenBy(matches)) {
				return
			}
		}
		select {
		case <-changed:
		case <-timeout:
			return
		case <-ctx.Done():
			return
		}
	}
}

func (s *Server) breakWatches() {
	for _, w := range s.watches {
		w.end()
	}
	s.watches = nil
}

func (s *Server) wake() {
	close(s.changed)
	s.changed = make(chan struct{})
}
