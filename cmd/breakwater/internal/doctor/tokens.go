package doctor

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"path"
	"slices"
	"strings"

	"github.com/breakwater/breakwater/config/userfile"
	"github.com/breakwater/breakwater/proxy/match"
	"github.com/breakwater/breakwater/proxy/review"
)

const badToken = "bad token"

// examineTokens asks about the good tokens first. Only an allow shows which version the
// webhook speaks, and that a denial is about the token and not about us.
func (t *trial) examineTokens(ctx context.Context) {
	good, anyAllowed := t.goodTokens(), false
	for _, check := range slices.Sorted(maps.Keys(good)) {
		a := t.askToken(ctx, check, good[check])
		t.reportGood(check, good[check], a)
		anyAllowed = anyAllowed || a.allowed()
	}
	a := t.askToken(ctx, badToken, review.NewToken("breakwater-doctor-"+rand.Text()))
	switch {
	case a.allowed():
		t.add(Fail, badToken, "the webhook ALLOWED a made-up token, so anyone can log in", "check the webhook and its URL before anything else")
	case a.failedWith != 0 && anyAllowed:
		t.add(Fail, badToken, fmt.Sprintf("the webhook denies with HTTP %d, which counts as a failure, so a revoked token works for staleFor", a.failedWith), unlistedRemedy(a.failedWith))
	default:
		a.said = denial(a)
		t.judge(badToken, a)
	}
	if len(good) == 0 && a.err == nil && a.Status >= http.StatusInternalServerError {
		t.add(Fail, "good token", "none was tried, and a webhook that is down answers 500 too", "set a canary, or pipe a good token to --token-stdin")
	} else if len(good) == 0 && a.err == nil {
		t.add(Note, "good token", "none was tried, and a webhook that is broken or refuses our credentials also denies", "pipe one to --token-stdin")
	}
}

// goodTokens are by the name of their check. A file that does not load has been reported.
func (t *trial) goodTokens() map[string]review.Token {
	good := map[string]review.Token{}
	if t.GoodToken != nil {
		good["good token"] = *t.GoodToken
	}
	for check, file := range map[string]string{"canary": t.webhook.Canary.TokenFile, "callback": t.webhook.Callback.TokenFile} {
		if data, err := userfile.Read(file, userfile.Secret); err == nil {
			good[check] = review.NewToken(strings.TrimSpace(string(data)))
		}
	}
	return good
}

// askToken also tries the other version, if the answer may mean that the webhook speaks
// only that. If it does, the trial goes on in it, since one flag changes kube-apiserver's.
func (t *trial) askToken(ctx context.Context, check string, token review.Token) attempt {
	asked, body := review.NewTokenReview(t.caller.Version, token)
	first := t.ask(ctx, asked, body)
	inOtherVersion := errors.Is(first.err, review.ErrWrongKind)
	surprising := first.err == nil && !first.allowed() && (check != badToken || first.Status >= http.StatusBadRequest)
	if !inOtherVersion && !surprising && first.failedWith == 0 {
		return first
	}
	other := review.TokenV1
	if t.caller.Version == other {
		other = review.TokenV1beta1
	}
	asked, body = review.NewTokenReview(other, token)
	second := t.ask(ctx, asked, body)
	if works := second.allowed() || inOtherVersion && second.err == nil; !works {
		return first
	}
	result := Fail
	if t.caller.Source == "" { // We do not know which it sends.
		result = Warn
	}
	t.add(result, check, fmt.Sprintf("the webhook works with %s but not with %s", other, t.caller.Version),
		"kube-apiserver needs --authentication-token-webhook-version="+path.Base(string(other))+"; pass --apiserver-manifest to check that")
	t.caller.Version = other
	return second
}

func (t *trial) reportGood(check string, token review.Token, a attempt) {
	switch {
	case a.err != nil:
		t.reportNoVerdict(check, a)
	case !a.allowed():
		t.add(Fail, check, denial(a), "check the token; if it is good, the webhook's backend is down, or it refuses our credentials")
	case a.User == "":
		t.add(Warn, check, "allowed, but with no user name", "the webhook must set status.user.username")
	default:
		a.said = fmt.Sprintf("allowed as %.100q", strings.ReplaceAll(a.User, token.Reveal(), "[redacted]"))
		t.judge(check, a)
	}
	for i, rule := range t.webhook.Refuse {
		if matches := match.Rule(rule, token, token.Claims()) || rule.User != "" && rule.User == a.User; matches && check != "canary" {
			t.add(Fail, check, fmt.Sprintf("refuse[%d] matches it, so Breakwater would deny it", i), "narrow or remove that rule")
		}
	}
}

// denial says how the webhook put it.
func denial(a attempt) string {
	switch {
	case a.Status >= http.StatusBadRequest:
		return fmt.Sprintf("denied with HTTP %d, which is in denyStatuses", a.Status)
	case a.Uncached:
		return fmt.Sprintf("denied with HTTP %d and status.error", a.Status)
	default:
		return fmt.Sprintf("denied with HTTP %d and authenticated: false", a.Status)
	}
}

func unlistedRemedy(status review.StatusError) string {
	switch {
	case status == http.StatusInternalServerError:
		return "add 500 to upstream.denyStatuses; that cannot be told from an outage, so set a canary too"
	case status/100 != 4 || status == http.StatusTooManyRequests || status == http.StatusRequestTimeout:
		return "that status cannot be told from an outage; have the webhook answer authenticated: false, or until then lower cache.staleFor"
	default:
		return fmt.Sprintf("add %d to upstream.denyStatuses", status)
	}
}
