package doctor

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/breakwater/breakwater/cmd/breakwater/internal/distro"
	"github.com/breakwater/breakwater/config"
	"github.com/breakwater/breakwater/proxy/review"
	"github.com/breakwater/breakwater/proxy/upstream"
)

// maxReply is what the proxy accepts in answer to a token or access review.
const maxReply = 1 << 20

var (
	errTooLarge  = errors.New("the webhook's reply is larger than 1 MiB")
	errWantsTLS  = errors.New("the webhook expects TLS on this port")
	errTimeLimit = errors.New("no answer")
)

// trial puts reviews to one webhook, with the proxy's own client and reader.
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
	// echoed means that the reply quoted the token.
	echoed bool
}

func (a attempt) allowed() bool { return a.err == nil && a.Verdict == review.Allow }

func (t trial) route() upstream.Route {
	return upstream.Route{Path: t.caller.path, Query: fmt.Sprintf("timeout=%ds", (t.caller.Timeout+time.Second-1)/time.Second), Authorization: *t.caller.authorization}
}

func (t trial) ask(ctx context.Context, asked review.Review, body []byte) attempt {
	timeout := min(t.Timeout, t.webhook.Upstream.Timeout)
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	start := time.Now()
	reply, err := t.call(ctx, body)
	a := attempt{err: err, took: time.Since(start)}
	if err != nil {
		if errors.Is(ctx.Err(), context.DeadlineExceeded) {
			a.err = fmt.Errorf("%w within %s", errTimeLimit, timeout)
		}
		return a
	}
	// Go and nginx both answer plain HTTP on a TLS port with a 400, which would pass for a denial.
	if !t.client.UsesTLS() && reply.Status == http.StatusBadRequest && bytes.Contains(reply.Body, []byte("HTTPS")) {
		a.err = errWantsTLS
		return a
	}
	a.echoed = asked.Kind == review.TokenReview && bytes.Contains(reply.Body, []byte(asked.Token.Reveal()))
	a.Answer, a.err = asked.Read(reply, t.webhook.Upstream.DenyStatuses)
	return a
}

func (t trial) call(ctx context.Context, body []byte) (review.Reply, error) {
	resp, err := t.client.Post(ctx, t.route(), body, false)
	if err != nil {
		return review.Reply{}, err
	}
	defer resp.Body.Close()
	if to, err := resp.Location(); resp.StatusCode/100 == 3 && err == nil {
		return review.Reply{}, redirectError{resp.StatusCode, to.Scheme == t.client.URL.Scheme && to.Host == t.client.URL.Host}
	}
	data, err := io.ReadAll(io.LimitReader(resp.Body, maxReply+1))
	if err != nil {
		return review.Reply{}, t.client.Explain(err)
	}
	if len(data) > maxReply {
		return review.Reply{}, errTooLarge
	}
	return review.Reply{Status: resp.StatusCode, ContentType: resp.Header.Get("Content-Type"), Body: data}, nil
}

// reportNoVerdict says why a call brought no verdict, and what to try.
func (t trial) reportNoVerdict(check string, err error) {
	const otherKind = "if it is not meant for this kind of review, say which with --review"
	message, remedy := err.Error(), "check the URL's path; "+otherKind
	status, _ := errors.AsType[review.StatusError](err)
	failure, isFailure := errors.AsType[*upstream.Error](err)
	switch {
	case isFailure:
		message, remedy = explain(failure)
		if failure.Reason == "ConnectionLost" && t.client.UsesTLS() && t.client.Certificate == nil {
			remedy = "it may need a client certificate"
		}
	case errors.As(err, new(redirectError)):
		remedy = "put the URL that it redirects to in the upstream; only a 307 or 308 within the same scheme, host and port is followed, 3 times at most"
	case errors.Is(err, errWantsTLS):
		remedy = "change the upstream URL to https"
	case errors.Is(err, errTimeLimit):
		remedy = "its workers may all be busy, or its backend down; read its log, or wait longer with --timeout"
	case status == http.StatusNotFound || status == http.StatusMethodNotAllowed || status/100 == 3:
		message += " at " + t.client.Target(t.route()).Path
		remedy = "put the webhook's exact path in the upstream URL"
		if t.client.URL.Path == "" && t.caller.Source == "" {
			remedy = "the upstream URL has no path, so kube-apiserver's is used; pass that with --path, or pass --apiserver-manifest or --webhook-config"
		}
	case (status == http.StatusUnauthorized || status == http.StatusForbidden) && t.caller.Review != distro.ReviewToken:
		remedy = "check the credentials that the webhook wants from its caller"
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		remedy = fmt.Sprintf("check the credentials that the webhook wants from its caller; if this is how it denies a token, add %d to upstream.denyStatuses", status)
	case status == http.StatusTooManyRequests:
		remedy = "it is throttling; try again, and set limits.maxPerSecond below its quota"
	case status >= http.StatusInternalServerError:
		remedy = "read the webhook's log; " + otherKind
		if status == http.StatusInternalServerError && check == "bad token" {
			remedy += "; if it denies every bad token this way, pass a good one with --token-stdin to confirm that"
		}
	}
	t.add(Fail, check, message, remedy)
}

// redirectError is a redirect that the proxy does not follow. It does not say
// where to, since the webhook may have put a token there.
type redirectError struct {
	status     int
	sameOrigin bool
}

func (e redirectError) Error() string {
	why := "which would turn the POST into a GET"
	if keepsBody := e.status == http.StatusTemporaryRedirect || e.status == http.StatusPermanentRedirect; keepsBody && e.sameOrigin {
		why = "more times than Breakwater follows"
	} else if keepsBody {
		why = "to another scheme, host or port, where Breakwater sends no review"
	}
	return fmt.Sprintf("the webhook redirects with HTTP %d, %s", e.status, why)
}
