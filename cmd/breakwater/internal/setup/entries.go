package setup

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	registration "k8s.io/api/admissionregistration/v1"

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

// caPlaceholder is not base64, so a patch that still has it is refused.
const caPlaceholder = `"@CA_BUNDLE@"`

// builtIn are the groups under k8s.io that kube-apiserver serves itself. So it does every group with no dot.
const builtIn = "admissionregistration apiextensions apiregistration authentication authorization certificates coordination " +
	"discovery events flowcontrol.apiserver internal.apiserver networking node rbac.authorization resource scheduling storage storagemigration"

// patch is a pair of files, File.patch.json and File.undo.json, for one object.
type patch struct {
	Resource string `json:"resource"`
	Name     string `json:"name"`
	File     string `json:"file"`
}

// repointed is one webhook in a strategic merge patch, where null removes a field.
type repointed struct {
	Name         string `json:"name"`
	ClientConfig target `json:"clientConfig"`
}

type target struct {
	URL      *string                        `json:"url"`
	Service  *registration.ServiceReference `json:"service"`
	CABundle json.RawMessage                `json:"caBundle"`
}

// addRegistrations applies --from-webhook-config. Each distinct URL gets an entry,
// and each object the patches that move its webhooks there and back.
func (p *Plan) addRegistrations() error {
	path := p.options.WebhookConfig
	if path == "" {
		return nil
	}
	webhooks, problems := apiserver.Unknown().Webhooks(path)
	if len(problems) > 0 {
		return fmt.Errorf("--from-webhook-config: %w; write it with kubectl get validatingwebhookconfiguration NAME -o yaml, or the mutating one", errors.Join(problems...))
	}
	moves := map[string][]repointed{}
	addMove := func(file, webhook string, to target) {
		moves[file] = append(moves[file], repointed{webhook, to})
		text := p.encoded(json.MarshalIndent(map[string][]repointed{"webhooks": moves[file]}, "", "  "))
		p.add(file, append(text, '\n'), everyone)
	}
	for _, w := range webhooks {
		r, old := w.Registration, w.Registration.ClientConfig
		stage := strings.ToLower(strings.TrimSuffix(r.Plugin, "AdmissionWebhook"))
		both := patch{stage + "webhookconfiguration", r.Object.Name, "patches/" + stage + "-" + r.Object.Name}
		entry, err := p.entryFor(w)
		if err := cmp.Or(p.vetRegistration(r), err); err != nil {
			return fmt.Errorf("%s: %q: webhook %q: %w", show(path), r.Object.Name, r.Name, err)
		}
		addMove(both.File+".patch.json", r.Name, target{new(urlOf(p.document.get("listen.address"), entry.get("path"))), nil, []byte(caPlaceholder)})
		addMove(both.File+".undo.json", r.Name, target{old.URL, old.Service, p.encoded(json.Marshal(old.CABundle))})
		if !slices.Contains(p.Patches, both) {
			p.Patches = append(p.Patches, both)
		}
	}
	return nil
}

// entryFor returns the config's entry for the URL that kube-apiserver calls, and makes one if need be.
func (p *Plan) entryFor(w apiserver.Webhook) (entry section, err error) {
	called, err := apiserver.Unknown().Kubeconfig(w)
	roots, rootsErr := onlyCertificates(w.Registration.ClientConfig.CABundle)
	if err := cmp.Or(err, rootsErr); err != nil {
		return entry, err
	}
	entries := p.document.items("webhooks")
	i := slices.IndexFunc(entries, func(entry section) bool {
		theirs, err := url.Parse(entry.get("upstream.url"))
		return err == nil && sameURL(theirs, called.URL) && cmp.Or(p.Kinds[entry.get("name")], apiserver.Admission) == apiserver.Admission
	})
	switch {
	case i >= 0:
		entry = entries[i]
	case p.fromGit():
		return entry, fmt.Errorf("%s has no webhook whose upstream.url is %s", show(p.source()), called.URL)
	default:
		base := p.options.newName(apiserver.Admission)
		name := base
		for n := 2; slices.ContainsFunc(entries, func(e section) bool { return e.get("name") == name }); n++ {
			name = fmt.Sprint(base, "-", n)
		}
		entry = p.newEntry(name, apiserver.Admission, true)
		entry.set("upstream.url", called.URL.String())
	}
	p.Kinds[entry.get("name")] = apiserver.Admission
	if roots != nil && !p.fromGit() {
		file := copyName(entry.get("name"), "upstream-ca.crt")
		entry.fill("upstream.tls.caFile", file)
		// Two webhooks at one URL may give different bundles.
		if earlier := dataOf(p.files, proxyDir+file); !bytes.Contains(earlier, roots) {
			p.add(proxyDir+file, append(earlier, roots...), everyone)
		}
	}
	return entry, nil
}

// vetRegistration refuses a webhook that would not stay patched, that would lose a caller, or that we could not call.
func (p *Plan) vetRegistration(r *apiserver.Registration) error {
	if !plain(r.Object.Name) || !plain(r.Plugin) || strings.Contains(r.Object.Name+r.Plugin, "/") {
		return errors.New("that is not a name that kubectl can patch")
	}
	for annotation := range r.Object.Annotations {
		if strings.Contains(annotation, "inject-ca") || strings.Contains(annotation, "inject-apiserver-ca") {
			return fmt.Errorf("by its annotation %q, a controller would put the old caBundle back and break every call; use breakwater inject, or remove that and export the object again", annotation)
		}
	}
	if r.ClientConfig.Service != nil && p.Form == Systemd && !p.options.Force {
		return errors.New("it is a Service, which kube-apiserver finds without DNS; use breakwater inject, or give --force if the node's resolver knows cluster names")
	}
	for _, rule := range r.Rules {
		for _, group := range rule.APIGroups {
			short, official := strings.CutSuffix(group, ".k8s.io")
			own := group != "*" && !strings.Contains(group, ".") || official && slices.Contains(strings.Fields(builtIn), short)
			if !own && !p.options.NoAggregatedAPIs {
				return fmt.Errorf("it judges the API group %q, and an aggregated API server would call it from a pod, where this node's loopback is out of reach; "+
					"use breakwater inject, or give --no-aggregated-apis if none that kubectl get apiservices lists takes writes in that group", group)
			}
		}
	}
	return nil
}
