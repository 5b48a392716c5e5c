// Package diagnosis reads a webhook's last minute, and says where the trouble is.
//
// It blames causes before their effects. A slow webhook and a flood both fill the
// slots, so our limits are at fault only when neither is. A flood makes calls late,
// so it is looked for before lateness is held against the webhook, but after the
// signs that no flood could cause.
//
// A verdict is served on the open admin address, so it never names a caller.
package diagnosis

import (
	"fmt"
	"slices"
	"strings"

	"github.com/breakwater/breakwater/proxy/internal/telemetry/stats"
)

// Trouble is where to look first.
type Trouble string

// The troubles.
const (
	None       Trouble = "none"
	Idle       Trouble = "idle"
	Webhook    Trouble = "webhook"
	Replica    Trouble = "replica"
	Sources    Trouble = "sources"
	Credential Trouble = "credential"
	Denials    Trouble = "denials"
	NewTokens  Trouble = "new_tokens"
	Flood      Trouble = "flood"
	Limits     Trouble = "limits"
	Handshakes Trouble = "handshakes"
	Callers    Trouble = "callers"
	Setup      Trouble = "setup"
	Bug        Trouble = "bug"
)

func (t Trouble) headline() string {
	return map[Trouble]string{
		None:       "OK",
		Idle:       "OK, but idle",
		Webhook:    "THE WEBHOOK is in trouble",
		Replica:    "A REPLICA is in trouble",
		Sources:    "SOME REVIEWS keep failing at the webhook",
		Credential: "OUR CREDENTIAL seems to be refused",
		Denials:    "EVERY TOKEN is being denied",
		NewTokens:  "NEW TOKENS are being denied",
		Flood:      "A FLOOD of bad tokens",
		Limits:     "OUR LIMITS are turning reviews away",
		Handshakes: "TLS HANDSHAKES with callers are failing",
		Callers:    "CALLERS are sending bad requests",
		Setup:      "Serving, but NEEDS ATTENTION",
		Bug:        "A BUG in Breakwater",
	}[t]
}

// Verdict is the reading of one webhook.
type Verdict struct {
	Trouble  Trouble `json:"trouble"`
	Headline string  `json:"headline"`
	Detail   string  `json:"detail"`
	Next     string  `json:"next,omitempty"`
	// Enforcing is set in observe mode.
	Enforcing *Forecast `json:"enforcing,omitempty"`
}

// handful is how many of anything it takes to be more than chance.
const handful = 5

const tryDoctor = "Run breakwater doctor, and read the webhook's own log."

// Judge returns the verdict on a webhook.
func Judge(s *stats.Snapshot) Verdict {
	v := trafficOf(s).judge()
	if s.Observing {
		v.Enforcing = forecast(s.Observed)
	}
	return v
}

func (t *traffic) judge() Verdict {
	for _, rule := range []func() Verdict{t.replicas, t.outage, t.denyingEveryone, t.flood, t.fewSources, t.failures, t.nobodyPasses, t.sheds, t.faults} {
		if v := rule(); v.Trouble != "" {
			return v
		}
	}
	switch {
	case t.all.total == 0 && t.Gate.InUse == 0:
		return say(Idle, "If there should be some, run doctor with --apiserver-manifest.", "No review arrived in %s.", t.window())
	case t.Observing:
		return say(None, "", "%s in %s, only observed: nothing is protected yet.", count(t.all.total, "review"), t.window())
	default:
		return say(None, "", "%s in %s; %d failed and none was shed.", count(t.all.total, "review"), t.window(), t.all.failed)
	}
}

// BlamesWebhook reports whether good tokens may be failing at the webhook.
func (v Verdict) BlamesWebhook() bool {
	return slices.Contains([]Trouble{Webhook, Replica, Credential, Denials, NewTokens}, v.Trouble)
}

// WithHandshakes weighs the listener's failed handshakes, which belong to no
// webhook, against the reviews that did arrive for any.
func (v Verdict) WithHandshakes(failed, reviews uint64, cause string) Verdict {
	if failed <= reviews || v.Trouble != Idle && (v.Trouble != None || failed < handful) {
		return v
	}
	next := "Check the caller's client certificate and TLS version against listen.tls."
	if strings.HasPrefix(cause, "remote error") {
		next = "The caller rejects our certificate. Check its caBundle or kubeconfig CA, and the names in the certificate."
	}
	blamed := say(Handshakes, next, "In the last minute %s failed and %s arrived. The latest failure: %s.",
		count(failed, "handshake"), count(reviews, "review"), cause)
	blamed.Enforcing = v.Enforcing
	return blamed
}

func say(what Trouble, next, format string, args ...any) Verdict {
	return Verdict{Trouble: what, Headline: what.headline(), Detail: fmt.Sprintf(format, args...), Next: next}
}

func count[N int | uint64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}
