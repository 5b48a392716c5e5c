package setup

import (
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/breakwater/breakwater/cmd/breakwater/internal/apiserver"
	"github.com/breakwater/breakwater/cmd/breakwater/internal/process"
	"github.com/breakwater/breakwater/config"
	"github.com/breakwater/breakwater/config/userfile"
)

// shortTTL is what kube-apiserver's own cache is lowered to. That moves the caching to where it can be purged.
const shortTTL = 30 * time.Second

// flag is one that we give kube-apiserver, without its dashes.
type flag struct {
	Name, Value string
	kind        apiserver.Kind
}

func (f flag) String() string { return f.Name + "=" + f.Value }

// original is a file of kube-apiserver's, as it sees it and as this host does. Both
// are empty for a flag that was not set.
type original struct {
	Seen string `json:"seen"`
	Host string `json:"host"`
}

// seen is a file in apiserver/ as kube-apiserver will see it. A confined snap gets a copy of the folder.
func (p *Plan) seen(name string) string {
	if dir := p.Distro.ConfinedTo; dir != "" {
		return filepath.Join(dir, "breakwater", name)
	}
	return p.path(apiServerDir + name)
}

func (p *Plan) kubeconfigFor(w config.Webhook) string { return p.seen(w.Name + ".kubeconfig") }

func (p *Plan) ofKind(kinds ...apiserver.Kind) []config.Webhook {
	return slices.DeleteFunc(slices.Clone(p.Config.Webhooks), func(w config.Webhook) bool { return !slices.Contains(kinds, p.Kinds[w.Name]) })
}

// mustAsk reports whether the right settings depend on flags that were not found.
// kube-apiserver then gets none, and the steps end by asking for them.
func (p *Plan) mustAsk() bool {
	return p.Server == nil && len(p.ofKind(apiserver.Authorization, apiserver.Admission, apiserver.ImagePolicy)) > 0
}

// pointAPIServer finds the flags that send kube-apiserver's calls through Breakwater,
// and adds them in the form that the distribution keeps them in.
func (p *Plan) pointAPIServer() (err error) {
	if p.mustAsk() {
		return nil
	}
	for _, kind := range apiserver.Kinds() {
		switch webhooks, row := p.ofKind(kind), kind.Defaults(); {
		case err != nil || len(webhooks) == 0 || row.KubeconfigFlag == "":
		case row.Kind == apiserver.Authorization && p.Server.Flags[apiserver.AuthorizationConfigFlag] != "":
			err = p.addAuthorizationConfig(webhooks)
		case len(webhooks) > 1:
			err = fmt.Errorf("kube-apiserver takes one %s webhook, and both %s and %s are one; check --kind", row.Kind, webhooks[0].Name, webhooks[1].Name)
		default:
			err = p.addKubeconfigFlag(row, webhooks[0])
		}
	}
	if err != nil {
		return err
	}
	return p.run(p.addAdmissionConfig, p.addDropIns, p.addKubeadmFiles)
}

func (p *Plan) addKubeconfigFlag(row apiserver.Webhook, w config.Webhook) (err error) {
	p.Flags = append(p.Flags, flag{row.KubeconfigFlag, p.kubeconfigFor(w), row.Kind})
	ttl := row.AllowTTL
	if p.Server != nil {
		// After an edit by hand, only the source says where the flag pointed.
		byHand, source := p.before(row.KubeconfigFlag).Seen == p.kubeconfigFor(w), p.sourceOf(w.Upstream.Kubeconfig)
		if byHand && source != "" {
			p.Before[row.KubeconfigFlag] = original{source, source}
		}
		ttl, err = p.Server.Duration(row.TTLFlag, ttl)
	}
	if ttl >= shortTTL {
		p.Flags = append(p.Flags, flag{row.TTLFlag, shortTTL.String(), row.Kind})
	}
	return err
}

// before returns what a flag names when we do not override it, and remembers that.
// If it has only ever been seen with our value, that stands.
func (p *Plan) before(name string) original {
	value := p.Server.Flags[name]
	if value == "" {
		p.Before[name] = original{}
	} else if !process.Under(value, p.seen("")) {
		host, _ := p.Server.HostPath(value) // Without it, reading fails and says why.
		p.Before[name] = original{value, host}
	} else if _, known := p.Before[name]; !known {
		return original{value, p.path(apiServerDir + filepath.Base(value))}
	}
	return p.Before[name]
}

// readOriginal opens the file that a flag named before we overrode it.
func (p *Plan) readOriginal(name string) (*document, error) {
	from := p.before(name)
	text, err := userfile.Read(from.Host, userfile.Document)
	if from.Host == "" {
		text, err = p.Server.ReadFile(from.Seen, userfile.Document)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot build on kube-apiserver's --%s: %w; --apiserver-manifest must lead to the operator's own file", name, err)
	}
	return parseDocument(from.Seen, text)
}

// addEdited gives kube-apiserver our copy of the file that a flag names, unless its own needs no edit.
func (p *Plan) addEdited(d *document, flagName string, kind apiserver.Kind) {
	name, text := string(kind)+".yaml", p.encoded(d.bytes())
	if string(text) == d.original && p.Server.Flags[flagName] != p.seen(name) {
		p.ByHand = append(p.ByHand, flagName)
		return
	}
	p.Flags = append(p.Flags, flag{flagName, p.seen(name), kind})
	// A copy that is its own original has the operator's edits in it already.
	p.put(file{name: apiServerDir + name, data: text, audience: apiServerOnly, replaces: p.before(flagName).Seen == p.seen(name)})
}

// addAuthorizationConfig sets no --authorization-webhook-* flag: kube-apiserver does not start with both.
func (p *Plan) addAuthorizationConfig(webhooks []config.Webhook) error {
	const kubeconfig, ttlKey = "webhook.connectionInfo.kubeConfigFile", "webhook.authorizedTTL"
	d, err := p.readOriginal(apiserver.AuthorizationConfigFlag)
	if err != nil {
		return err
	}
	for _, authorizer := range d.items("authorizers") {
		i := slices.IndexFunc(webhooks, func(w config.Webhook) bool { return p.leadsTo(w, authorizer.get(kubeconfig)) })
		if i < 0 {
			continue
		}
		authorizer.set(kubeconfig, p.kubeconfigFor(webhooks[i]))
		// As in kube-apiserver, 0 means its default.
		ttl, _ := time.ParseDuration(authorizer.get(ttlKey))
		if (ttl == 0 || ttl > shortTTL) && authorizer.get("webhook.cacheAuthorizedRequests") != "false" {
			authorizer.set(ttlKey, shortTTL.String())
		}
	}
	p.addEdited(d, apiserver.AuthorizationConfigFlag, apiserver.Authorization)
	return nil
}
