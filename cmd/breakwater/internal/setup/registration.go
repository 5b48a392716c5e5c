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
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/breakwater/breakwater/cmd/breakwater/internal/distro"
	"github.com/breakwater/breakwater/cmd/breakwater/internal/process"
	"github.com/breakwater/breakwater/config/userfile"
	"github.com/breakwater/breakwater/proxy/upstream"
)

// caPlaceholder is not base64, so a patch that still has it is refused.
const caPlaceholder = `"@CA_BUNDLE@"`

// builtIn are the groups under k8s.io that kube-apiserver serves itself. So it does every group with no dot.
const builtIn = "admissionregistration apiextensions apiregistration authentication authorization certificates coordination " +
	"discovery events flowcontrol.apiserver internal.apiserver networking node rbac.authorization resource scheduling storage storagemigration"

// registered is a Validating- or MutatingWebhookConfiguration.
type registered struct {
	Kind     string
	Metadata meta.ObjectMeta
	Webhooks []registration.ValidatingWebhook
}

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
	text, err := userfile.Read(path, userfile.Manifests)
	if err != nil {
		return fmt.Errorf("--from-webhook-config: %w", err)
	}
	objects, err := process.Objects(path, text)
	if err != nil {
		return err
	}
	found := false
	for _, o := range objects {
		var object registered
		if !strings.HasSuffix(o.Kind, "WebhookConfiguration") {
			continue
		}
		if err := json.Unmarshal(o.JSON, &object); err != nil {
			return process.Invalid(path, o.Kind, err)
		}
		if err := p.addPatches(object); err != nil {
			return fmt.Errorf("%s: %q: %w", show(path), object.Metadata.Name, err)
		}
		found = found || len(object.Webhooks) > 0
	}
	if !found {
		return fmt.Errorf("%s has no admission webhook; write it with kubectl get validatingwebhookconfiguration NAME -o yaml, or the mutating one", show(path))
	}
	return nil
}

func (p *Plan) addPatches(object registered) error {
	name, resource := object.Metadata.Name, strings.ToLower(object.Kind)
	if !plain(name) || !plain(resource) || strings.Contains(name+resource, "/") {
		return errors.New("that is not a name that kubectl can patch")
	}
	for annotation := range object.Metadata.Annotations {
		if strings.Contains(annotation, "inject-ca") || strings.Contains(annotation, "inject-apiserver-ca") {
			return fmt.Errorf("by its annotation %q, a controller would put the old caBundle back and break every call; use breakwater inject, or remove that and export the object again", annotation)
		}
	}
	changes := map[string][]repointed{}
	for _, w := range object.Webhooks {
		entry, err := p.entryFor(w)
		if err != nil {
			return fmt.Errorf("webhook %q: %w", w.Name, err)
		}
		oldBundle, _ := json.Marshal(w.ClientConfig.CABundle) // Bytes always encode.
		changes["patch"] = append(changes["patch"], repointed{w.Name, target{new(p.url(entry.get("path"))), nil, []byte(caPlaceholder)}})
		changes["undo"] = append(changes["undo"], repointed{w.Name, target{w.ClientConfig.URL, w.ClientConfig.Service, oldBundle}})
	}
	both := patch{resource, name, "patches/" + strings.TrimSuffix(resource, "webhookconfiguration") + "-" + name}
	for _, way := range []string{"patch", "undo"} {
		data, err := json.MarshalIndent(map[string][]repointed{"webhooks": changes[way]}, "", "  ")
		if err != nil {
			return err
		}
		p.add(both.File+"."+way+".json", append(data, '\n'), everyone)
	}
	if !slices.Contains(p.record.Patches, both) {
		p.record.Patches = append(p.record.Patches, both)
	}
	return nil
}

// entryFor returns the config's entry for the URL that kube-apiserver calls, and makes one if need be.
func (p *Plan) entryFor(w registration.ValidatingWebhook) (mapping, error) {
	server, err := serverOf(w.ClientConfig)
	if err != nil {
		return mapping{}, err
	}
	roots, err := onlyCertificates(w.ClientConfig.CABundle)
	if err := cmp.Or(err, p.refuseLoop(server), p.vetReach(w)); err != nil {
		return mapping{}, err
	}
	entries := p.document.items("webhooks")
	i := slices.IndexFunc(entries, func(entry mapping) bool {
		theirs, _ := url.Parse(entry.get("upstream.url")) // Nil matches nothing.
		return sameURL(theirs, server) && cmp.Or(p.record.Kinds[entry.get("name")], distro.Admission) == distro.Admission
	})
	if i < 0 && p.fromGit() {
		return mapping{}, fmt.Errorf("%s has no webhook whose upstream.url is %s", show(p.source()), server)
	} else if i < 0 {
		base := p.options.newName(distro.Admission)
		name := base
		for n := 2; slices.ContainsFunc(entries, func(e mapping) bool { return e.get("name") == name }); n++ {
			name = fmt.Sprint(base, "-", n)
		}
		i, entries = len(entries), append(entries, p.newEntry(name, distro.Admission, true))
		entries[i].set("upstream.url", server.String())
	}
	name := entries[i].get("name")
	p.record.Kinds[name] = distro.Admission
	if roots != nil && !p.fromGit() {
		file := copyName(name, "upstream-ca.crt")
		entries[i].fill("upstream.tls.caFile", file)
		// Two webhooks at one URL may give different bundles.
		if earlier := dataOf(p.files, proxyDir+file); !bytes.Contains(earlier, roots) {
			p.add(proxyDir+file, append(earlier, roots...), everyone)
		}
	}
	return entries[i], nil
}

// vetReach refuses a webhook that would lose a caller, or that we could not call.
func (p *Plan) vetReach(w registration.ValidatingWebhook) error {
	if w.ClientConfig.Service != nil && p.Form() == Systemd && !p.options.Force {
		return errors.New("it is a Service, which kube-apiserver finds without DNS; use breakwater inject, or give --force if the node's resolver knows cluster names")
	}
	for _, rule := range w.Rules {
		for _, group := range rule.APIGroups {
			short, official := strings.CutSuffix(group, ".k8s.io")
			if own := group != "*" && !strings.Contains(group, ".") || official && slices.Contains(strings.Fields(builtIn), short); !own && !p.options.NoAggregatedAPIs {
				return fmt.Errorf("it judges the API group %q, and an aggregated API server would call it from a pod, where this node's loopback is out of reach; "+
					"use breakwater inject, or give --no-aggregated-apis if none that kubectl get apiservices lists takes writes in that group", group)
			}
		}
	}
	return nil
}

// serverOf is the URL that kube-apiserver calls. Its path is never empty.
func serverOf(client registration.WebhookClientConfig) (*url.URL, error) {
	if s := client.Service; s != nil {
		client.URL = new(fmt.Sprintf("https://%s.%s.svc:%d%s", s.Name, s.Namespace, *cmp.Or(s.Port, new(int32(443))), *cmp.Or(s.Path, new(""))))
	}
	server, err := url.Parse(*cmp.Or(client.URL, new("")))
	if err != nil || server.Scheme != "https" || server.Host == "" || server.User != nil {
		return nil, errors.New("its clientConfig has neither a service nor a plain https url")
	}
	return &url.URL{Scheme: server.Scheme, Host: server.Host, Path: upstream.CleanPath("/" + server.Path)}, nil
}
