package doctor

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strings"
	"time"

	core "k8s.io/api/core/v1"

	"github.com/breakwater/breakwater/config"
	"github.com/breakwater/breakwater/proxy/internal/match"
)

// longTokenTTL is where kube-apiserver's own cache starts to undo a purge.
const longTokenTTL = time.Minute

// examineAPIServer returns kube-apiserver's webhook clients, each with the
// webhook of ours that it leads to.
func examineAPIServer(cfg *config.Config, file string, r reporter) []caller {
	s, err := readAPIServer(file)
	if err != nil {
		r.add(Fail, "manifest", err.Error(), "on a kubeadm node it is /etc/kubernetes/manifests/kube-apiserver.yaml")
		return nil
	}
	callers, err := s.callers()
	if err != nil {
		r.add(Fail, "manifest", strings.ReplaceAll(err.Error(), "\n", "; "), "")
		return nil
	}
	if len(callers) == 0 {
		r.add(Fail, "manifest", "it names no token or authorization webhook", "set --authentication-token-webhook-config-file")
		return nil
	}
	elsewhere := map[Review][]string{}
	for i := range callers {
		c := &callers[i]
		e, err := s.readEndpoint(c.kubeconfig)
		switch {
		case errors.Is(err, errNotMounted):
			r.add(Fail, "kubeconfig", err.Error(), "mount its folder; on a kubeadm cluster, with apiServer.extraVolumes")
		case err != nil:
			r.add(Fail, "kubeconfig", err.Error(), "")
		case !arrives(e.url, cfg.Listen):
			elsewhere[c.review] = append(elsewhere[c.review], fmt.Sprintf("%s sends %s reviews to %s, not to %s", c.kubeconfig, c.review, e.url, cfg.Listen.Address))
		default:
			s.examineCaller(cfg, c, e, r)
		}
	}
	// One webhook that bypasses us may be meant; all of them cannot be.
	result := Fail
	if slices.ContainsFunc(callers, func(c caller) bool { return c.webhook != "" }) {
		result = Warn
		s.examineShutdown(cfg.Shutdown, r)
	}
	for _, message := range slices.Concat(elsewhere[ReviewToken], elsewhere[ReviewAccess]) {
		r.add(result, "kubeconfig", message, "unless that address is forwarded here, point it at Breakwater and restart kube-apiserver")
	}
	return callers
}

// arrives adds what only this host knows to what the config alone can tell.
func arrives(u *url.URL, listen config.Listen) bool {
	host, port, _ := net.SplitHostPort(listen.Address)
	if listen.Receives(u) {
		return true
	}
	if host != "" && !net.ParseIP(host).IsUnspecified() {
		return false
	}
	own, _ := net.InterfaceAddrs() // with none, the answer is no
	return slices.ContainsFunc(own, func(a net.Addr) bool {
		network, ok := a.(*net.IPNet)
		return ok && config.Listen{Address: net.JoinHostPort(network.IP.String(), port)}.Receives(u)
	})
}

func (s *apiServer) examineCaller(cfg *config.Config, c *caller, e *endpoint, r reporter) {
	w, routed := route(cfg.Webhooks, e.url.Path)
	if !routed {
		r.add(Fail, "kubeconfig", fmt.Sprintf("%s uses the path %s, which no webhook has", c.kubeconfig, e.url.Path), "make it match a webhook's path")
		return
	}
	c.webhook, c.path, c.authorization = w.Name, e.url.Path, e.authorization()
	r.ok("kubeconfig", "%s sends %s reviews here, to webhook %s", c.kubeconfig, c.review, w.Name)
	if host := e.url.Hostname(); s.pod != nil && !s.pod.HostNetwork && (host == "localhost" || net.ParseIP(host).IsLoopback()) {
		r.add(Warn, "kubeconfig", "the pod is not on the host's network, so "+host+" is its own loopback", "set hostNetwork, unless Breakwater runs in that pod")
	}
	e.examineTrust(cfg.Listen.TLS, r)
	if c.review == ReviewToken {
		examineTokenTTL(w, c.ttl, r)
	}
	reportBound(w, *c, r)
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

func examineTokenTTL(w config.Webhook, ttl time.Duration, r reporter) {
	const lower = "set --authentication-token-webhook-cache-ttl=30s and let Breakwater's cache carry the load"
	switch kept := w.Cache.AllowTTL + w.Cache.StaleFor; {
	case kept > 0 && ttl >= kept:
		r.add(Warn, "cache ttl", fmt.Sprintf("it asks about a token every %s, but we keep an allow only for %s, so in an outage there is none to fall back on", ttl, kept),
			"lower --authentication-token-webhook-cache-ttl, or raise cache.staleFor")
	case ttl > longTokenTTL:
		r.add(Warn, "cache ttl", fmt.Sprintf("it caches verdicts for %s, which no purge can clear", ttl), lower)
	default:
		r.ok("cache ttl", "it caches verdicts for %s", ttl)
	}
}

func reportBound(w config.Webhook, c caller, r reporter) {
	what, fresh, stale, theirs := "a revoked token", w.Cache.AllowTTL, w.Cache.StaleFor, c.ttl+outerTokenTTL
	parts := fmt.Sprintf("its own caches (%s + %s)", c.ttl, outerTokenTTL)
	if c.review == ReviewAccess {
		what, fresh, stale, theirs = "a withdrawn permission", w.Authorization.AllowTTL, w.Authorization.StaleFor, c.ttl
		parts = fmt.Sprintf("its own cache (%s)", c.ttl)
	}
	message := fmt.Sprintf("%s can work for at most %s: allowTTL (%s) + staleFor (%s) + %s. After a purge, %s. Open watches outlive both",
		what, fresh+stale+theirs, fresh, stale, parts, theirs)
	if w.Mode == config.ModeObserve {
		message = fmt.Sprintf("%s while observing; once enforcing, %s", theirs, message)
	}
	r.add(Note, "revocation", message, "")
}

// examineShutdown compares our delay with the time for which kube-apiserver goes
// on taking requests, each of which may need a review.
func (s *apiServer) examineShutdown(ours config.Shutdown, r reporter) {
	theirs, err := s.duration("shutdown-delay-duration", 0)
	if err != nil {
		r.add(Fail, "shutdown", err.Error(), "")
		return
	}
	if s.pod != nil {
		grace := int64(core.DefaultTerminationGracePeriodSeconds)
		if s.pod.TerminationGracePeriodSeconds != nil {
			grace = *s.pod.TerminationGracePeriodSeconds
		}
		theirs = min(theirs, time.Duration(grace)*time.Second)
	}
	if theirs > 0 && ours.Delay <= theirs {
		r.add(Warn, "shutdown", fmt.Sprintf("it takes requests for %s after SIGTERM, but our listener closes after %s", theirs, ours.Delay),
			fmt.Sprintf("raise shutdown.delay to %s and our grace period with it, unless systemd stops kube-apiserver first", theirs+5*time.Second))
		return
	}
	r.ok("shutdown", "it takes requests for %s after SIGTERM and we for %s; our grace period must be over %s", theirs, ours.Delay, ours.Delay+ours.Timeout)
}
