package soak

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/breakwater/breakwater/test/internal/harness"
)

const (
	goodPrefix    = marker + "-good-"
	refusedIssuer = "retired.example"
	refusedUser   = "retired"
	users         = 50
	// maxCallers bounds the load when the machine falls behind.
	maxCallers = 512
	// slowest is the deadline with room for a busy machine.
	slowest = 5 * time.Second
)

// request is a review, and what a verdict on it must look like.
type request struct {
	body []byte
	// user is who a token may be authenticated as; nobody if empty.
	user string
	// verdict is text that any 200 must hold.
	verdict string
}

func userName(n int) string { return fmt.Sprint("user", n) }

// nextRequest draws from the mix. No other request has this serial number.
func nextRequest(serial int) request {
	user := userName(rand.N(users))
	switch n := rand.N(100); {
	case n < 35:
		return request{body: harness.TokenReview(goodPrefix + user), user: user}
	case n < 45:
		user = fmt.Sprint("visitor", serial)
		return request{body: harness.TokenReview(goodPrefix + user), user: user}
	case n < 60:
		return request{body: harness.TokenReview(fmt.Sprint(marker, "-junk-", serial))}
	case n < 65:
		return request{body: harness.TokenReview(fmt.Sprint(marker, "-junk-", rand.N(3)))}
	case n < 68:
		// The marker goes in the signature, where it is not encoded.
		return request{body: harness.TokenReview(harness.ServiceAccountJWT(fmt.Sprint("job", serial)) + marker)}
	case n < 69:
		return request{body: harness.TokenReview(goodPrefix + refusedUser)}
	case n < 70:
		return request{body: harness.TokenReview(harness.JWT(`{"iss":"`+refusedIssuer+`"}`) + marker)}
	case n < 72:
		return request{body: bytes.TrimRight(harness.TokenReview(goodPrefix+user), "}")}
	case n < 88:
		return request{body: harness.AccessReview(user), verdict: fmt.Sprintf(`"allowed":%t`, mayAccess(user))}
	default:
		uid := fmt.Sprint("uid", serial)
		return request{body: harness.AdmissionReview(uid, 1<<(8+rand.N(10))), verdict: `"uid":"` + uid + `"`}
	}
}

// load is open-loop, over HTTP/1.1 and HTTP/2 and to every webhook. A tenth
// goes to the peer, so that it has verdicts to tell of.
type load struct {
	rig     *rig
	rate    int
	clients [2]*http.Client
	serial  int
}

func newLoad(r *rig, rate int) *load {
	http1 := &http.Client{
		Transport: &http.Transport{TLSClientConfig: r.ca.ClientConfig(nil), MaxIdleConnsPerHost: maxCallers},
		Timeout:   harness.Patience,
	}
	return &load{rig: r, rate: rate, clients: [...]*http.Client{http1, harness.NewClient(r.ca.ClientConfig(nil))}}
}

// run sends until ctx ends, waits for the replies, and hangs up.
func (l *load) run(ctx context.Context) {
	var callers sync.WaitGroup
	places := make(chan struct{}, maxCallers)
	tick := time.NewTicker(time.Second / time.Duration(l.rate))
	defer tick.Stop()
	for ; ctx.Err() == nil; <-tick.C {
		places <- struct{}{}
		l.serial++
		req := nextRequest(l.serial)
		callers.Go(func() {
			defer func() { <-places }()
			l.send(req)
		})
	}
	callers.Wait()
	for _, client := range l.clients {
		client.CloseIdleConnections()
	}
}

func (l *load) send(req request) {
	ctx, leaves := context.Background(), rand.N(30) == 0
	if leaves {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, rand.N(50*time.Millisecond))
		defer cancel()
	}
	webhook := [...]string{replicated, replicated, secure, secure, observed}[rand.N(5)]
	url, toPeer := l.rig.proxy.URL, rand.N(10) == 0
	if toPeer {
		url = "https://" + l.rig.peerListen
	}
	post, err := http.NewRequestWithContext(ctx, http.MethodPost, url+"/"+webhook, bytes.NewReader(req.body))
	var res harness.Response
	if err == nil {
		post.Header.Set("Authorization", "Bearer "+marker+"-apiserver")
		res, err = harness.Do(l.clients[rand.N(2)], post)
	}
	switch {
	case err == nil:
		if webhook == observed {
			req = req.untouched(res)
		} else {
			l.rig.search.scan(inReplies, fmt.Appendf(nil, "%v %s", res.Header, res.Body))
		}
		if problem := req.judge(res); problem != "" {
			l.rig.found.add(problem, "%.200s got %v", req.body, res)
		}
	case webhook == observed && req.garbledByWebhook(res, err):
	case !leaves && !toPeer: // The peer may be restarting.
		l.rig.found.add("a review got no reply", "%.200s to %s: %v; so far %v", req.body, webhook, err, res)
	}
}

// untouched is what to expect in observe mode, which passes on whatever the
// webhook says: its echo of the token, a refused user, or text that is no review.
func (req request) untouched(res harness.Response) request {
	if bytes.Contains(req.body, []byte(goodPrefix+refusedUser)) {
		req.user = refusedUser
	}
	if !json.Valid(res.Body) {
		req.verdict = ""
	}
	return req
}

// garbledByWebhook recognises the two broken replies that observe mode passes on:
// false gzip, and an echo of the review that is cut short.
func (req request) garbledByWebhook(res harness.Response, err error) bool {
	return errors.Is(err, gzip.ErrHeader) || res.Took < slowest && res.Code == http.StatusOK && bytes.HasPrefix(req.body, res.Body)
}

// judge names what is wrong with a reply, if anything.
func (req request) judge(res harness.Response) string {
	switch {
	case res.Took > slowest:
		return "a reply came long after the deadline"
	case res.Outcome == "" || res.Outcome == "internal_error":
		return "a reply had no proper outcome"
	case res.User() != "" && res.User() != req.user:
		return "a token was authenticated as the wrong user"
	case res.Code == http.StatusOK && !strings.Contains(string(res.Body), req.verdict) && !isOwnDenial(res):
		return "a verdict was not the webhook's"
	default:
		return ""
	}
}

// isOwnDenial recognises an access review that Breakwater denied because it did not ask the webhook.
func isOwnDenial(res harness.Response) bool {
	verdicts := []string{"allowed", "denied", "no_opinion", "forwarded", "cached_allow", "cached_denial", "stale_allow"}
	return !slices.Contains(verdicts, res.Outcome) && bytes.Contains(res.Body, []byte(`"denied":true`))
}
