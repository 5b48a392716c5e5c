package setup

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"github.com/breakwater/breakwater/cmd/breakwater/internal/apiserver"
	"github.com/breakwater/breakwater/cmd/breakwater/internal/distro"
	"github.com/breakwater/breakwater/config/userfile"
	"github.com/breakwater/breakwater/proxy/upstream"
)

const (
	// admissionClient holds the certificate that kube-apiserver shows us for admission.
	admissionClient = "admission-client.yaml"
	configVersion   = "apiserver.config.k8s.io/v1"
	noPlugins       = "apiVersion: " + configVersion + "\nkind: AdmissionConfiguration\n"
)

// addAdmissionConfig builds on the one admission config that kube-apiserver takes,
// which may also hold Pod Security's settings.
func (p *Plan) addAdmissionConfig() error {
	admitters, imageCheckers := p.ofKind(distro.Admission), p.ofKind(distro.ImagePolicy)
	if len(admitters)+len(imageCheckers) == 0 {
		return nil
	}
	d, err := p.readAdmissionConfig()
	if err != nil {
		return err
	}
	for _, w := range imageCheckers {
		settings, err := p.pluginSettings(d, apiserver.ImagePolicyPlugin)
		if err != nil {
			return err
		}
		if p.leadsTo(w, settings.get("imagePolicy.kubeConfigFile")) {
			settings.set("imagePolicy.kubeConfigFile", p.seen(w.Name+".kubeconfig"))
		}
	}
	if len(admitters) > 0 {
		if err := errors.Join(p.addAdmissionUser(d, "Validating"), p.addAdmissionUser(d, "Mutating")); err != nil {
			return err
		}
	}
	return p.addEdited(d, "admission.yaml", flag{Name: distro.AdmissionConfigFlag, kind: distro.Admission})
}

// readAdmissionConfig returns it in a form that means the same from our folder.
func (p *Plan) readAdmissionConfig() (*document, error) {
	fresh, _ := parseDocument("", []byte(noPlugins)) // It is valid.
	from := p.before(distro.AdmissionConfigFlag)
	if from.Seen == "" {
		return fresh, nil
	}
	d, err := p.readOriginal(distro.AdmissionConfigFlag)
	if err != nil {
		return nil, err
	}
	if d.get("kind") != "AdmissionConfiguration" {
		// In the old form, each of two plugins reads the whole file.
		for _, old := range [][2]string{{apiserver.ImagePolicyPlugin, "imagePolicy"}, {"PodNodeSelector", "podNodeSelectorPluginConfig"}} {
			if d.has(old[1]) {
				fresh.push("plugins", "name", old[0]).put("configuration."+old[1], d.at(old[1]).node)
			}
		}
		if !*fresh.edited {
			return nil, fmt.Errorf("%s is not an AdmissionConfiguration", show(from.Seen))
		}
		return fresh, nil
	}
	for _, plugin := range d.items("plugins") {
		if path := plugin.at("path").node; path.Value != "" && !filepath.IsAbs(path.Value) {
			path.Value = filepath.Join(filepath.Dir(from.Seen), path.Value)
		}
	}
	return d, nil
}

// pluginSettings returns a plugin's configuration, brought inline if it is in a file of its own.
func (p *Plan) pluginSettings(d *document, name string) (mapping, error) {
	plugin, found := d.named("plugins", name)
	if !found {
		plugin = d.push("plugins", "name", name)
	}
	if !plugin.has("configuration") {
		text, path := []byte("{}"), plugin.get("path")
		var readErr error
		if path != "" {
			text, readErr = p.server.ReadFile(path, userfile.Document)
		}
		settings, err := parseDocument(path, text)
		if readErr != nil {
			err = readErr
		}
		if err != nil {
			return plugin, fmt.Errorf("the settings of %s: %w", name, err)
		}
		plugin.put("configuration", settings.node)
	}
	return plugin.at("configuration"), nil
}

// addAdmissionUser uses the only way in which kube-apiserver can be given a client
// certificate for admission: a kubeconfig with a user named after the address.
func (p *Plan) addAdmissionUser(d *document, plugin string) error {
	settings, err := p.pluginSettings(d, plugin+"AdmissionWebhook")
	if err != nil {
		return err
	}
	settings.fill("apiVersion", configVersion)
	settings.fill("kind", "WebhookAdmissionConfiguration")
	settings.fill("kubeConfigFile", p.seen(admissionClient))
	file, name := settings.get("kubeConfigFile"), "admission-client-"+strings.ToLower(plugin)+".yaml"
	if filepath.Dir(file) == p.seen("") {
		return nil
	}
	text, err := p.server.ReadFile(file, userfile.Document)
	if err != nil {
		return fmt.Errorf("the kubeConfigFile of %sAdmissionWebhook: %w", plugin, err)
	}
	theirs, err := upstream.DecodeKubeconfig(text)
	if err != nil {
		return fmt.Errorf("%s: %w", show(file), err)
	}
	for _, w := range p.ofKind(distro.Admission) {
		if w.Upstream.Kubeconfig == "" && w.Upstream.TLS.CertFile == "" && hasUserFor(theirs, w.Upstream.URL.Host) && !p.options.Force && !p.wrote("apiserver/"+name) {
			return fmt.Errorf("webhook %s: kube-apiserver sends it the credentials in %s, which Breakwater would not; put them in a kubeconfig, and give --kind admission --from-kubeconfig, or --force if it needs none", w.Name, show(file))
		}
	}
	theirs.AuthInfos[p.listen().String()] = p.clientIn(admissionClient)
	resolveErr := clientcmd.ResolvePaths(clientcmd.GetConfigFileReferences(theirs), filepath.Dir(file))
	merged, err := clientcmd.Write(*theirs)
	p.add("apiserver/"+name, merged, apiServerOnly)
	settings.set("kubeConfigFile", p.seen(name))
	return errors.Join(resolveErr, err)
}

// hasUserFor looks as kube-apiserver does: by the address, by a wildcard, and then by the current context.
func hasUserFor(kubeconfig *api.Config, address string) bool {
	host := strings.TrimSuffix(address, ":443")
	for name := range kubeconfig.AuthInfos {
		suffix, wild := strings.CutPrefix(strings.TrimSuffix(name, ":443"), "*")
		if suffix == host || wild && strings.HasSuffix(host, suffix) {
			return true
		}
	}
	current := kubeconfig.Contexts[kubeconfig.CurrentContext]
	return current != nil && kubeconfig.AuthInfos[current.AuthInfo] != nil
}
