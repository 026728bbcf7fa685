// Package source reads objects from a cluster, or from a saved copy of them.
package source

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/slicekeeper/slicekeeper/internal/kubectl/taintrule"
)

// Source is a [Cluster] or a [Dump]. A visitor copies what it needs: an object
// that it kept could keep a whole page of a list in memory.
type Source interface {
	// Slices visits those of a driver, or of all if that is empty.
	Slices(ctx context.Context, driver string, visit func(*resourceapi.ResourceSlice)) error
	Claims(ctx context.Context, visit func(*resourceapi.ResourceClaim)) error
	Classes(ctx context.Context, visit func(*resourceapi.DeviceClass)) error
	Nodes(ctx context.Context, visit func(*corev1.Node)) error
	// Events visits those that this library has recorded.
	Events(ctx context.Context, visit func(*corev1.Event)) error
	// TaintRules may return [taintrule.ErrNotServed].
	TaintRules(ctx context.Context) ([]*taintrule.Rule, error)
	// IsCurrent reports whether a ConfigMap is still at some version. In doubt it is.
	IsCurrent(ctx context.Context, configMap corev1.ObjectReference) bool
	// Now is the time from which ages are counted. It is known once Nodes and Events are read.
	Now() time.Time
}

var errNotSaved = errors.New("the file has no")

// IsUnavailable reports whether an error only says that this user or this file does not have a kind of object.
func IsUnavailable(err error) bool { return apierrors.IsForbidden(err) || errors.Is(err, errNotSaved) }
