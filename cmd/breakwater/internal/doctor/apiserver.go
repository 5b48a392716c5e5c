package doctor

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	core "k8s.io/api/core/v1"

	"github.com/breakwater/breakwater/cmd/breakwater/internal/apiserver"
	"github.com/breakwater/breakwater/cmd/breakwater/internal/distro"
	"github.com/breakwater/breakwater/config"
	"github.com/breakwater/breakwater/proxy/upstream"
)

// caller is one of kube-apiserver's webhook clients. Its Source is empty if we made it up.
type caller struct {
	apiserver.Webhook
	// ours is the name of the webhook that it leads to.
	ours  string
	route upstream.Route
}

// examineAPIServer returns those of kube-apiserver's clients that lead to one of our webhooks.
func (x exam) examineAPIServer() (callers []caller) {
	var elsewhere []string
	for _, w := range x.findWebhooks() {
		k, err := x.api.Kubeconfig(w)
		if err != nil {
			x.fail("kubeconfig", err)
			continue
		}
		switch ours := route(x.cfg.Webhooks, k.URL.Path); {
		case !x.leadsHere(w, k.URL):
			elsewhere = append(elsewhere, fmt.Sprintf("%s sends %s reviews to %s, not to %s", w.Source, w.Kind.Review(), k.URL, x.cfg.Listen.Address))
		case ours.Name == "":
			x.add(Fail, "kubeconfig", fmt.Sprintf("%s uses the path %s, which no webhook has", w.Source, k.URL.Path), "make it match a webhook's path")
		default:
			x.ok("kubeconfig", "%s sends %s reviews here, to webhook %s", w.Source, w.Kind.Review(), ours.Name)
			x.examineDetours(w, k)
			x.examineTrust(w, k)
			x.examineCaches(w, ours)
			callers = append(callers, caller{w, ours.Name, upstream.Route{Path: k.URL.Path, Authorization: authorization(k)}})
		}
	}
	// One webhook that bypasses us may be meant; all of them cannot be.
	result := Fail
	if len(callers) > 0 {
		result = Warn
		x.examineShutdown()
	}
	for _, message := range elsewhere {
		x.add(result, "kubeconfig", message, "unless that address is forwarded here, point it at Breakwater; a sidecar needs a certificate for that name")
	}
	return callers
}

// authorization is the header that kube-apiserver sends, which over http is none.
func authorization(k *upstream.Kubeconfig) string {
	switch {
	case k.URL.Scheme == "https" && k.User.Token != "":
		return "Bearer " + k.User.Token
	case k.URL.Scheme == "https" && k.User.Username != "":
		return "Basic " + base64.StdEncoding.EncodeToString([]byte(k.User.Username+":"+k.User.Password))
	default:
		return ""
	}
}

// findWebhooks returns none if it has reported why.
func (x exam) findWebhooks() []apiserver.Webhook {
	all, problems := x.api.Webhooks(x.WebhookConfigs...)
	x.fail("manifest", errors.Join(problems...))
	x.examineFlags(all)
	admits := slices.ContainsFunc(x.cfg.Webhooks, func(w config.Webhook) bool { return x.kindOf(w) == apiserver.Admission })
	switch {
	case admits && !sends(all, apiserver.Admission):
		x.add(Warn, "manifest", "its flags do not say where admission reviews go", "once the webhook's registration points here, also pass --webhook-config")
	case len(all)+len(problems) == 0:
		x.add(Fail, "manifest", "it names no token or authorization webhook, nor one for images or audit",
			"set the flags that init printed; if patches set them, pass --kubeadm-patches; for an admission webhook, pass --webhook-config")
	}
	return all
}

func sends(all []apiserver.Webhook, kind apiserver.Kind) bool {
	return slices.ContainsFunc(all, func(w apiserver.Webhook) bool { return w.Kind == kind })
}

// What kube-apiserver and the kubelet remember, with no setting on our side of it.
const (
	// outerTokenTTL is kube-apiserver's second, fixed cache, in front of every token authenticator.
	outerTokenTTL = 10 * time.Second
	// A kubelet's own API asks kube-apiserver, and by default keeps its allows this long.
	kubeletTokenTTL  = 2 * time.Minute
	kubeletAccessTTL = 5 * time.Minute

	// longTokenTTL is where kube-apiserver's own cache starts to undo a purge.
	longTokenTTL = time.Minute
)

