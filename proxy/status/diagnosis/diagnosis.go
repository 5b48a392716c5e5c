// Package diagnosis reads a webhook's last minute, and says where the trouble is.
//
// It blames causes before their effects. A slow webhook and a flood both fill the
// slots, so our limits are at fault only when neither is. A flood makes calls late,
// so it is looked for before lateness is held against the webhook, but after the
// signs that no flood could cause.
//
// A diagnosis is served on the open admin address, so it never names a caller.
package diagnosis

import (
	"fmt"
	"strings"

	"github.com/breakwater/breakwater/proxy/internal/telemetry/stats"
	"github.com/breakwater/breakwater/proxy/status"
)

func headline(t status.Trouble) string {
	return map[status.Trouble]string{
		status.TroubleNone:       "OK",
		status.TroubleIdle:       "OK, but idle",
		status.TroubleWebhook:    "THE WEBHOOK is in trouble",
		status.TroubleReplica:    "A REPLICA is in trouble",
		status.TroubleSources:    "SOME REVIEWS keep failing at the webhook",
		status.TroubleCredential: "OUR CREDENTIAL seems to be refused",
		status.TroubleDenials:    "EVERY TOKEN is being denied",
		status.TroubleNewTokens:  "NEW TOKENS are being denied",
		status.TroubleFlood:      "A FLOOD of bad tokens",
		status.TroubleLimits:     "OUR LIMITS are turning reviews away",
		status.TroubleHandshakes: "TLS HANDSHAKES with callers are failing",
		status.TroubleCallers:    "CALLERS are sending bad requests",
		status.TroubleSetup:      "Serving, but NEEDS ATTENTION",
		status.TroubleBug:        "A BUG in Breakwater",
	}[t]
}

// handful is how many of anything it takes to be more than chance.
const handful = 5

const tryDoctor = "Run breakwater doctor, and read the webhook's own log."

// Judge returns the diagnosis on a webhook.
func Judge(s *stats.Snapshot) status.Diagnosis {
	v := trafficOf(s).judge()
	if s.Observing {
		v.Enforcing = forecast(s.Observed)
	}
	return v
}

func (t *traffic) judge() status.Diagnosis {
	for _, rule := range []func() status.Diagnosis{t.replicas, t.outage, t.denyingEveryone, t.flood, t.fewSources, t.failures, t.nobodyPasses, t.sheds, t.faults} {
		if v := rule(); v.Trouble != "" {
			return v
		}
	}
	switch {
	case t.all.total == 0 && t.Gate.InUse == 0:
		return say(status.TroubleIdle, "If there should be some, run doctor with --apiserver-manifest.", "No review arrived in %s.", t.window())
	case t.Observing:
		return say(status.TroubleNone, "", "%s in %s, only observed: nothing is protected yet.", count(t.all.total, "review"), t.window())
	default:
		return say(status.TroubleNone, "", "%s in %s; %d failed and none was shed.", count(t.all.total, "review"), t.window(), t.all.failed)
	}
}

// WithHandshakes weighs the listener's failed handshakes, which belong to no
// webhook, against the reviews that did arrive for any.
func WithHandshakes(v status.Diagnosis, failed, reviews uint64, cause string) status.Diagnosis {
	if failed <= reviews || v.Trouble != status.TroubleIdle && (v.Trouble != status.TroubleNone || failed < handful) {
		return v
	}
	next := "Check the caller's client certificate and TLS version against listen.tls."
	if strings.HasPrefix(cause, "remote error") {
		next = "The caller rejects our certificate. Check its caBundle or kubeconfig CA, and the names in the certificate."
	}
	blamed := say(status.TroubleHandshakes, next, "In the last minute %s failed and %s arrived. The latest failure: %s.",
		count(failed, "handshake"), count(reviews, "review"), cause)
	blamed.Enforcing = v.Enforcing
	return blamed
}

func say(what status.Trouble, next, format string, args ...any) status.Diagnosis {
	return status.Diagnosis{Trouble: what, Headline: headline(what), Detail: fmt.Sprintf(format, args...), Next: next}
}

func count[N int | uint64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}
