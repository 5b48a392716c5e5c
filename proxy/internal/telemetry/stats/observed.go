package stats

import "github.com/breakwater/breakwater/proxy/internal/telemetry/metrics"

// Observed counts what enforce mode would have done.
type Observed struct {
	Reviews, OverCap, OverDeadline, CacheHits, CacheDisagreed uint64
	// WouldFail counts the reviews that enforcing would have failed, and
	// WouldFailMore those of them that were answered in fact.
	WouldFail, WouldFailMore uint64
}

func (o *Observed) add(more Observed) {
	o.Reviews += more.Reviews
	o.OverCap += more.OverCap
	o.OverDeadline += more.OverDeadline
	o.CacheHits += more.CacheHits
	o.CacheDisagreed += more.CacheDisagreed
	o.WouldFail += more.WouldFail
	o.WouldFailMore += more.WouldFailMore
}

func (o Observed) collect(w metrics.Writer) {
	observed := w.Counter("observed_total", "What enforce mode would have done.", "event")
	observed.Set(float64(o.Reviews), "review")
	observed.Set(float64(o.OverCap), "over_cap")
	observed.Set(float64(o.OverDeadline), "over_deadline")
	observed.Set(float64(o.CacheHits), "cache_hit")
	observed.Set(float64(o.CacheDisagreed), "cache_disagreed")
	observed.Set(float64(o.WouldFail), "would_fail")
	observed.Set(float64(o.WouldFailMore), "would_fail_more")
}
