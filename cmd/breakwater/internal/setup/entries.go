package setup

import (
	"cmp"
	"fmt"

	"github.com/breakwater/breakwater/cmd/breakwater/internal/distro"
	"github.com/breakwater/breakwater/config"
)

// firstName is what a folder's first webhook is called unless it is given a
// name. That one is served at "/", and its files have no prefix.
const firstName = "webhook"

// newName is that of the webhook which the flags describe.
func (o Options) newName(kind distro.Kind) string {
	if o.Add {
		return cmp.Or(o.Name, string(kind))
	}
	return cmp.Or(o.Name, firstName)
}

// addKubeconfigEntry applies --from-kubeconfig. An entry that is there keeps its settings.
func (p *Plan) addKubeconfigEntry() error {
	o := p.options
	if o.Kubeconfig == "" {
		return nil
	}
	name := o.newName(cmp.Or(o.Kind, distro.Authentication))
	kind := cmp.Or(o.Kind, p.record.Kinds[name], distro.Authentication)
	entry, found := p.document.named("webhooks", name)
	if !found {
		if len(p.document.items("webhooks")) > 0 && !o.Add {
			return fmt.Errorf("%s has other webhooks; --add puts this one beside them, and --name picks one of them", p.source())
		}
		entry = p.newEntry(name, kind, name != firstName || o.Add)
	}
	source, known := p.record.Sources[entry.get("upstream.kubeconfig")]
	if found && (entry.has("upstream.url") || cmp.Or(p.record.Kinds[name], kind) != kind || known && source != o.Kubeconfig && !o.Force) {
		return fmt.Errorf("%s already has another webhook named %s; give --add and choose another --name, or give --force if only its kubeconfig has moved", p.source(), name)
	}
	p.record.Kinds[name] = kind
	own := copyName(name, "upstream.kubeconfig")
	p.record.Sources[own] = o.Kubeconfig
	entry.set("upstream.kubeconfig", own)
	return nil
}

func (p *Plan) newEntry(name string, kind distro.Kind, ownPath bool) mapping {
	entry := p.document.push("webhooks", "name", name)
	if ownPath {
		entry.set("path", "/"+name)
	}
	entry.set("mode", string(config.ModeObserve))
	entry.node.Content[len(entry.node.Content)-2].HeadComment = hints(kind) + "# observe forwards everything and measures. enforce protects."
	return entry
}

// hints are comments for the choices that only the operator can make.
func hints(kind distro.Kind) string {
	const failOpen = "# If the webhook itself fails, kube-apiserver may let the request through. To prevent that:\n"
	switch kind {
	case distro.Authorization:
		return failOpen + "# authorization: {onFailure: deny}\n"
	case distro.Admission, distro.ImagePolicy:
		return failOpen + "# admission: {onFailure: deny}\n"
	default:
		return ""
	}
}

// editEntries applies --mode and --canary-token-file: to the webhook that the other
// flags name, or else to each that they suit.
func (p *Plan) editEntries() error {
	o, name, canaries := p.options, p.options.Name, 0
	if o.Kubeconfig != "" {
		name = o.newName(cmp.Or(o.Kind, distro.Authentication))
	} else if o.WebhookConfig != "" {
		name = "" // Its entries are found by their URLs.
	}
	if _, found := p.document.named("webhooks", name); !found && name != "" {
		return UsageError{fmt.Errorf("--name: %s has no webhook %s", show(p.source()), name)}
	}
	for _, entry := range p.document.items("webhooks") {
		own := entry.get("name")
		if name != "" && own != name || o.WebhookConfig != "" && p.record.Kinds[own] != distro.Admission {
			continue
		}
		if o.Mode != "" {
			entry.set("mode", string(o.Mode))
		}
		if o.Canary != "" && cmp.Or(p.record.Kinds[own], distro.Authentication) == distro.Authentication {
			entry.set("canary.tokenFile", o.Canary)
			canaries++
		}
	}
	if o.Canary != "" && canaries != 1 {
		return UsageError{fmt.Errorf("--canary-token-file is for one token webhook, and there are %d; say which with --name", canaries)}
	}
	return nil
}
