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

	"github.com/breakwater/breakwater/proxy/match"
	"github.com/breakwater/breakwater/proxy/review"
)

func (t trial) askToken(ctx context.Context, version review.APIVersion, token review.Token) attempt {
	asked, body := review.NewTokenReview(version, token)
	return t.ask(ctx, asked, body)
}

// examineTokens asks about a made-up token, the operator's good one and the
// canary. Only an allow shows that a denial was about the token and not about us.
func (t trial) examineTokens(ctx context.Context, goodToken func() string) {
	madeUp := review.NewToken("breakwater-doctor-" + rand.Text())
	denial := t.askToken(ctx, t.caller.version, madeUp)
	status, byStatus := errors.AsType[review.StatusError](denial.err)
	if denial.err != nil && !byStatus {
		t.reportNoDenial(ctx, madeUp, denial.err)
		return
	}
	if !byStatus {
		t.reportDenial(denial)
	}

	tried, allowed := false, false
	if goodToken != nil {
		token := review.NewToken(goodToken())
		tried, allowed = true, t.examineGood(ctx, "good token", token)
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
		t.add(Warn, "good token", "none was tried, and a webhook that is down answers 500 too", "set a canary, or pipe a good token to --token-stdin")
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
	data, err := readText(file)
	return review.NewToken(strings.TrimSpace(string(data))), err == nil
}

func (t trial) reportDenial(a attempt) {
	if a.allowed() {
		t.add(Fail, "bad token", "the webhook ALLOWED a made-up token, so anyone can log in", "check the webhook and its URL before anything else")
		return
	}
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

func (t trial) reportNoDenial(ctx context.Context, madeUp review.Token, err error) {
	if errors.Is(err, review.ErrWrongKind) && t.askToken(ctx, t.otherVersion(), madeUp).err == nil {
		t.reportVersion("bad token")
		return
	}
	t.reportNoVerdict("bad token", err)
}

func (t trial) otherVersion() review.APIVersion {
	if t.caller.version == review.TokenV1 {
		return review.TokenV1beta1
	}
	return review.TokenV1
}

// reportVersion is a failure only where we know which version kube-apiserver sends.
func (t trial) reportVersion(check string) {
	result := Fail
	if t.caller.source == "" {
		result = Warn
	}
	_, version, _ := strings.Cut(string(t.otherVersion()), "/")
	t.add(result, check, fmt.Sprintf("the webhook works with %s but not with %s", t.otherVersion(), t.caller.version),
		"kube-apiserver needs --authentication-token-webhook-version="+version+"; pass --apiserver-manifest to try that version")
}

// examineGood reports whether the webhook allowed a token that it should.
func (t trial) examineGood(ctx context.Context, check string, token review.Token) bool {
	a := t.askToken(ctx, t.caller.version, token)
	_, byStatus := errors.AsType[review.StatusError](a.err)
	expiry := token.Claims().Expiry
	if check != "canary" {
		defer t.examineRules(check, token, a.User)
	}
	switch {
	case a.allowed() && a.User == "":
		t.add(Warn, check, "allowed, but with no user name", "the webhook must set status.user.username")
	case a.allowed():
		t.reportAnswer(check, fmt.Sprintf("allowed as %.100q", strings.ReplaceAll(a.User, token.Reveal(), "[redacted]")), a)
	case !expiry.IsZero() && expiry.Before(time.Now()):
		t.add(Fail, check, "it is a JWT that expired at "+expiry.UTC().Format(time.RFC3339), "use a current one")
	case (a.err == nil || byStatus) && !t.late(a) && t.askToken(ctx, t.otherVersion(), token).allowed():
		t.reportVersion(check)
	case a.err != nil:
		t.reportNoVerdict(check, a.err)
	default:
		remedy := "check the token; if it is good, the webhook's backend is down"
		if a.Status >= http.StatusBadRequest {
			remedy += ", or the webhook refuses our credentials"
		}
		t.add(Fail, check, fmt.Sprintf("denied in %s with %s", rounded(a.took), denialForm(a.Reply)), remedy)
	}
	return a.allowed()
}

func (t trial) examineRules(check string, good review.Token, user string) {
	for i, rule := range t.webhook.Refuse {
		if match.Rule(rule, good, good.Claims()) || rule.User != "" && rule.User == user {
			t.add(Fail, check, fmt.Sprintf("refuse[%d] matches it, so Breakwater would deny it", i), "narrow or remove that rule")
		}
	}
}
