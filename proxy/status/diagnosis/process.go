package diagnosis

import (
	"slices"
	"strings"

	"github.com/breakwater/breakwater/config"
	"github.com/breakwater/breakwater/proxy/status"
)

// AddProcess adds to each webhook what follows from the process as a whole.
func AddProcess(page *status.Page, cfg *config.Config) {
	var reviews uint64
	for _, w := range page.Webhooks {
		reviews += w.Recent.Outcomes.Tally().Total()
	}
	var gaps []status.Gap
	if cfg.State.Dir == "" {
		gaps = append(gaps, status.Gap{Reason: status.GapNoState, Detail: "There is no state.dir, so a restart would lose every allow."})
	}
	if page.Peers == nil || !slices.ContainsFunc(page.Peers.Peers, func(p status.Peer) bool { return p.State == status.Connected }) {
		gaps = append(gaps, status.Gap{Reason: status.GapNoPeers, Detail: "No peer is connected, so a user who moved to another node would be unknown there."})
	}
	for i := range page.Webhooks {
		w := &page.Webhooks[i]
		w.Diagnosis = withHandshakes(w.Diagnosis, page.Handshakes, reviews)
		if w.Protection.StaleSeconds > 0 {
			w.Protection.Gaps = append(w.Protection.Gaps, gaps...)
		}
	}
}

// withHandshakes weighs the listener's failed handshakes against the reviews that did arrive.
func withHandshakes(d status.Diagnosis, h status.Handshakes, reviews uint64) status.Diagnosis {
	if uint64(h.Failed) <= reviews || d.Trouble != status.TroubleIdle && (d.Trouble != status.TroubleNone || h.Failed < handful) {
		return d
	}
	next := "Check the caller's client certificate and TLS version against listen.tls."
	if strings.HasPrefix(h.LastCause, "remote error") {
		next = "The caller rejects our certificate. Check its caBundle or kubeconfig CA, and the names in the certificate."
	}
	blamed := say(status.TroubleHandshakes, next, "In the last minute %s failed and %s arrived. The latest failure: %s.",
		count(h.Failed, "handshake"), count(reviews, "review"), h.LastCause)
	blamed.Enforcing = d.Enforcing
	return *blamed
}
