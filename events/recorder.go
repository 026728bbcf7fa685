package events

import (
	"context"
	"crypto/sha256"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/record"

	"github.com/slicekeeper/slicekeeper/internal/kube/eventname"
)

const (
	// maxMessage is the limit of the API events.k8s.io.
	maxMessage = 1024
	// maxNamePrefix leaves room for a hash in the name of an Event.
	maxNamePrefix = 200
	// nameAnnotation carries the name of a shared Event through the recorder to the sink.
	nameAnnotation = "slicekeeper/event-name"
)

// recorder turns notices into Events.
type recorder struct {
	events record.EventRecorder
	driver string
	owner  corev1.ObjectReference
}

// newRecorder returns one that works until ctx ends.
func newRecorder(ctx context.Context, client kubernetes.Interface, driver string, owner corev1.ObjectReference) recorder {
	// The journal sets the pace. The correlator would merge the Events of
	// different pools, and could drop the one that says how a pool is now.
	broadcaster := record.NewBroadcaster(record.WithContext(ctx), record.WithCorrelatorOptions(record.CorrelatorOptions{
		QPS:     float32(perRound / roundInterval.Seconds()),
		KeyFunc: func(event *corev1.Event) (string, string) { return event.Message, event.Message },
	}))
	broadcaster.StartRecordingToSink(sharingSink{&corev1client.EventSinkImpl{Interface: client.CoreV1().Events("")}})
	return recorder{broadcaster.NewRecorder(scheme.Scheme, corev1.EventSource{Component: eventname.Component}), driver, owner}
}

func (r recorder) record(about topic, n notice) {
	object, annotations, message := r.owner, map[string]string{eventname.DriverAnnotation: r.driver}, r.driver+": "+n.message
	if about.pool != "" {
		annotations[eventname.PoolAnnotation] = about.pool
	}
	if about.shared() {
		object = about.configMap
		hash := sha256.Sum256(fmt.Appendln(nil, r.driver, object.UID, object.ResourceVersion, n.reason, n.message))
		prefix := strings.TrimRight(object.Name[:min(len(object.Name), maxNamePrefix)], ".-")
		annotations[nameAnnotation] = fmt.Sprintf("%s.%x", prefix, hash[:8])
		if n.reason == eventname.RulesSuspect { // Another owner may have the devices that the rule is meant for.
			message += fmt.Sprintf(" (as seen by %s %s, the first to report it)", r.owner.Kind, r.owner.Name)
		}
	}
	if len(message) > maxMessage {
		message = strings.ToValidUTF8(message[:maxMessage-len("...")], "") + "..."
	}
	eventType := corev1.EventTypeNormal
	if n.warning {
		eventType = corev1.EventTypeWarning
	}
	r.events.AnnotatedEventf(&object, annotations, eventType, n.reason, "%s", message)
	time.Sleep(time.Nanosecond) // An Event is named by its time, and a clock may be coarse or virtual.
}

// sharingSink gives an Event that many nodes record the same name on each. The
// server stores the first, and the recorder quietly drops the others.
type sharingSink struct{ record.EventSink }

func (s sharingSink) Create(event *corev1.Event) (*corev1.Event, error) {
	if name, shared := event.Annotations[nameAnnotation]; shared {
		event = event.DeepCopy()
		// The recorder takes the same words about a newer version for a repetition.
		event.Name, event.ResourceVersion, event.Count, event.FirstTimestamp = name, "", 1, event.LastTimestamp
		delete(event.Annotations, nameAnnotation)
	}
	return s.EventSink.Create(event)
}

// Patch leaves it to the node that stored a shared Event to renew it: only its
// recorder has learnt the name. The others step in if the Event has expired.
func (s sharingSink) Patch(event *corev1.Event, patch []byte) (*corev1.Event, error) {
	if name, shared := event.Annotations[nameAnnotation]; shared && event.Name != name {
		return s.Create(event)
	}
	return s.EventSink.Patch(event, patch)
}
