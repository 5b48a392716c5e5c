package pipeline

import (
	"net/http"
	"strconv"
	"time"

	"github.com/breakwater/breakwater/config"
	"github.com/breakwater/breakwater/proxy/internal/store/cache"
	"github.com/breakwater/breakwater/proxy/internal/telemetry/event"
	"github.com/breakwater/breakwater/proxy/memory"
	"github.com/breakwater/breakwater/proxy/review"
)

// largeWriteTimeout bounds how long a caller that does not read may keep a large
// reply in memory.
const largeWriteTimeout = 5 * time.Second

type response struct {
	review.Reply
	outcome event.Outcome
	// cause is the failure that a stale allow stands in for.
	cause event.Outcome
	// err is why there was no verdict from the webhook, if there was none.
	err error
	// answer is the verdict that Reply was made from, if any.
	answer review.Answer
	// entry is the allow that was given stale, or that rule has ended.
	entry cache.Entry
	rule  config.RefuseRule
}

func (res response) write(w http.ResponseWriter) {
	// One array behind the headers saves allocations on every hit.
	values := [...]string{string(res.outcome), res.ContentType, strconv.Itoa(len(res.Body))}
	header := w.Header()
	header[outcomeHeader], header["Content-Type"], header["Content-Length"] = values[0:1:1], values[1:2:2], values[2:3:3]
	if res.ContentType == "" {
		header["Content-Type"] = nil // as the webhook had it, not a guess
	}
	if len(res.Body) > memory.HeadSize {
		_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(largeWriteTimeout))
	}
	w.WriteHeader(res.Status)
	_, _ = w.Write(res.Body) // a caller that has left cannot be told
}
