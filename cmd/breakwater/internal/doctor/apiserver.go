package doctor

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/breakwater/breakwater/cmd/breakwater/internal/apiserver"
	"github.com/breakwater/breakwater/cmd/breakwater/internal/distro"
	"github.com/breakwater/breakwater/cmd/breakwater/internal/process"
	"github.com/breakwater/breakwater/config"
	"github.com/breakwater/breakwater/proxy/match"
)

// caller is one of kube-apiserver's webhook clients. Its Source is empty if we made it up.
type caller struct {
	apiserver.Webhook
	// ours is the webhook that it leads to, or empty.
	ours, path string
	// authorization is its header, behind a pointer so that it is never printed.
	authorization *string
}

// examineAPIServer returns kube-apiserver, and its webhook clients.
func (x exam) examineAPIServer() (*apiserver.Server, []caller) {
	if x.APIServer != "" || x.Patches != "" {
		switch read, err := apiserver.Read(x.APIServer, x.Patches); {
		case errors.Is(err, apiserver.ErrRegistrations):
			x.WebhookConfigs = append([]string{x.APIServer}, x.WebhookConfigs...)
		case err != nil:
			x.add(Fail, "manifest", err.Error(), "on a kubeadm node it is /etc/kubernetes/manifests/kube-apiserver.yaml; docs/doctor.md lists the others")
			return x.api, nil
		default:
			x.api = read
		}
	}
	var callers []caller
	var elsewhere []string
	for _, w := range x.findWebhooks() {
		c := caller{Webhook: w}
		switch e, err := x.endpointOf(w); {
		case err != nil:
			x.reportUnreadable("kubeconfig", err)
		case x.leadsHere(e):
			c = x.examineCaller(c, e)
		default:
			elsewhere = append(elsewhere, fmt.Sprintf("%s sends %s reviews to %s, not to %s", w.Source, w.Review, e.URL, x.cfg.Listen.Address))
		}
		callers = append(callers, c)
	}
	// One webhook that bypasses us may be meant; all of them cannot be.
	result := Fail
	if slices.ContainsFunc(callers, func(c caller) bool { return c.ours != "" }) {
		result = Warn
		x.examineShutdown()
	}
	for _, message := range elsewhere {
		x.add(result, "kubeconfig", message, "unless that address is forwarded here, point it at Breakwater; a sidecar needs a certificate for that name")
	}
	return x.api, callers
}

// findWebhooks returns none if it has reported why.
func (x exam) findWebhooks() []apiserver.Webhook {
	all, problems := x.api.Webhooks()
	for _, file := range x.WebhookConfigs {
		found, err := apiserver.ReadRegistrations(file)
		all = append(all, found...)
		if err != nil {
			problems = append(problems, err)
		}
	}
	for _, err := range slices.CompactFunc(problems, func(a, b error) bool { return a.Error() == b.Error() }) {
		x.reportUnreadable("manifest", err)
	}
	x.examineFlags(all)
	remedy := "set the flags that init printed; for an admission webhook, also pass --webhook-config"
	if x.api.Distribution.Style == distro.Patches && x.api.Patches == "" {
		remedy += "; if patches set the flags, pass --kubeadm-patches"
	}
	switch admits := x.Review == distro.ReviewAdmission || slices.Contains(slices.Collect(maps.Values(x.Expected)), distro.ReviewAdmission); {
	case admits && !slices.ContainsFunc(all, func(w apiserver.Webhook) bool { return w.Registration != nil }):
		x.examineUnregistered()
	case len(all) == 0 && len(problems) == 0:
		x.add(Fail, "manifest", "it names no token or authorization webhook, nor one for images or audit", remedy)
	}
	return all
}

// examineUnregistered checks all that can be before an admission webhook is pointed
// at us: that kube-apiserver would come with a certificate that we take.
func (x exam) examineUnregistered() {
	x.add(Warn, "manifest", "its flags do not say where admission reviews go", "once the webhook's registration points here, also pass --webhook-config")
	w := apiserver.Webhook{Registration: &apiserver.Registration{Plugin: "ValidatingAdmissionWebhook"}}
	w.Registration.ClientConfig.URL = new("https://" + x.cfg.Listen.Address)
	if e, err := x.endpointOf(w); err != nil {
		x.reportUnreadable("kubeconfig", err)
	} else if !listensEverywhere(e.URL.Hostname()) {
		x.examineClientCertificate(e)
	}
}

// reportUnreadable says what kube-apiserver would meet on opening one of its files.
func (x exam) reportUnreadable(check string, err error) {
	message, remedy := strings.ReplaceAll(err.Error(), "\n", "; "), ""
	switch closed, isClosed := errors.AsType[process.ClosedError](err); {
	case errors.Is(err, process.ErrNotOnHost):
		x.add(Fail, check, message+", so it could not be checked", "pass the running kube-apiserver, as --apiserver-manifest /proc/PID")
		return
	case errors.Is(err, process.ErrNotMounted):
		remedy = "mount its folder, with " + cmp.Or(x.api.Distribution.MountKey, "a volume or kubeadm's apiServer.extraVolumes")
	case errors.Is(err, process.ErrHidden):
		remedy = "move it, or loosen the unit"
	case isClosed:
		remedy = fmt.Sprintf("give user %d access to %s; init has --kubeconfig-owner for this", closed.UID, closed.At)
	}
	if remedy != "" {
		message += ", so kube-apiserver cannot read it"
	}
	x.add(Fail, check, message, remedy)
}

func (x exam) examineCaller(c caller, e endpoint) caller {
	w, routed := route(x.cfg.Webhooks, e.URL.Path)
	if !routed {
		x.add(Fail, "kubeconfig", fmt.Sprintf("%s uses the path %s, which no webhook has", c.Source, e.URL.Path), "make it match a webhook's path")
		return c
	}
	c.ours, c.path, c.authorization = w.Name, e.URL.Path, new(e.authorization())
	x.ok("kubeconfig", "%s sends %s reviews here, to webhook %s", c.Source, c.Review, w.Name)
	open := func(dir string) bool { return dir != "" && process.Under(c.Source, dir) }
	if dir := x.api.Distribution.ConfinedTo; dir != "" && c.Registration == nil && !slices.ContainsFunc([]string{"/root", x.api.Env["SNAP_DATA"], x.api.Env["SNAP_COMMON"]}, open) {
		x.add(Warn, "kubeconfig", "kube-apiserver is a confined snap, which may not be let read "+c.Source, "keep it under "+dir)
	}
	x.examineDetours(c, e)
	x.examineTrust(e)
	x.examineCaches(w, c)
	return c
}

// route picks the webhook with the longest prefix of whole segments.
func route(webhooks []config.Webhook, path string) (best config.Webhook, found bool) {
	for _, w := range webhooks {
		if match.Path(w.Path, cmp.Or(path, "/")) && len(w.Path) > len(best.Path) {
			best, found = w, true
		}
	}
	return best, found
}
