package doctor

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/breakwater/breakwater/config"
	"github.com/breakwater/breakwater/proxy/internal/review"
	"github.com/breakwater/breakwater/proxy/internal/upstream"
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
	reporter
	client  *upstream.Client
	webhook config.Webhook
	caller  caller
	timeout time.Duration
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
	return upstream.Route{Path: t.caller.path, Query: "timeout=30s", Authorization: t.caller.authorization.header()}
}

func (t trial) ask(ctx context.Context, asked review.Review, body []byte) attempt {
	ctx, cancel := context.WithTimeout(ctx, t.timeout)
	defer cancel()
	start := time.Now()
	reply, err := t.call(ctx, body)
	a := attempt{err: err, took: time.Since(start)}
	if err != nil {
		if errors.Is(ctx.Err(), context.DeadlineExceeded) {
			a.err = fmt.Errorf("%w within %s", errTimeLimit, t.timeout)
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
	const otherKind = "if it is not meant for this kind of review, pass --review token, access or none"
	message, remedy := err.Error(), "check the URL's path; "+otherKind
	status, _ := errors.AsType[review.StatusError](err)
	failure, isFailure := errors.AsType[*upstream.Error](err)
	switch {
	case isFailure:
		message, remedy = explain(failure)
		if failure.Reason == "ConnectionLost" && t.client.UsesTLS() && t.client.Certificate == nil {
			remedy = "it may need a client certificate"
		}
	case errors.Is(err, errWantsTLS):
		remedy = "change the upstream URL to https"
	case errors.Is(err, errTimeLimit):
		remedy = "its workers may all be busy, or its backend down; read its log, or wait longer with --timeout"
	case status == http.StatusNotFound || status == http.StatusMethodNotAllowed || status/100 == 3:
		message += " at " + t.client.Target(t.route()).Path
		remedy = "put the webhook's exact path in the upstream URL; redirects are not followed"
		if t.client.URL.Path == "" && t.caller.kubeconfig == "" {
			remedy = "the upstream URL has no path, so kube-apiserver's is used; add the path to it, or pass --apiserver-manifest"
		}
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		remedy = fmt.Sprintf("check the credentials that the webhook wants from its caller; if this is how it denies a token, add %d to upstream.denyStatuses", status)
	case status == http.StatusTooManyRequests:
		remedy = "it is throttling; try again, and set limits.maxPerSecond below its quota"
	case status >= http.StatusInternalServerError:
		remedy = "read the webhook's log; " + otherKind
	}
	t.add(Fail, check, message, remedy)
}

func (t trial) late(a attempt) bool { return a.took > t.webhook.Deadline }

func rounded(d time.Duration) time.Duration {
	if d < 10*time.Millisecond {
		return d.Round(100 * time.Microsecond)
	}
	return d.Round(time.Millisecond)
}

// reportAnswer passes a verdict that came in time.
func (t trial) reportAnswer(check, what string, a attempt) {
	message := fmt.Sprintf("%s in %s", what, rounded(a.took))
	if t.late(a) {
		t.add(Warn, check, fmt.Sprintf("%s, past the deadline (%s), so a first try fails", message, t.webhook.Deadline),
			"raise deadline if this is the webhook's normal pace")
		return
	}
	t.add(OK, check, message, "")
}

func (t trial) examineAccess(ctx context.Context) {
	asked := review.Review{Kind: review.AccessReview, APIVersion: t.caller.version}
	a := t.ask(ctx, asked, fmt.Appendf(nil,
		`{"kind":"SubjectAccessReview","apiVersion":%q,"spec":{"user":"breakwater-doctor","resourceAttributes":{"verb":"get","version":"v1","resource":"secrets","namespace":"breakwater-doctor"}}}`,
		asked.APIVersion))
	switch {
	case a.err != nil:
		t.reportNoVerdict("access", a.err)
	case a.Verdict == review.Allow:
		t.add(Warn, "access", "the webhook lets a made-up user read secrets", "check its policy")
	case a.Verdict == review.NoOpinion:
		t.reportAnswer("access", "had no opinion on a made-up user", a)
	case !t.webhook.Authorization.OnFailureSet && !t.caller.failsClosed:
		t.add(Warn, "access", "the webhook gives explicit denials, and in an overload kube-apiserver would skip them and ask its next authorizer",
			"set authorization.onFailure: deny to fail closed, or error to accept that")
	default:
		t.reportAnswer("access", "denied a made-up user", a)
	}
}
