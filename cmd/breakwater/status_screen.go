package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/breakwater/breakwater/proxy/status"
)

const (
	// These keep the diagnosis on the screen.
	maxReloadLines, maxRules = 3, 3
	askOverSocket            = "To see who is busiest, ask over admin.socket: use --config or --socket."
)

// status says what is wrong, who is affected and what to do. The evidence follows if asked for.
func (s *screen) status(page status.Page, how view) {
	for _, w := range page.Webhooks {
		s.diagnosis(w)
		fmt.Fprintln(s)
	}
	s.process(page)
	for _, w := range page.Webhooks {
		if how.details {
			s.details(w)
		}
		if how.details || how.busiest {
			s.busiest(w)
		}
	}
	if how.details && page.Peers != nil {
		s.peers(page.Peers)
	}
	s.say("", "breakwater %s, up %s, config %s", page.Version, distance(page.Started), cmp.Or(page.Config.Fingerprint, "unknown"))
	s.sayIf(!how.details, "", "Add --details for the tables. For one user, run breakwater explain.")
}

func (s *screen) diagnosis(w status.Webhook) {
	d, end := w.Diagnosis, w.Cache.StaleRunsOut
	s.line("%s: %s", w.Name, cmp.Or(d.Headline, "no diagnosis"))
	s.say("  ", "%s", cmp.Or(d.Detail, "The running process is older than this command. Ask with its own binary."))
	s.sayIf(d.Affected != "", "  Affected: ", "%s.", d.Affected)
	if end.After(time.Now()) {
		s.say("  ", "Stale answers keep known users in. They start to run out in %s (%s).", distance(end), end.Local().Format(time.TimeOnly))
	} else if !end.IsZero() {
		s.say("  ", "Stale answers STARTED TO RUN OUT %s ago: known users are being locked out.", distance(end))
	}
	s.sayIf(d.Next != "", "  Next: ", "%s", d.Next)
	if w.Busiest != nil {
		s.rules(w.Busiest.Families)
	} else if d.Trouble == status.TroubleFlood || d.Trouble == status.TroubleSources {
		s.say("  ", askOverSocket)
	}
	if d.Enforcing != nil {
		s.say("  ", "%s", d.Enforcing.Detail)
	}
	if p := w.Protection; p.Summary != "" && (!d.BlamesWebhook() || w.Observed != nil) {
		s.line("  If the webhook died now:")
		s.say("    ", "%s", p.Summary)
		for _, gap := range p.Gaps {
			s.say("    ! ", "%s", gap.Detail)
		}
	}
}

// rules are printed whole on one line, so that they can be copied.
func (s *screen) rules(families []status.Caller) {
	var rules []string
	for _, c := range families {
		if c.Refuse != "" && len(rules) < maxRules {
			rules = append(rules, c.Refuse)
		}
	}
	if len(rules) > 0 {
		s.say("  ", "No token like these has passed since startup. If no user has one, give the webhook this rule, merged with any that it has:")
		s.line("    refuse: [%s]", strings.Join(rules, ", "))
	}
}

// process writes what needs the operator and belongs to no one webhook.
func (s *screen) process(page status.Page) {
	s.sayIf(page.Draining, "DRAINING: ", "this process is shutting down.")
	blamed := slices.ContainsFunc(page.Webhooks, func(w status.Webhook) bool { return w.Diagnosis.Trouble == status.TroubleHandshakes })
	if h := page.Handshakes; h.Failed > 0 && !blamed {
		s.say("TLS: ", "%s failed in the last minute. The latest: %s", status.Count(h.Failed, "handshake"), h.LastCause)
	}
	if a := page.Audit; a != nil && (a.Lost > 0 || a.Error != "") {
		s.say("AUDIT: ", "%s lost since startup. %s", status.Count(a.Lost, "line"), a.Error)
	}
	if state := page.State; state != nil && state.Error != "" {
		s.say("STATE: ", "Saves have failed for %s, so a restart would lose the stale allows. %s", distance(state.FailingSince), state.Error)
	}
	for _, problem := range page.Peers.Problems() {
		s.say("PEERS: ", "%s", problem)
	}
	if page.Reload.OK {
		return
	}
	outcome, lines := "FAILED", strings.Split(page.Reload.Error, "\n")
	if len(page.Config.AwaitRestart) > 0 {
		outcome = "INCOMPLETE"
	}
	s.line("RELOAD %s %s ago. What is running is not what the file says.", outcome, distance(page.Reload.At))
	for _, line := range lines[:min(len(lines), maxReloadLines)] {
		s.say("  ", "%s", line)
	}
	s.sayIf(len(lines) > maxReloadLines, "  ", "Run breakwater check for the rest.")
}