// examineFlags finds the combinations on which kube-apiserver exits, or that have no effect.
func (x exam) examineFlags(all []apiserver.Webhook) {
	const needsMode = "add Webhook to --authorization-mode"
	flags := x.api.Flags
	if sends(all, apiserver.Audit) && flags["audit-policy-file"] == "" {
		x.add(Warn, "manifest", "it has an audit webhook but no --audit-policy-file, so it records no event", "")
	}
	if sends(all, apiserver.ImagePolicy) && !x.api.Lists("enable-admission-plugins", apiserver.ImagePolicyPlugin) {
		x.add(Warn, "manifest", apiserver.ImagePolicyPlugin+" is configured but not enabled, so no image is checked", "add it to --enable-admission-plugins")
	}
	style := x.api.Distribution.Style
	switch hasFile, listed := flags[apiserver.Authorization.Defaults().KubeconfigFlag] != "", x.api.Lists("authorization-mode", "Webhook"); {
	case flags[apiserver.AuthorizationConfigFlag] != "":
		for _, flag := range slices.Sorted(maps.Keys(flags)) {
			if flag == "authorization-mode" || strings.HasPrefix(flag, "authorization-webhook-") {
				x.add(Fail, "manifest", "it would not start with both --authorization-config and --"+flag, "remove the second, and make that setting in the file")
			}
		}
	case hasFile && flags["authorization-mode"] == "" && (style == distro.Patches || style == distro.DropIns):
		x.add(Warn, "manifest", "this config sets no --authorization-mode, and the default has no Webhook", "unless a patch or the command line sets it, "+needsMode)
	case hasFile && !listed:
		x.add(Fail, "manifest", "it would not start with an authorization webhook that --authorization-mode leaves out", needsMode)
	case !hasFile && listed:
		x.add(Fail, "manifest", "it would not start with Webhook in --authorization-mode and no webhook", "set --authorization-webhook-config-file")
	}
}

// examineCaches adds up how long each cache on the way keeps an allow.
func (x exam) examineCaches(c apiserver.Webhook, w config.Webhook) {
	what, fresh, stale, theirs, kubelet := "a withdrawn permission", w.Authorization.AllowTTL, w.Authorization.StaleFor, c.AllowTTL, kubeletAccessTTL
	parts := fmt.Sprintf("its own cache (%s)", c.AllowTTL)
	if c.Kind == apiserver.Authentication {
		what, fresh, stale, theirs, kubelet = "a revoked token", w.Cache.AllowTTL, w.Cache.StaleFor, c.AllowTTL+outerTokenTTL, kubeletTokenTTL
		parts = fmt.Sprintf("its own caches (%s + %s)", c.AllowTTL, outerTokenTTL)
		x.examineTokenTTL(c.AllowTTL, fresh+stale)
	} else if c.Kind != apiserver.Authorization {
		return
	} else if c.AllowTTL == 0 && fresh+stale > 0 {
		x.add(Warn, "cache ttl", fmt.Sprintf("its cache for this authorizer is off, but we keep an allow for %s", fresh+stale), "set authorization.allowTTL and staleFor to 0s, if every request must be asked about")
	}
	message := fmt.Sprintf("%s can work for at most %s: allowTTL (%s) + staleFor (%s) + %s. After a purge, %s. A kubelet's own API remembers for %s more, which makes %s there. Open watches outlive all of these",
		what, fresh+stale+theirs, fresh, stale, parts, theirs, kubelet, fresh+stale+theirs+kubelet)
	if w.Mode == config.ModeObserve {
		message = fmt.Sprintf("%s while observing, or %s at a kubelet; once enforcing, %s", theirs, theirs+kubelet, message)
	}
	x.add(Note, "revocation", message, "")
}

func (x exam) examineTokenTTL(ttl, kept time.Duration) {
	switch {
	case kept > 0 && ttl >= kept:
		x.add(Warn, "cache ttl", fmt.Sprintf("it asks about a token every %s, but we keep an allow only for %s, so in an outage there is none to fall back on", ttl, kept),
			"lower --authentication-token-webhook-cache-ttl, or raise cache.staleFor")
	case ttl > longTokenTTL:
		x.add(Warn, "cache ttl", fmt.Sprintf("it caches verdicts for %s, which no purge can clear", ttl), "set --authentication-token-webhook-cache-ttl=30s and let Breakwater's cache carry the load")
	default:
		x.ok("cache ttl", "it caches verdicts for %s", ttl)
	}
}

// examineShutdown compares our delay with the time for which kube-apiserver goes
// on taking requests, each of which may need a review.
func (x exam) examineShutdown() {
	ours := x.cfg.Shutdown
	theirs, err := x.api.Duration("shutdown-delay-duration", 0)
	if pod := x.api.Pod; pod != nil {
		theirs = min(theirs, time.Duration(*cmp.Or(pod.TerminationGracePeriodSeconds, new(int64(core.DefaultTerminationGracePeriodSeconds))))*time.Second)
	}
	switch {
	case err != nil:
		x.add(Fail, "shutdown", err.Error(), "")
	case theirs > 0 && ours.Delay <= theirs:
		x.add(Warn, "shutdown", fmt.Sprintf("it takes requests for %s after SIGTERM, but our listener closes after %s", theirs, ours.Delay),
			fmt.Sprintf("raise shutdown.delay to %s and our grace period with it, unless systemd stops kube-apiserver first", theirs+5*time.Second))
	case x.api.File != "":
		x.ok("shutdown", "it takes requests for %s after SIGTERM and we for %s; our grace period must be over %s", theirs, ours.Delay, ours.Delay+ours.Timeout)
	}
}
