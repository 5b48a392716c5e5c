package pipeline

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httputil"
	"net/url"
	"time"

	"github.com/breakwater/breakwater/config"
	"github.com/breakwater/breakwater/proxy/internal/background"
	"github.com/breakwater/breakwater/proxy/internal/pipeline/call"
	"github.com/breakwater/breakwater/proxy/internal/store/cache"
	"github.com/breakwater/breakwater/proxy/internal/telemetry/event"
	"github.com/breakwater/breakwater/proxy/memory"
)

// streamCost is what is in passage of a streamed body: a window, and the buffers it is copied through.
const streamCost = memory.Window + 64<<10

// sender makes the call for a relay.
type sender func(*http.Request) (*http.Response, error)

func (send sender) RoundTrip(r *http.Request) (*http.Response, error) { return send(r) }

// relay sends the request on as it came, and the reply back as it comes. What has not
// been read of the body is streamed. After an error nothing has been written. A reply
// that breaks off is a panic, by which net/http breaks ours off too.
func (x *exchange) relay(ctx context.Context, to *url.URL, send sender) error {
	if !x.counted {
		return memory.ErrAtCapacity
	}
	cost := int64(call.Cost)
	if !x.whole {
		cost += streamCost
	}
	failed := x.place.Grow(x.place.Size() + cost)
	if failed != nil {
		return failed
	}
	ctx, cancel := context.WithTimeout(ctx, x.target.Timeout)
	defer cancel()
	if !x.whole {
		x.allowReading(x.target.Timeout) // the webhook sets the pace
	}
	// Without this, a caller that does not read would be held for ever.
	_ = http.NewResponseController(x.w).SetWriteDeadline(time.Now().Add(x.target.Timeout + largeWriteTimeout))
	x.unread = false
	proxy := httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) { x.rewrite(r.Out, to) },
		Transport: sender(func(r *http.Request) (_ *http.Response, err error) {
			defer background.Contain(x.Log, &err)
			return send(r)
		}),
		ModifyResponse: func(resp *http.Response) error {
			resp.Header.Set(outcomeHeader, string(event.Forwarded))
			return nil
		},
		ErrorHandler: func(_ http.ResponseWriter, _ *http.Request, err error) { failed = err },
	}
	proxy.ServeHTTP(x.w, x.r.WithContext(ctx))
	if failed != nil && errors.Is(context.Cause(ctx), memory.ErrAtCapacity) {
		return memory.ErrAtCapacity
	}
	return failed
}

func (x *exchange) rewrite(out *http.Request, to *url.URL) {
	out.URL, out.Host = to, ""
	// A tunnel would carry anything past every limit.
	out.Header.Del("Upgrade")
	out.Header.Del("Connection")
	out.Header.Del("Expect") // we have met it, and a relayed 100 would wipe a "Connection: close" of ours
	if x.target.Client.HasCredentials {
		out.Header.Del("Authorization")
	}
	switch {
	case out.Body == nil:
	case x.whole:
		body := x.body.Data
		out.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
		out.Body, _ = out.GetBody()
	default:
		out.Body = x.body.Rejoin(out.Body)
	}
}

// relayReview is relay for a request that counts as a review. send may add to ending.
func (x *exchange) relayReview(ctx context.Context, ending *response, send sender) {
	ending.outcome = event.Forwarded
	defer func() { x.end(*ending) }()
	err := x.relay(ctx, x.target.Client.Target(x.route), send)
	if err == nil {
		return
	}
	if !errors.Is(err, errOverruled) {
		*ending = x.fail(err)
	}
	ending.write(x.w)
}

// errOverruled is from a sender that has made the ending a reply of ours, in place of the webhook's.
var errOverruled = errors.New("a refuse rule has overruled the webhook")

// maxPassing bounds one webhook's GETs in flight. It is far more than scrapes, probes
// and discovery need.
const maxPassing = 64

// passThrough serves what shares a webhook's port with its reviews. It takes no slot,
// and says nothing of the webhook's health or of the traffic in reviews.
func (x *exchange) passThrough() {
	switch {
	case x.target.Client.HasCredentials:
		x.w.Header().Set("Allow", "POST")
		x.reply(failure(errOnlyPost), nil)
	case x.r.Method != http.MethodGet && x.r.Method != http.MethodHead:
		x.w.Header().Set("Allow", "GET, HEAD, POST")
		x.reply(failure(errBadMethod), nil)
	default:
		err := x.passGet()
		if err != nil {
			failure(err).write(x.w)
		}
	}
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
