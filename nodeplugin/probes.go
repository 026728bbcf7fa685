package nodeplugin

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/slicekeeper/slicekeeper/internal/node/registration"
	"github.com/slicekeeper/slicekeeper/resourceslice"
)

// ErrNotRegistered is in the errors that say why the kubelet does not have the plugin.
var ErrNotRegistered = registration.ErrNotRegistered

// Ready is [resourceslice.Controller.Ready]. It also fails while the plugin has
// lost its registration or is rejected, but not before it has heard from a
// kubelet. For a pod's probe, [Plugin.ReadinessHandler] is the better fit.
func (p Plugin) Ready(r *http.Request) error {
	if p.parts == nil {
		return p.Controller.Ready(r)
	}
	return cmp.Or(p.verdict().Problem, p.Controller.Ready(r), p.supervisor.behindOlder())
}

func (p Plugin) verdict() registration.Verdict {
	if p.parts == nil {
		return registration.Verdict{}
	}
	return p.supervisor.registration.Verdict(time.Now())
}

// LivenessHandler answers a liveness probe. It fails once the plugin has stopped,
// or has tried for 10 s to get its registration back. The API server plays no
// part, since a restart would not bring that back.
func (p *Plugin) LivenessHandler() http.Handler {
	return probe(func(*http.Request) error {
		if err := p.Status().Err; errors.Is(err, resourceslice.ErrStopped) {
			return err
		}
		if verdict := p.verdict(); verdict.Lasting {
			return verdict.Problem
		}
		return nil
	})
}

// ReadinessHandler answers a readiness probe. It passes if the kubelet has
// registered the plugin and each pool is published, so a rolling update stops no
// pod before its successor works. Degraded pools pass while some device is on
// offer, that is, published without a blocking taint: one bad device does not
// stall an update, and an update that leaves no device does not spread.
func (p *Plugin) ReadinessHandler() http.Handler {
	return probe(func(r *http.Request) error {
		if verdict := p.verdict(); !verdict.Registered {
			return cmp.Or(verdict.Problem, ErrNotRegistered)
		}
		if err := p.Controller.Ready(r); err != nil && !degradedButOffering(p.Status(), p.rules.onOffer) {
			return err
		}
		return p.supervisor.behindOlder()
	})
}

func degradedButOffering(status resourceslice.Status, onOffer func(string, resourceslice.PoolStatus) int) bool {
	offered := 0
	for name, pool := range status.Pools {
		if pool.State != resourceslice.StatePublished && pool.State != resourceslice.StateDegraded {
			return false
		}
		offered += onOffer(name, pool)
	}
	return status.Err == nil && offered > 0
}

func probe(check func(*http.Request) error) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := check(r); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		_, _ = fmt.Fprintln(w, "ok")
	})
}
