package apiclient

import (
	"context"
	"errors"
	"net"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

func TestWhatAnErrorMeans(t *testing.T) {
	var slices schema.GroupResource
	for name, test := range map[string]struct {
		err     error
		outcome Outcome
		outage  bool
	}{
		"none":               {nil, Done, false},
		"conflict":           {apierrors.NewConflict(slices, "s", errors.New("modified")), Stale, false},
		"already exists":     {apierrors.NewAlreadyExists(slices, "s"), Stale, false},
		"missing right":      {apierrors.NewForbidden(slices, "s", errors.New(`User "u" cannot create resource`)), Denied, false},
		"admission policy":   {apierrors.NewForbidden(slices, "s", errors.New("policy 'p' denied request")), Refused, false},
		"invalid":            {apierrors.NewInvalid(schema.GroupKind{}, "s", nil), Refused, false},
		"too large for etcd": {apierrors.NewInternalError(errors.New("etcdserver: request is too large")), Refused, true},
		"429":                {apierrors.NewTooManyRequests("busy", 1), Failed, true},
		"no connection":      {&net.OpError{Op: "dial", Err: syscall.ECONNREFUSED}, Failed, true},
		"500":                {apierrors.NewInternalError(errors.New("broken")), Unknown, true},
		"timeout":            {context.DeadlineExceeded, Unknown, true},
	} {
		assert.Equal(t, test.outcome, Classify(test.err), name)
		assert.Equal(t, test.outage, IsOutage(test.err), name)
	}
}
