package doctor

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/breakwater/breakwater/cmd/breakwater/internal/apiserver"
	"github.com/breakwater/breakwater/config"
	"github.com/breakwater/breakwater/proxy/memory"
	"github.com/breakwater/breakwater/proxy/review"
	"github.com/breakwater/breakwater/proxy/upstream"
)

// trial puts reviews to one webhook as one caller would, with the proxy's own client and reader.
type trial struct {
	exam
	client  *upstream.Client
	webhook config.Webhook
	caller  caller
}

// attempt is one call. It has a verdict exactly when err is nil.
type attempt struct {
	review.Answer
	err  error
	took time.Duration
	// said puts the verdict in words.
	said string
	// failedWith is the HTTP status, if that is what left it with no verdict.
	failedWith review.StatusError
}

func (a attempt) allowed() bool { return a.err == nil && a.Verdict == review.Allow }

func (t *trial) ask(ctx context.Context, asked review.Review, body []byte) attempt {
	timeout := min(t.Timeout, t.webhook.Upstream.Timeout)
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	start := time.Now()
	reply, err := t.call(ctx, body)
	a := attempt{err: err, took: time.Since(start)}
	if err == nil {
		a.Answer, a.err = asked.Read(reply, t.webhook.Upstream.DenyStatuses)
		a.failedWith, _ = errors.AsType[review.StatusError](a.err)
	} else if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		a.err = fmt.Errorf("no answer within %s; read the webhook's log for busy workers or a backend that is down, or wait longer with --timeout", timeout)
	}
	return a
}

func (t *trial) call(ctx context.Context, body []byte) (review.Reply, error) {
	route := t.caller.route
	route.Query = fmt.Sprintf("timeout=%ds", (t.caller.Timeout+time.Second-1)/time.Second)
	resp, err := t.client.Post(ctx, route, body, false)
	if err != nil {
		return review.Reply{}, err
	}
	defer resp.Body.Close()
	switch data, err := io.ReadAll(io.LimitReader(resp.Body, memory.MaxCacheable+1)); {
	case err != nil:
		return review.Reply{}, t.client.Explain(err)
	case len(data) > memory.MaxCacheable:
		return review.Reply{}, errors.New("the webhook's reply is larger than 1 MiB; check the URL's path")
	case !t.client.UsesTLS() && resp.StatusCode == http.StatusBadRequest && bytes.Contains(data, []byte("HTTPS")):
		// Go and nginx both answer plain HTTP on a TLS port with a 400, which would pass for a denial.
		return review.Reply{}, errors.New("the webhook expects TLS on this port; change the upstream URL to https")
	default:
		return review.Reply{Status: resp.StatusCode, ContentType: resp.Header.Get("Content-Type"), Body: data}, nil
	}
}

// reportNoVerdict says why a call brought no verdict, and what to try.
func (t *trial) reportNoVerdict(check string, a attempt) {
	remedy := "read the webhook's log; if it takes another kind of review, say which with --review; if it denies bad tokens this way, confirm that with --token-stdin"
	switch status := a.failedWith; {
	case status == 0:
		t.fail(check, a.err)
		return
	case status == http.StatusTemporaryRedirect || status == http.StatusPermanentRedirect:
		// Where to is not shown, since the webhook may have put a token there.
		remedy = "it redirects to another scheme, host or port, or more times than Breakwater follows; put the final URL in the upstream"
	case status/100 == 3:
		remedy = "following that would turn the POST into a GET; put the final URL in the upstream"
	case (status == http.StatusNotFound || status == http.StatusMethodNotAllowed) && t.client.URL.Path == "" && t.caller.Source == "":
		remedy = "the upstream URL has no path, so kube-apiserver's is used; pass that with --path, or pass --apiserver-manifest or --webhook-config"
	case status == http.StatusNotFound || status == http.StatusMethodNotAllowed:
		remedy = "put the webhook's exact path in the upstream URL"
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		remedy = "check the credentials that the webhook wants from its caller; if this is how it denies a token, add it to upstream.denyStatuses"
	case status == http.StatusTooManyRequests:
		remedy = "it is throttling; try again, and set limits.maxPerSecond below its quota"
	}
	t.add(Fail, check, fmt.Sprintf("%v at %s", a.err, t.client.Target(t.caller.route).Path), remedy)
}

// judge passes a verdict that came in time. The margin is for our reply to get back.
func (t *trial) judge(check string, a attempt) {
	message := fmt.Sprintf("%s in %s", a.said, a.took.Round(100*time.Microsecond))
	timeout, deadline, isToken := t.caller.Timeout, t.webhook.Deadline, t.caller.Kind == apiserver.Authentication
	// A late answer that is cached serves the next try. A late denial locks nobody out.
	pastTimeout, pastDeadline := Fail, Fail
	if check == badToken {
		pastTimeout = Warn
	}
	if isToken || t.caller.Kind == apiserver.Authorization {
		pastDeadline = Warn
	}
	switch {
	case a.err != nil:
		t.reportNoVerdict(check, a)
	case a.took > timeout-timeout/20:
		t.add(pastTimeout, check, fmt.Sprintf("%s, too near or past kube-apiserver's time-out of %s", message, timeout), "raise that if this is the webhook's normal pace")
	case a.took > deadline.Value && !deadline.Auto:
		t.add(pastDeadline, check, fmt.Sprintf("%s, past the deadline (%s), so a first try fails", message, deadline.Value), "raise deadline if this is the webhook's normal pace")
	case a.took > deadline.Value && isToken:
		t.add(Warn, check, message+", so a first try can fail until Breakwater has learnt this pace", "see whether the webhook's backend is down")
	default:
		t.add(OK, check, message, "")
	}
}
