package ownership

import (
	"context"
	"errors"
	"fmt"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/slicekeeper/slicekeeper/owner"
)

// ErrNodeGone means that the garbage collector would delete a new slice.
var ErrNodeGone = errors.New("the Node is absent or being deleted")

// UID tracks the UID of an owner. Only that of a Node is ever looked up.
type UID struct {
	nodes    corev1client.NodeInterface // nil if the UID is fixed
	name     string
	supplied bool

	mu    sync.Mutex
	uid   types.UID
	known bool
}

// NewUID returns the tracker for an optional owner. Where no garbage collector
// runs, which is on a fake clientset, a supplied UID is taken on trust.
func NewUID(o *owner.Owner, nodes corev1client.NodeInterface, collected bool) *UID {
	if o == nil {
		return &UID{known: true}
	}
	u := &UID{name: o.Name, uid: o.UID, supplied: o.UID != "", known: o.UID != "" || !IsNode(o)}
	if IsNode(o) && (collected || !u.supplied) {
		u.nodes = nodes
	}
	return u
}

// Get returns the last known UID. A Node on a fake clientset may have an empty one.
func (u *UID) Get() (uid types.UID, known bool) {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.uid, u.known
}

// Refresh reads the Node again. A plugin may not watch Nodes, so this is the
// only way to learn that it was deleted or re-created.
func (u *UID) Refresh(ctx context.Context) error {
	if u.nodes == nil {
		return nil
	}
	node, err := u.nodes.Get(ctx, u.name, metav1.GetOptions{})
	switch {
	case apierrors.IsForbidden(err) && u.supplied:
		// Upstream needs no right to read Nodes when it is given the UID.
		return nil
	case apierrors.IsNotFound(err):
		return fmt.Errorf("get Node %q: %w", u.name, ErrNodeGone)
	case err != nil:
		return fmt.Errorf("get Node %q: %w", u.name, err)
	}

	u.mu.Lock()
	defer u.mu.Unlock()
	u.uid, u.known = node.UID, true
	if node.DeletionTimestamp != nil {
		return fmt.Errorf("get Node %q: %w", u.name, ErrNodeGone)
	}
	return nil
}
