// Package doctor tries a configuration against the real webhook, stage by
// stage, and against kube-apiserver's own settings, and says what to change.
// It needs no running Breakwater, and makes one call at a time.
package doctor

import (
	"context"
	"fmt"
	"time"

	"github.com/breakwater/breakwater/config"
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
	// Subject is "config", "kube-apiserver", "peers", or "webhook" and a name, which for a
	// replica is followed by "at" and its address.
	Subject string `json:"subject"`
	Check   string `json:"check"`
	Result  Result `json:"result"`
	Message string `json:"message"`
	Remedy  string `json:"remedy,omitempty"`
}

// Review is the kind of review that a webhook is tried with.
type Review string

// The kinds of trial. ReviewNone stops after TLS.
const (
	ReviewToken     Review = "token"
	ReviewAccess    Review = "access"
	ReviewAdmission Review = "admission"
	ReviewImage     Review = "image"
	ReviewAudit     Review = "audit"
	ReviewNone      Review = "none"
)

func (r Review) cached() bool { return r == ReviewToken || r == ReviewAccess }

// Options say what to examine.
type Options struct {
	// Webhook names the only one to try; empty means all.
	Webhook string
	// Review, if empty, is what kube-apiserver sends to each webhook, or else
	// the webhook's entry in Expected, or else ReviewToken.
	Review   Review
	Expected map[string]Review
	// Path is the one to call, for a webhook that serves several. Empty means
	// those that kube-apiserver calls, or else the webhook's own.
	Path string
	// GoodToken, if set, returns a token that the webhook should allow. It is a
	// function so that printing Options cannot reveal it.
	GoodToken func() string
	// APIServer is the path of kube-apiserver's manifest, or of a file of its flags.
	APIServer string
	// WebhookConfigs are files of Validating- or MutatingWebhookConfigurations.
	WebhookConfigs []string
	// Manifest is the pod or systemd unit that runs Breakwater. If empty, it is
	// looked for where init's steps put it.
	Manifest string
	// Timeout bounds each step.
	Timeout time.Duration
}

// Run hands each finding to report as soon as it is made.
func Run(ctx context.Context, cfg *config.Config, options Options, report func(Finding)) {
	examineFiles(cfg, reporter{"config", report})
	own := examineOwnAccess(cfg, options.Manifest, reporter{"config", report})
	var callers []caller
	if options.APIServer != "" || len(options.WebhookConfigs) > 0 {
		callers = examineAPIServer(cfg, options, reporter{"kube-apiserver", report})
	}
	examinePeers(ctx, cfg, options, reporter{"peers", report})
	if options.Path != "" && options.Webhook == "" {
		w, routed := route(cfg.Webhooks, options.Path)
		if options.Webhook = w.Name; !routed {
			reporter{"config", report}.add(Fail, "path", "no webhook has the path "+options.Path, "")
			return
		}
	}
	for _, w := range cfg.Webhooks {
		if options.Webhook == "" || options.Webhook == w.Name {
			exam := webhookExam{reporter{"webhook " + w.Name, report}, options, cfg.Listen, w, callersOf(w, callers, options), own}
			exam.run(ctx)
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
