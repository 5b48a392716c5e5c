package status

import (
	"time"

	"github.com/breakwater/breakwater/breaker"
	"github.com/breakwater/breakwater/config"
	"github.com/breakwater/breakwater/proxy/review"
	"github.com/breakwater/breakwater/proxy/status/health"
)

// Webhook is one webhook's part of the /status page.
type Webhook struct {
	Name string      `json:"name"`
	Path string      `json:"path"`
	Mode config.Mode `json:"mode"`
	// Upstream is the webhook's URL without credentials or query.
	Upstream   string             `json:"upstream"`
	Conditions []health.Condition `json:"conditions"`
	Slots      breaker.Slots      `json:"slots"`
	// Replicas is empty unless upstream.replicas is set.
	Replicas []Replica `json:"replicas,omitempty"`
	// Lanes holds the four token flows, then each other kind that has been seen.
	Lanes  []Lane `json:"lanes"`
	Cache  Cache  `json:"cache"`
	Recent Recent `json:"recent"`
	// Observed is set in observe mode.
	Observed   *Observed  `json:"observed,omitempty"`
	Diagnosis  Diagnosis  `json:"verdict"`
	Protection Protection `json:"protection"`
	// Busiest is served on the admin socket only.
	Busiest *Busiest `json:"busiest,omitempty"`
}

// Replica is one of the addresses that calls are spread over.
type Replica struct {
	Address string                     `json:"address"`
	State   Word[breaker.ReplicaState] `json:"state"`
	// Reason is why it was left out.
	Reason       string `json:"reason,omitempty"`
	WorkingLimit int    `json:"workingLimit"`
	InUse        int    `json:"inUse"`
	Stalled      int    `json:"stalled"`
	// Calls counts those that have ended, and Failures those that failed or were late.
	Calls    uint64 `json:"calls"`
	Failures uint64 `json:"failures"`
}

// Lane is the queue and circuit of one kind and flow.
type Lane struct {
	Kind    Word[review.Kind]   `json:"kind"`
	Flow    Word[breaker.Flow]  `json:"flow"`
	InUse   int                 `json:"inUse"`
	Queued  int                 `json:"queued"`
	Circuit Word[breaker.State] `json:"circuit"`
	// Outcomes counts this lane's reviews over Recent.Seconds.
	Outcomes Outcomes `json:"outcomes"`
}

// Cache sums the token and access review caches.
type Cache struct {
	Allows  int `json:"allows"`
	Denials int `json:"denials"`
	// AllowBytes is the size of the allows for tokens, and MaxBytes their budget.
	AllowBytes int `json:"allowBytes"`
	MaxBytes   int `json:"maxBytes"`
	// EvictedEarly counts those pushed out while still usable, since the process started.
	EvictedEarly uint64 `json:"evictedEarly"`
	// StaleRunsOut is when the first caller now living on stale answers loses
	// them. It is zero when no such caller was seen in the last five minutes.
	StaleRunsOut time.Time `json:"staleRunsOut,omitzero"`
}

// Recent covers the last minute or so of traffic.
type Recent struct {
	Seconds  float64  `json:"seconds"`
	Outcomes Outcomes `json:"outcomes"`
	// StaleCauses splits the stale_allow outcome by the failure it stood in for.
	StaleCauses Outcomes `json:"staleCauses"`
	// Calls counts the calls that ended; FailedCalls those with no usable reply.
	Calls       uint64 `json:"calls"`
	FailedCalls uint64 `json:"failedCalls"`
	// LateCalls counts the calls that passed the deadline, ended or not.
	LateCalls uint64 `json:"lateCalls"`
	// Retries counts the calls that repeated another for the same review.
	Retries uint64 `json:"retries"`
	// The webhook's latency, to within a tenth.
	LatencyP50Seconds float64 `json:"latencyP50Seconds"`
	LatencyP99Seconds float64 `json:"latencyP99Seconds"`
}

// Observed counts what enforce mode would have done, since the webhook's settings last changed.
type Observed struct {
	Reviews        uint64 `json:"reviews"`
	OverCap        uint64 `json:"overCap"`
	OverDeadline   uint64 `json:"overDeadline"`
	CacheHits      uint64 `json:"cacheHits"`
	CacheDisagreed uint64 `json:"cacheDisagreed"`
	// WouldFail counts the reviews that enforcing would have failed, and
	// WouldFailMore those of them that were answered in fact.
	WouldFail     uint64 `json:"wouldFail"`
	WouldFailMore uint64 `json:"wouldFailMore"`
}

// Add counts more.
func (o *Observed) Add(more Observed) {
	o.Reviews += more.Reviews
	o.OverCap += more.OverCap
	o.OverDeadline += more.OverDeadline
	o.CacheHits += more.CacheHits
	o.CacheDisagreed += more.CacheDisagreed
	o.WouldFail += more.WouldFail
	o.WouldFailMore += more.WouldFailMore
}
