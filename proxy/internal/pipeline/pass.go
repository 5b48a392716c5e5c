package pipeline

import (
	"net/http"

	"github.com/breakwater/breakwater/config"
	"github.com/breakwater/breakwater/proxy/internal/store/cache"
	"github.com/breakwater/breakwater/proxy/memory"
)

// maxPassing bounds one webhook's GETs in flight. It is far more than scrapes, probes
// and discovery need.
const maxPassing = 64

// passThrough serves what shares a webhook's port with its reviews. It takes no slot,
// and says nothing of the webhook's health or of the traffic in reviews.
func (x *exchange) passThrough() {
	var refusal response
	switch {
	case x.target.Client.HasCredentials:
		refusal = failure(errOnlyPost)
		x.w.Header().Set("Allow", "POST")
	case x.r.Method != http.MethodGet && x.r.Method != http.MethodHead:
		refusal = failure(errBadMethod)
		x.w.Header().Set("Allow", "GET, HEAD, POST")
	default:
		err := x.passGet()
		if err != nil {
			failure(err).write(x.w)
		}
		return
	}
	x.reply(refusal, nil)
}

func (x *exchange) passGet() error {
	client := x.target.Client.At(x.Caller.Gate.Pick())
	passing := x.passing.Add(1)
	defer x.passing.Add(-1)
	if passing > maxPassing {
		return memory.ErrAtCapacity
	}
	// A path in the upstream's URL is where reviews go, and stands only for the entry's own.
	to := client.Target(x.route)
	if x.route.Path != x.config.Path || x.route.Path == "/" {
		to.Path, to.RawPath = x.r.URL.Path, x.r.URL.RawPath
	}
	return x.relay(x.r.Context(), to, func(r *http.Request) (*http.Response, error) {
		resp, err := client.Relay(r, x.route, false)
		if err != nil {
			return nil, client.Explain(err)
		}
		return resp, nil
	})
}

// streamBatch sends audit events on, whatever their size and however slow the sink.
// kube-apiserver drops a batch after five errors, so none may come from a limit that
// the operator did not set.
func (x *exchange) streamBatch() {
	x.flow = x.rank(cache.History{})
	limits := x.config.Limits
	capped := x.config.Mode == config.ModeEnforce && (!limits.MaxConcurrent.Auto || !limits.GrowTo.Auto || limits.MaxPerSecond > 0)
	x.relayReview(x.r.Context(), new(response), func(r *http.Request) (*http.Response, error) {
		c := x.newCall(false)
		c.Relay, c.Unread, c.Queued, c.Aside = r, true, capped, capped
		res, err := x.Caller.Do(r.Context(), c)
		if res.Relayed == nil {
			return nil, err
		}
		return res.Relayed, nil
	})
}
