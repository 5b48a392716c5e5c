package doctor

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/url"
	"os"
	"slices"
	"strings"

	core "k8s.io/api/core/v1"

	"github.com/breakwater/breakwater/config"
	"github.com/breakwater/breakwater/proxy/upstream"
)

// webhookExam tries one webhook of the config.
type webhookExam struct {
	reporter
	options  Options
	listen   config.Listen
	settings config.Webhook
	callers  []caller
	// own is how Breakwater runs, or nil.
	own *process
}

// callersOf says how to try a webhook: as kube-apiserver calls it, where that is known.
func callersOf(w config.Webhook, all []caller, options Options) []caller {
	own := slices.DeleteFunc(slices.Clone(all), func(c caller) bool {
		return c.webhook != w.Name || options.Review != "" && c.review != options.Review || options.Path != "" && c.path != options.Path
	})
	kind := cmp.Or(options.Review, options.Expected[w.Name])
	switch {
	case len(own) > 0 || kind == ReviewNone:
		return own
	case kind == "" && w.Admission.OnFailure == config.OnFailureDeny && options.GoodToken == nil:
		kind = ReviewAdmission
	}
	c := newCaller(cmp.Or(kind, ReviewToken), "")
	c.path = cmp.Or(options.Path, w.Path)
	if len(all) > 0 {
		c.proxy = all[0].proxy
	}
	return []caller{c}
}

func (w *webhookExam) run(ctx context.Context) {
	if len(w.settings.Upstream.Replicas) == 0 {
		w.try(ctx, "")
		return
	}
	for _, address := range w.resolveReplicas(ctx, w.options.Timeout) {
		w.try(ctx, address)
	}
}

// try examines one replica, or with no address whatever the URL leads to.
func (w *webhookExam) try(ctx context.Context, replica string) {
	r, settings, dial := w.reporter, w.settings.Upstream, upstream.DialFunc(nil)
	if replica != "" {
		settings.Replicas, dial = nil, dialOnly(replica)
	}
	client, err := upstream.New(settings, dial)
	if err != nil {
		r.add(Fail, "upstream", "not tried, since its files do not load", "")
		return
	}
	defer client.Close()
	target := client.URL
	if replica != "" {
		// The client words its errors with the URL's address, which it did not dial.
		target, r = &url.URL{Host: replica}, reporter{r.subject + " at " + replica, func(f Finding) {
			f.Message = strings.ReplaceAll(f.Message, client.Address(), replica)
			w.report(f)
		}}
	}
	if w.listen.Receives(target) {
		r.add(Fail, "upstream", "not tried, since it is Breakwater's own listener and reviews would loop", "")
		return
	}
	connected := w.examineConnection(ctx, client, replica == "", r)
	w.examineProxy(client, connected, r)
	if !connected {
		return
	}
	w.own.examineRoots(settings, client, r)
	if len(w.callers) == 0 {
		r.add(Note, "review", "none was sent, so a wrong path would go unseen", "for an admission webhook, pass --review admission")
	}
	if w.options.GoodToken != nil && !slices.ContainsFunc(w.callers, func(c caller) bool { return c.review == ReviewToken }) {
		r.add(Warn, "good token", "not tried, since kube-apiserver sends this webhook no tokens", "pass --review token to try it anyway")
	}
	for _, c := range w.callers {
		t := trial{reporter: r, client: client, webhook: w.settings, caller: c, timeout: min(w.options.Timeout, settings.Timeout)}
		switch c.review {
		case ReviewAccess:
			t.examineAccess(ctx)
		case ReviewAdmission:
			t.examineAdmission(ctx)
		case ReviewImage:
			t.examineImage(ctx)
		case ReviewAudit:
			t.examineAudit(ctx)
		default:
			t.examineTokens(ctx, w.options.GoodToken)
		}
	}
}

// examineProxy points out a proxy that kube-apiserver would use for the webhook,
// and that Breakwater will not.
func (w *webhookExam) examineProxy(client *upstream.Client, connected bool, r reporter) {
	whose, choose := "this shell's", proxyOf(os.Getenv)
	if len(w.callers) > 0 && w.callers[0].proxy != nil && w.callers[0].proxy(client.URL) != "" {
		whose, choose = "kube-apiserver's", w.callers[0].proxy
	}
	proxy := choose(client.URL)
	if host, _, _ := net.SplitHostPort(client.Address()); proxy == "" || host != client.URL.Hostname() {
		return
	}
	message := fmt.Sprintf("%s proxy variables send calls for the webhook through %s, but Breakwater ignores them and connects directly", whose, proxy)
	result := Warn
	if connected {
		result, message = Note, message+", which works"
	}
	r.add(result, "proxy", message, "to use that proxy, set proxy-url in the webhook's kubeconfig")
}

// reportLookup does not fail a name that only the pod's resolver can know.
func (w *webhookExam) reportLookup(message, remedy string, r reporter) {
	if w.own != nil && w.own.pod != nil && w.own.pod.DNSPolicy == core.DNSClusterFirstWithHostNet {
		r.add(Warn, "dns", message+". Breakwater's pod uses cluster DNS and this host does not, so the webhook was not tried", "run doctor inside the pod, with kubectl exec or crictl exec")
		return
	}
	r.add(Fail, "dns", message, remedy)
}
