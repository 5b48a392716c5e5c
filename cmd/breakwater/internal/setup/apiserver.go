package setup

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/breakwater/breakwater/cmd/breakwater/internal/distro"
	"github.com/breakwater/breakwater/cmd/breakwater/internal/process"
	"github.com/breakwater/breakwater/config"
	"github.com/breakwater/breakwater/config/userfile"
)

// flag is one that we give kube-apiserver, without its dashes.
type flag struct {
	Name, Value string
	kind        distro.Kind
}

func (f flag) String() string { return f.Name + "=" + f.Value }

// seen is a file in apiserver/ as kube-apiserver will see it. A confined snap gets a copy of the folder.
func (p *Plan) seen(name string) string {
	if dir := p.distribution.ConfinedTo; dir != "" {
		return filepath.Join(dir, "breakwater", name)
	}
	return p.path("apiserver/" + name)
}

func (p *Plan) ofKind(kind distro.Kind) []config.Webhook {
	return slices.DeleteFunc(slices.Clone(p.config.Webhooks), func(w config.Webhook) bool { return p.record.Kinds[w.Name] != kind })
}

// mustAsk reports whether the right settings depend on flags that were not found.
// kube-apiserver then gets none, and the steps end by asking for them.
func (p *Plan) mustAsk() bool {
	return p.server == nil && len(p.ofKind(distro.Authorization))+len(p.ofKind(distro.Admission))+len(p.ofKind(distro.ImagePolicy)) > 0
}

// pointAPIServer finds the flags that send kube-apiserver's calls through Breakwater,
// and adds them in the form that the distribution keeps them in.
func (p *Plan) pointAPIServer() error {
	if p.mustAsk() {
		return nil
	}
	for _, row := range distro.Webhooks() {
		webhooks := p.ofKind(row.Kind)
		var err error
		switch {
		case len(webhooks) == 0:
		case row.Kind == distro.Authorization && p.server.Flags[distro.AuthorizationConfigFlag] != "":
			err = p.addAuthorizationConfig(webhooks)
		case row.KubeconfigFlag == "":
		case len(webhooks) > 1:
			err = fmt.Errorf("kube-apiserver takes one %s webhook, and both %s and %s are one; check --kind", row.Kind, webhooks[0].Name, webhooks[1].Name)
		default:
			err = p.addKubeconfigFlag(row, webhooks[0])
		}
		if err != nil {
			return err
		}
	}
	return inOrder(p.addAdmissionConfig, p.addDistributionFiles)
}

func (p *Plan) addKubeconfigFlag(row distro.Webhook, w config.Webhook) (err error) {
	p.flags = append(p.flags, flag{row.KubeconfigFlag, p.seen(w.Name + ".kubeconfig"), row.Kind})
	ttl := row.DefaultTTL
	if p.server != nil {
		// After an edit by hand, only the source says where the flag pointed.
		if source := p.record.Sources[p.inProxy(w.Upstream.Kubeconfig)]; p.before(row.KubeconfigFlag).Seen == p.seen(w.Name+".kubeconfig") && source != "" {
			p.record.Before[row.KubeconfigFlag] = original{source, source}
		}
		ttl, err = p.server.Duration(row.TTLFlag, ttl)
	}
	if ttl >= shortTTL {
		p.flags = append(p.flags, flag{row.TTLFlag, shortTTL.String(), row.Kind})
	}
	return err
}

// before returns what a flag names when we do not override it, and remembers that.
// If it has only ever been seen with our value, that stands.
func (p *Plan) before(name string) original {
	value := p.server.Flags[name]
	if process.Under(value, p.seen("")) {
		if known, found := p.record.Before[name]; found {
			return known
		}
		return original{value, p.path("apiserver/" + filepath.Base(value))}
	}
	now := original{Seen: value}
	if value != "" {
		host, _ := p.server.HostPath(value) // Without it, reading fails and says why.
		now.Host = host
	}
	p.record.Before[name] = now
	return now
}

// readOriginal opens the file that a flag named before we overrode it.
func (p *Plan) readOriginal(name string) (*document, error) {
	from := p.before(name)
	text, err := userfile.Read(from.Host, userfile.Document)
	if from.Host == "" {
		text, err = p.server.ReadFile(from.Seen, userfile.Document)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot build on kube-apiserver's --%s: %w; --apiserver-manifest must lead to the operator's own file", name, err)
	}
	return parseDocument(from.Seen, text)
}

// addEdited gives kube-apiserver our copy of one of its files, unless its own needs no edit.
func (p *Plan) addEdited(d *document, name string, f flag) error {
	if !*d.edited && p.server.Flags[f.Name] != p.seen(name) {
		p.byHand = append(p.byHand, f.Name)
		return nil
	}
	text, err := d.bytes()
	f.Value = p.seen(name)
	p.flags = append(p.flags, f)
	// A copy that is its own original has the operator's edits in it already.
	p.put(file{name: "apiserver/" + name, data: text, audience: apiServerOnly, replaces: p.before(f.Name).Seen == f.Value})
	return err
}

// addAuthorizationConfig sets no --authorization-webhook-* flag: kube-apiserver does not start with both.
func (p *Plan) addAuthorizationConfig(webhooks []config.Webhook) error {
	const kubeconfig, ttlKey = "webhook.connectionInfo.kubeConfigFile", "webhook.authorizedTTL"
	d, err := p.readOriginal(distro.AuthorizationConfigFlag)
	if err != nil {
		return err
	}
	for _, authorizer := range d.items("authorizers") {
		i := slices.IndexFunc(webhooks, func(w config.Webhook) bool { return p.leadsTo(w, authorizer.get(kubeconfig)) })
		if i < 0 {
			continue
		}
		authorizer.set(kubeconfig, p.seen(webhooks[i].Name+".kubeconfig"))
		// As in kube-apiserver, 0 means its default.
		ttl, _ := time.ParseDuration(authorizer.get(ttlKey))
		if cmp.Or(ttl, distro.Authorization.Webhook().DefaultTTL) > shortTTL && authorizer.get("webhook.cacheAuthorizedRequests") != "false" {
			authorizer.set(ttlKey, shortTTL.String())
		}
	}
	return p.addEdited(d, "authorization.yaml", flag{Name: distro.AuthorizationConfigFlag, kind: distro.Authorization})
}
