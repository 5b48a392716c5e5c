// Package doctor tries a configuration against the real webhook, stage by
// stage, and against kube-apiserver's own settings, and says what to change.
// It needs no running Breakwater, and makes one call at a time.
package doctor

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/breakwater/breakwater/config"
	"github.com/breakwater/breakwater/proxy/internal/review"
	"github.com/breakwater/breakwater/proxy/internal/upstream"
)

// Result is how one check came out.
type Result string

// The results. Only Fail means that reviews will not work as configured.
const (
	OK   Result = "ok"
	Note Result = "note"
	Warn Result = "warn"
	Fail Result = "fail"
)

// Finding is the outcome of one check. It holds no token, but may quote a
// webhook or a file, so it must be escaped on its way to a terminal.
type Finding struct {
	// Subject is "config", "kube-apiserver", or "webhook" and a name.
	Subject string `json:"subject"`
	Check   string `json:"check"`
	Result  Result `json:"result"`
	Message string `json:"message"`
	Remedy  string `json:"remedy,omitempty"`
}

// Review is the kind of review that a webhook is tried with.
type Review string

// The kinds of trial. ReviewNone stops after TLS, for admission and other webhooks.
const (
	ReviewToken  Review = "token"
	ReviewAccess Review = "access"
	ReviewNone   Review = "none"
)

// Options say what to examine.
type Options struct {
	// Webhook names the only one to try; empty means all.
	Webhook string
	// Review, if empty, is what kube-apiserver sends to each webhook, or else ReviewToken.
	Review Review
	// GoodToken, if set, returns a token that the webhook should allow. It is a
	// function so that printing Options cannot reveal it.
	GoodToken func() string
	// APIServer is the path of kube-apiserver's manifest, or of a file of its flags.
	APIServer string
	// Timeout bounds each step.
	Timeout time.Duration
}

// Run hands each finding to report as soon as it is made.
func Run(ctx context.Context, cfg *config.Config, options Options, report func(Finding)) {
	examineFiles(cfg, reporter{"config", report})
	var callers []caller
	if options.APIServer != "" {
		callers = examineAPIServer(cfg, options.APIServer, reporter{"kube-apiserver", report})
	}
	for _, w := range cfg.Webhooks {
		if options.Webhook == "" || options.Webhook == w.Name {
			examineWebhook(ctx, cfg, w, callersOf(w, callers, options.Review), options, reporter{"webhook " + w.Name, report})
		}
	}
}

// callersOf says how to try a webhook: as kube-apiserver calls it, where that is known.
func callersOf(w config.Webhook, all []caller, only Review) []caller {
	own := slices.DeleteFunc(slices.Clone(all), func(c caller) bool {
		return c.webhook != w.Name || (only != "" && c.review != only)
	})
	switch {
	case len(own) > 0:
		return own
	case only == ReviewAccess:
		return []caller{{review: ReviewAccess, version: review.AccessV1beta1, path: w.Path}}
	case only == ReviewNone:
		return nil
	default:
		return []caller{{review: ReviewToken, version: review.TokenV1beta1, path: w.Path}}
	}
}

func examineWebhook(ctx context.Context, cfg *config.Config, w config.Webhook, callers []caller, options Options, r reporter) {
	client, err := upstream.New(w.Upstream, nil)
	if err != nil {
		r.add(Fail, "upstream", "not tried, since its files do not load", "")
		return
	}
	defer client.Close()
	if cfg.Listen.Receives(client.URL) {
		r.add(Fail, "upstream", "not tried, since it is Breakwater's own listener and reviews would loop", "")
		return
	}
	if !examineConnection(ctx, client, options.Timeout, r) {
		return
	}
	if options.GoodToken != nil && !slices.ContainsFunc(callers, func(c caller) bool { return c.review == ReviewToken }) {
		r.add(Warn, "good token", "not tried, since kube-apiserver sends this webhook no tokens", "pass --review token to try it anyway")
	}
	for _, c := range callers {
		t := trial{reporter: r, client: client, webhook: w, caller: c, timeout: min(options.Timeout, w.Upstream.Timeout)}
		if c.review == ReviewAccess {
			t.examineAccess(ctx)
		} else {
			t.examineTokens(ctx, options.GoodToken)
		}
	}
}

type reporter struct {
	subject string
	report  func(Finding)
}

func (r reporter) add(result Result, check, message, remedy string) {
	r.report(Finding{r.subject, check, result, message, remedy})
}

func (r reporter) ok(check, format string, args ...any) {
	r.add(OK, check, fmt.Sprintf(format, args...), "")
}
