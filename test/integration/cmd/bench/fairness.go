package main

import (
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/slicekeeper/slicekeeper/internal/testcluster/fixture"
)

// fairness grows a pool on a server that gives the driver few seats, and rejects
// the requests that exceed them.
func (b *bench) fairness() {
	header("Growing from 60 to 61 slices, with Reject", "Upstream", "slicekeeper", "Ratio",
		"Most 429s, upstream", "Most 429s, slicekeeper")
	for _, delay := range []time.Duration{0, link} {
		unusable, most := map[library]float64{}, map[library]int64{}
		for _, l := range libraries {
			unusable[l] = median(5, func() time.Duration {
				elapsed, rejected := b.confinedGrowth(l, delay)
				most[l] = max(most[l], rejected)
				return elapsed
			})
		}
		row(fmt.Sprintf("Time unusable, %d ms link", delay.Milliseconds()),
			figure(unusable[theirs], " ms"), figure(unusable[ours], " ms"),
			fmt.Sprintf("%.2g", unusable[ours]/unusable[theirs]), fmt.Sprint(most[theirs]), fmt.Sprint(most[ours]))
	}
}

// confinedGrowth uses a new instance, which has yet to learn of the server's limit.
func (b *bench) confinedGrowth(l library, delay time.Duration) (unusable time.Duration, rejected int64) {
	t := b.trial(0)
	defer t.wipe("")
	options := t.options(nil, fixture.Only("p", fixture.SharedPool(60, sliceSize)))
	first, _ := t.publish(l, options)
	first.Stop()

	var rejections atomic.Int64
	t.tap.Intercept(func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		time.Sleep(delay)
		response, err := next.RoundTrip(r)
		if err == nil && response.StatusCode == http.StatusTooManyRequests {
			rejections.Add(1)
		}
		return response, err
	})
	config, lift, err := b.Confine(b.ctx, t.driver)
	check(err)
	defer func() { check(lift()) }()
	options.KubeClient = t.tap.Client(config)
	p := t.start(l, options)
	defer p.Stop()
	t.quiesce(time.Second)
	unusable = t.unusable(func() { p.Update(fixture.Only("p", fixture.SharedPool(61, sliceSize))) })
	return unusable, rejections.Load()
}
