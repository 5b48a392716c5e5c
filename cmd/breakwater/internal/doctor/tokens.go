package doctor

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/breakwater/breakwater/config/userfile"
	"github.com/breakwater/breakwater/proxy/review"
)

func (t trial) askToken(ctx context.Context, version review.APIVersion, token review.Token) attempt {
	asked, body := review.NewTokenReview(version, token)
	return t.ask(ctx, asked, body)
}

// examineTokens asks about a made-up token, the operator's good one and the
// canary. Only an allow shows that a denial was about the token and not about us.
func (t trial) examineTokens(ctx context.Context) {
	denial := t.askToken(ctx, t.caller.Version, madeUpToken())
	status, byStatus := errors.AsType[review.StatusError](denial.err)
	// Anything but a review in this version may mean that the webhook speaks only the other.
	var other attempt
	if byStatus || errors.Is(denial.err, review.ErrWrongKind) || denial.Status >= http.StatusBadRequest {
		other = t.askToken(ctx, t.otherVersion(), madeUpToken())
	}
	switch {
	case denial.allowed() || other.allowed():
		t.reportOpen()
	case errors.Is(denial.err, review.ErrWrongKind) && other.err == nil:
		t.reportVersion("bad token")
		t.caller.Version = t.otherVersion()
		t.reportDenial(other)
	case denial.err == nil:
		t.reportDenial(denial)
	case !byStatus:
		t.reportNoVerdict("bad token", denial.err)
		return
	}

	tried, allowed := false, false
	if t.GoodToken != nil {
		tried, allowed = true, t.examineGood(ctx, "good token", *t.GoodToken)
	}
	if token, ok := tokenIn(t.webhook.Callback.TokenFile); ok {
		tried, allowed = true, t.examineGood(ctx, "callback", token) || allowed
	}
	if token, ok := tokenIn(t.webhook.Canary.TokenFile); ok {
		tried, allowed = true, t.examineGood(ctx, "canary", token) || allowed
		if expiry := token.Claims().Expiry; time.Now().Before(expiry) {
			t.add(Warn, "canary", "it is a JWT that expires at "+expiry.UTC().Format(time.RFC3339)+", and from then on revocations wait for staleFor",
				"rewrite the file before then, or use a token that does not expire")
		}
	}

	switch {
	case !byStatus && denial.Status >= http.StatusInternalServerError && !tried:
		t.add(Fail, "good token", "none was tried, and a webhook that is down answers 500 too", "set a canary, or pipe a good token to --token-stdin")
	case byStatus && allowed:
		t.reportUnlistedStatus(status)
	case byStatus:
		t.reportNoVerdict("bad token", status)
	case !tried:
		t.add(Note, "good token", "none was tried, and a webhook that is broken or refuses our credentials also denies", "pipe one to --token-stdin")
	}
}

// tokenIn passes over a file that does not load, which has been reported with the config's files.
func tokenIn(file string) (review.Token, bool) {
	data, err := userfile.Read(file, userfile.Secret)
	return review.NewToken(strings.TrimSpace(string(data))), err == nil
}

func madeUpToken() review.Token { return review.NewToken("breakwater-doctor-" + rand.Text()) }

// reportOpen is for an allow in either version, since one flag changes kube-apiserver's.
func (t trial) reportOpen() {
	t.add(Fail, "bad token", "the webhook ALLOWED a made-up token, so anyone can log in", "check the webhook and its URL before anything else")
}

func (t trial) reportDenial(a attempt) {
	message := fmt.Sprintf("denied in %s with %s", rounded(a.took), denialForm(a.Reply))
	if a.echoed {
		message += "; it echoes the token, which enforce mode removes"
	}
	if t.late(a) {
		t.add(Warn, "bad token", fmt.Sprintf("%s. That is past %s: each bad token holds a slot that long, and revocations are slow to be believed", message, t.patience().setting),
			"see whether the webhook's backend is down; if this is its normal pace, raise deadline, or set a canary and refuse rules")
		return
	}
	t.add(OK, "bad token", message, "")
}

func denialForm(reply review.Reply) string {
	var wire struct{ Status struct{ Error string } }
	switch {
	case reply.Status >= http.StatusBadRequest:
		return fmt.Sprintf("HTTP %d, which is in denyStatuses", reply.Status)
	case json.Unmarshal(reply.Body, &wire) == nil && wire.Status.Error != "":
		return fmt.Sprintf("HTTP %d and status.error", reply.Status)
	default:
		return fmt.Sprintf("HTTP %d and authenticated: false", reply.Status)
	}
}

func (t trial) reportUnlistedStatus(status review.StatusError) {
	message := fmt.Sprintf("the webhook denies with HTTP %d, which counts as a failure: bad tokens open circuits, and a revoked one works for staleFor", status)
	remedy := fmt.Sprintf("add %d to upstream.denyStatuses", status)
	if status == http.StatusInternalServerError {
		remedy += "; that cannot be told from an outage, so set a canary too"
	} else if status/100 != 4 || status == http.StatusTooManyRequests || status == http.StatusRequestTimeout {
		remedy = "that status cannot be told from an outage; have the webhook answer authenticated: false, or until then lower cache.staleFor"
	}
	t.add(Fail, "bad token", message, remedy)
}

func (t trial) otherVersion() review.APIVersion {
	if t.caller.Version == review.TokenV1 {
		return review.TokenV1beta1
	}
	return review.TokenV1
}

// reportVersion is a failure only where we know which version kube-apiserver sends.
func (t trial) reportVersion(check string) {
	result := Fail
	if t.caller.Source == "" {
		result = Warn
	}
	_, version, _ := strings.Cut(string(t.otherVersion()), "/")
	t.add(result, check, fmt.Sprintf("the webhook works with %s but not with %s", t.otherVersion(), t.caller.Version),
		"kube-apiserver needs --authentication-token-webhook-version="+version+"; pass --apiserver-manifest to try that version")
}
