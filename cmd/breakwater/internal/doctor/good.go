package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/breakwater/breakwater/proxy/match"
	"github.com/breakwater/breakwater/proxy/review"
)

// examineGood reports whether the webhook allowed a token that it should.
func (t trial) examineGood(ctx context.Context, check string, token review.Token) bool {
	a := t.askToken(ctx, t.caller.Version, token)
	_, byStatus := errors.AsType[review.StatusError](a.err)
	expiry := token.Claims().Expiry
	var other attempt
	if !a.allowed() && (a.err == nil || byStatus) && !t.late(a) {
		other = t.askToken(ctx, t.otherVersion(), token)
	}
	if check != "canary" {
		defer t.examineRules(check, token, cmp.Or(a.User, other.User))
	}
	switch {
	case a.allowed() && a.User == "":
		t.add(Warn, check, "allowed, but with no user name", "the webhook must set status.user.username")
	case a.allowed():
		t.reportAnswer(check, fmt.Sprintf("allowed as %.100q", strings.ReplaceAll(a.User, token.Reveal(), "[redacted]")), a)
	case !expiry.IsZero() && expiry.Before(time.Now()):
		t.add(Fail, check, "it is a JWT that expired at "+expiry.UTC().Format(time.RFC3339), "use a current one")
	case other.allowed():
		t.reportVersion(check)
		junk := t.askToken(ctx, t.otherVersion(), madeUpToken())
		if junk.allowed() {
			t.reportOpen()
		}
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
