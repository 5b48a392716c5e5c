package main

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/breakwater/breakwater/proxy/status"
)

// maxReloadLines keeps a config with many mistakes from pushing the diagnosis off the screen.
const maxReloadLines = 3

// renderStatus says what is wrong, who is affected and what to do. The evidence follows if asked for.
func renderStatus(page status.Page, how view, now time.Time) string {
	var b strings.Builder
	for _, w := range page.Webhooks {
		renderDiagnosis(&b, w, now)
		fmt.Fprintln(&b)
	}
	renderProcess(&b, page, now)
	for _, w := range page.Webhooks {
		if how.details {
			renderDetails(&b, w, now)
		}
		if how.details || how.busiest {
			renderBusiest(&b, w)
		}
	}
	if how.details {
		renderPeers(&b, page.Peers, now)
		fmt.Fprintln(&b)
	}
	writeWrapped(&b, "", fmt.Sprintf("breakwater %s, up %s, config %s", page.Version, age(now, page.Started), cmp.Or(page.Config.Fingerprint, "unknown")))
	if !how.details {
		fmt.Fprintln(&b, "Add --details for the tables. For one user, run breakwater explain.")
	}
	return b.String()
}

func renderDiagnosis(out io.Writer, w status.Webhook, now time.Time) {
	d := w.Diagnosis
	if d.Trouble == "" {
		d.Headline, d.Detail = "no diagnosis", "The running process is older than this command. Ask with its own binary."
	}
	fmt.Fprintf(out, "%s: %s\n", printable(w.Name), printable(d.Headline))
	writeWrapped(out, "  ", d.Detail)
	if d.Affected != "" {
		writeWrapped(out, "  Affected: ", d.Affected+".")
	}
	if end := w.Cache.StaleRunsOut; end.After(now) {
		writeWrapped(out, "  ", fmt.Sprintf("Stale answers keep known users in. They start to run out in %s (%s).", age(end, now), end.Local().Format(time.TimeOnly)))
	} else if !end.IsZero() {
		fmt.Fprintf(out, "  Stale answers STARTED TO RUN OUT %s ago: known users are being locked out.\n", age(now, end))
	}
	if d.Next != "" {
		writeWrapped(out, "  Next: ", d.Next)
	}
	if w.Busiest != nil {
		renderRules(out, w.Busiest.Families)
	} else if d.Trouble == status.TroubleFlood || d.Trouble == status.TroubleSources {
		fmt.Fprintln(out, "  To see who is busiest, ask over admin.socket: use --config or --socket.")
	}
	if d.Enforcing != nil {
		writeWrapped(out, "  ", d.Enforcing.Detail)
	}
	if p := w.Protection; p.Summary != "" && (!d.BlamesWebhook() || w.Observed != nil) {
		fmt.Fprintln(out, "  If the webhook died now:")
		writeWrapped(out, "    ", p.Summary)
		for _, gap := range p.Gaps {
			writeWrapped(out, "    ! ", gap.Detail)
		}
	}
}

// renderRules prints the rules whole on one line, so that they can be copied.
func renderRules(out io.Writer, families []status.Caller) {
	const maxRules = 3
	var rules []string
	for _, c := range families {
		if c.Refuse != "" && len(rules) < maxRules {
			rules = append(rules, c.Refuse)
		}
	}
	if len(rules) > 0 {
		writeWrapped(out, "  ", "No token like these has passed since startup. If no user has one, give the webhook this rule, merged with any that it has:")
		fmt.Fprintf(out, "    refuse: [%s]\n", printable(strings.Join(rules, ", ")))
	}
}

// renderProcess writes what needs the operator and belongs to no one webhook.
func renderProcess(out io.Writer, page status.Page, now time.Time) {
	if page.Draining {
		fmt.Fprintln(out, "DRAINING: this process is shutting down.")
	}
	blamed := slices.ContainsFunc(page.Webhooks, func(w status.Webhook) bool { return w.Diagnosis.Trouble == status.TroubleHandshakes })
	if h := page.Handshakes; h.Failed > 0 && !blamed {
		writeWrapped(out, "TLS: ", fmt.Sprintf("%s failed in the last minute. The latest: %s", count(h.Failed, "handshake"), h.LastCause))
	}
	if a := page.Audit; a != nil && (a.Lost > 0 || a.Error != "") {
		writeWrapped(out, "AUDIT: ", fmt.Sprintf("%s lost since startup. %s", count(a.Lost, "line"), a.Error))
	}
	if s := page.State; s != nil && s.Error != "" {
		writeWrapped(out, "STATE: ", fmt.Sprintf("Saves have failed for %s, so a restart would lose the stale allows. %s", age(now, s.FailingSince), s.Error))
	}
	for _, problem := range page.Peers.Problems() {
		writeWrapped(out, "PEERS: ", problem)
	}
	if page.Reload.OK {
		return
	}
	outcome := "FAILED"
	if len(page.Config.AwaitRestart) > 0 {
		outcome = "INCOMPLETE"
	}
	fmt.Fprintf(out, "RELOAD %s %s ago. What is running is not what the file says.\n", outcome, age(now, page.Reload.At))
	lines := strings.Split(page.Reload.Error, "\n")
	if len(lines) > maxReloadLines {
		lines = append(lines[:maxReloadLines], "Run breakwater check for the rest.")
	}
	for _, line := range lines {
		writeWrapped(out, "  ", line)
	}
}

func age(now, then time.Time) time.Duration { return max(0, now.Sub(then)).Round(time.Second) }
