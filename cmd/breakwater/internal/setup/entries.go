package setup

import (
	"cmp"
	"fmt"

	"github.com/breakwater/breakwater/cmd/breakwater/internal/apiserver"
	"github.com/breakwater/breakwater/config"
)

// firstName is what a folder's first webhook is called unless it is given a
// name. That one is served at "/", and its files have no prefix.
const firstName = "webhook"

// newName is that of the webhook which the flags describe.
func (o Options) newName(usual apiserver.Kind) string {
	if o.Add {
		return cmp.Or(o.Name, string(o.Kind), string(usual))
	}
	return cmp.Or(o.Name, firstName)
}

// addKubeconfigEntry applies --from-kubeconfig. An entry that is there keeps its settings.
func (p *Plan) addKubeconfigEntry() error {
	o := p.options
	if o.Kubeconfig == "" {
		return nil
	}
	name := o.newName(apiserver.Authentication)
	kind := cmp.Or(o.Kind, p.Kinds[name], apiserver.Authentication)
	entry, found := p.document.named("webhooks", name)
	if found {
		source := cmp.Or(p.Sources[entry.get("upstream.kubeconfig")], o.Kubeconfig)
		if entry.has("upstream.url") || cmp.Or(p.Kinds[name], kind) != kind || source != o.Kubeconfig && !o.Force {
			return fmt.Errorf("%s already has another webhook named %s; give --add and choose another --name, or give --force if only its kubeconfig has moved", p.source(), name)
		}
	} else if len(p.document.items("webhooks")) > 0 && !o.Add {
		return fmt.Errorf("%s has other webhooks; --add puts this one beside them, and --name picks one of them", p.source())
	} else {
		entry = p.newEntry(name, kind, name != firstName || o.Add)
	}
	own := copyName(name, kubeconfigRole)
	p.Kinds[name], p.Sources[own] = kind, o.Kubeconfig
	entry.set("upstream.kubeconfig", own)
	return nil
}

// newEntry has comments on the choices that only the operator can make.
func (p *Plan) newEntry(name string, kind apiserver.Kind, ownPath bool) section {
	entry := p.document.ensure("webhooks", name)
	if ownPath {
		entry.set("path", "/"+name)
	}
	entry.set("mode", string(config.ModeObserve))
	keys := map[apiserver.Kind]string{apiserver.Authorization: "authorization", apiserver.Admission: "admission", apiserver.ImagePolicy: "admission"}
	comment := "# observe forwards everything and measures. enforce protects."
	if key := keys[kind]; key != "" {
		comment = "# If the webhook itself fails, kube-apiserver may let the request through. To prevent that:\n" +
			"# " + key + ": {onFailure: deny}\n" + comment
	}
	entry.node.Content[len(entry.node.Content)-2].HeadComment = comment
	return entry
}

// editEntries applies --mode and --canary-token-file: to the webhook that the other
// flags name, or else to each that they suit.
func (p *Plan) editEntries() error {
	o, name, canaries := p.options, p.options.Name, 0
	if o.Kubeconfig != "" {
		name = o.newName(apiserver.Authentication)
	} else if o.WebhookConfig != "" {
		name = "" // Its entries are found by their URLs.
	}
	if _, found := p.document.named("webhooks", name); !found && name != "" {
		return usagef("--name: %s has no webhook %s", show(p.source()), name)
	}
	for _, entry := range p.document.items("webhooks") {
		kind := cmp.Or(p.Kinds[entry.get("name")], apiserver.Authentication)
		if name != "" && entry.get("name") != name || o.WebhookConfig != "" && kind != apiserver.Admission {
			continue
		}
		entry.set("mode", cmp.Or(string(o.Mode), entry.get("mode")))
		if o.Canary != "" && kind == apiserver.Authentication {
			entry.set("canary.tokenFile", o.Canary)
			canaries++
		}
	}
	if o.Canary != "" && canaries != 1 {
		return usagef("--canary-token-file is for one token webhook, and there are %d; say which with --name", canaries)
	}
	return nil
}
