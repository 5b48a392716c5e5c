// Package doctor tries a configuration against the real webhook, stage by stage,
// against kube-apiserver's own settings and against the sandbox that it runs in, and
// says what to change. It needs no running Breakwater, and makes one call at a time.
// What it was asked to check and could not is a failure, which names the flag to add.
package doctor

import (
	"context"
	"crypto/tls"
	"fmt"
	"strings"
	"time"

	"github.com/breakwater/breakwater/cmd/breakwater/internal/apiserver"
	"github.com/breakwater/breakwater/cmd/breakwater/internal/process"
	"github.com/breakwater/breakwater/config"
	"github.com/breakwater/breakwater/proxy/match"
	"github.com/breakwater/breakwater/proxy/review"
	"github.com/breakwater/breakwater/proxy/server"
	"github.com/breakwater/breakwater/proxy/status"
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

// The Options.Manifest of a Breakwater that has no pod or unit, and the Options.Kind that stops after TLS.
const (
	NoManifest                = "none"
	NoReview   apiserver.Kind = "none"
)

// Options say what to examine.
type Options struct {
	// Webhook names the only one to try; empty means all.
	Webhook string
	// Kind, if empty, is what each webhook is known to be, or else one for tokens.
	Kind apiserver.Kind
	// Path is the one to call, for a webhook that serves several. Empty means
	// those that kube-apiserver calls, or else the webhook's own.
	Path string
	// GoodToken, if set, is one that the webhook should allow.
	GoodToken *review.Token
	// APIServer is the file that gives kube-apiserver its flags, and Patches kubeadm's folder of them.
	APIServer, Patches string
	// WebhookConfigs are files of Validating- or MutatingWebhookConfigurations.
	WebhookConfigs []string
	// Manifest is the pod or unit that runs Breakwater, or NoManifest. If empty, it is looked for.
	Manifest string
	// Status asks the Breakwater that serves this config.
	Status func() (status.Page, error)
	// Timeout bounds each step.
	Timeout time.Duration
}

// exam is one run, as it stands at one subject.
type exam struct {
	Options
	cfg *config.Config
	api *apiserver.Server
	// setUpFor is what init set each webhook up as.
	setUpFor map[string]apiserver.Kind
	// listener is nil for plain HTTP, or if its files do not load.
	listener *tls.Config

	subject string
	report  func(Finding)
}

// Run hands each finding to report as soon as it is made.
func Run(ctx context.Context, cfg *config.Config, options Options, report func(Finding)) {
	x := exam{Options: options, cfg: cfg, api: apiserver.Unknown(), subject: "config", report: report}
	x.listener, _ = server.LoadTLS(cfg) // examineOwn reports the error.
	x.setUpFor = x.examineCopies()
	running := process.Serving(cfg.File)
	x.examineOwn(x.findOwn(running))
	x.examineRunning(ctx, running)
	if x.APIServer != "" {
		read, err := apiserver.Read(x.APIServer, x.Patches)
		if err != nil {
			x.about("kube-apiserver").add(Fail, "manifest", err.Error(), "on a kubeadm node it is /etc/kubernetes/manifests/kube-apiserver.yaml; docs/doctor.md lists the others")
		} else {
			x.api = read
		}
	}
	var callers []caller
	if x.api.File != "" || len(x.WebhookConfigs) > 0 {
		callers = x.about("kube-apiserver").examineAPIServer()
	}
	x.about("peers").examinePeers(ctx)
	if x.Path != "" && x.Webhook == "" {
		x.Webhook = route(cfg.Webhooks, x.Path).Name
		if x.Webhook == "" {
			x.add(Fail, "path", "no webhook has the path "+x.Path, "")
			return
		}
	}
	for _, w := range cfg.Webhooks {
		if x.Webhook == "" || x.Webhook == w.Name {
			x.about("webhook "+w.Name).examineWebhook(ctx, w, callers)
		}
	}
}

func (x exam) about(subject string) exam {
	x.subject = subject
	return x
}

func (x exam) add(result Result, check, message, remedy string) {
	x.report(Finding{x.subject, check, result, message, remedy})
}

func (x exam) ok(check, format string, args ...any) {
	x.add(OK, check, fmt.Sprintf(format, args...), "")
}

// fail reports each line of an error, if any. Breakwater's errors give their remedy after the last semicolon.
func (x exam) fail(check string, err error) {
	if err == nil {
		return
	}
	for line := range strings.SplitSeq(err.Error(), "\n") {
		if i := strings.LastIndex(line, "; "); i >= 0 {
			x.add(Fail, check, line[:i], line[i+2:])
		} else {
			x.add(Fail, check, line, "")
		}
	}
}

// route picks the webhook with the longest prefix of whole segments. With none, its name is empty.
func route(webhooks []config.Webhook, path string) (best config.Webhook) {
	for _, w := range webhooks {
		if match.Path(w.Path, path) && len(w.Path) > len(best.Path) {
			best = w
		}
	}
	return best
}
