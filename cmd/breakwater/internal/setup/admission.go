package setup

import (
	"errors"
	"fmt"
	"path/filepath"
	"reflect"
	"strings"

	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"github.com/breakwater/breakwater/cmd/breakwater/internal/apiserver"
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
	if len(p.ofKind(apiserver.Admission, apiserver.ImagePolicy)) == 0 {
		return nil
	}
	d, err := p.readAdmissionConfig()
	if err != nil {
		return err
	}
	for _, w := range p.ofKind(apiserver.ImagePolicy) {
		const key = "configuration.imagePolicy.kubeConfigFile"
		plugin, readErr := p.inlinedPlugin(d, apiserver.ImagePolicyPlugin)
		if p.leadsTo(w, plugin.get(key)) {
			plugin.set(key, p.kubeconfigFor(w))
		}
		err = errors.Join(err, readErr)
	}
	if len(p.ofKind(apiserver.Admission)) > 0 {
		err = errors.Join(err, p.addAdmissionUser(d, "Validating"), p.addAdmissionUser(d, "Mutating"))
	}
	p.addEdited(d, apiserver.AdmissionConfigFlag, apiserver.Admission)
	return err
}

// readAdmissionConfig returns it in a form that means the same from our folder.
func (p *Plan) readAdmissionConfig() (*document, error) {
	fresh, _ := parseDocument("", []byte(noPlugins)) // It is valid.
	from := p.before(apiserver.AdmissionConfigFlag).Seen
	if from == "" {
		return fresh, nil
	}
	d, err := p.readOriginal(apiserver.AdmissionConfigFlag)
	if err != nil {
		return nil, err
	}
	for _, plugin := range d.items("plugins") {
		if path := plugin.at("path"); path.Value != "" && !filepath.IsAbs(path.Value) {
			path.Value = filepath.Join(filepath.Dir(from), path.Value) // This alone is no edit, and calls for no copy.
		}
	}
	if d.get("kind") == "AdmissionConfiguration" {
		return d, nil
	}
	// In the old form, each of two plugins reads the whole file.
	for _, old := range [][2]string{{apiserver.ImagePolicyPlugin, "imagePolicy"}, {"PodNodeSelector", "podNodeSelectorPluginConfig"}} {
		if d.has(old[1]) {
			fresh.ensure("plugins", old[0]).at("configuration." + old[1]).Set(d.at(old[1]))
		}
	}
	if !fresh.has("plugins") {
		return nil, fmt.Errorf("%s is not an AdmissionConfiguration", show(from))
	}
	return fresh, nil
}

// inlinedPlugin returns a plugin's entry, with its configuration brought in if that has a file of its own.
func (p *Plan) inlinedPlugin(d *document, name string) (section, error) {
	plugin := d.ensure("plugins", name)
	if plugin.has("configuration") || plugin.get("path") == "" {
		return plugin, nil
	}
	settings, err := apiserver.Decode[map[string]any](p.Server, plugin.get("path"), "configuration of "+name)
	plugin.at("configuration").Set(settings)
	return plugin, err
}

// addAdmissionUser uses the only way in which kube-apiserver can be given a client
// certificate for admission: a kubeconfig with a user named after the address.
func (p *Plan) addAdmissionUser(d *document, stage string) error {
	const key = "configuration.kubeConfigFile"
	plugin, err := p.inlinedPlugin(d, stage+"AdmissionWebhook")
	plugin.fill("configuration.apiVersion", configVersion)
	plugin.fill("configuration.kind", "WebhookAdmissionConfiguration")
	plugin.fill(key, p.seen(admissionClient))
	file, name := plugin.get(key), "admission-client-"+strings.ToLower(stage)+".yaml"
	if err != nil || filepath.Dir(file) == p.seen("") {
		return err
	}
	theirs, err := p.Server.ReadUsers(file)
	if err != nil {
		return fmt.Errorf("the kubeConfigFile of %sAdmissionWebhook: %w", stage, err)
	}
	for _, w := range p.ofKind(apiserver.Admission) {
		hasOwn := w.Upstream.Kubeconfig != "" || w.Upstream.TLS.CertFile != ""
		if !hasOwn && !p.settled(apiServerDir+name) && !reflect.DeepEqual(apiserver.AdmissionUser(theirs, w.Upstream.URL), api.NewAuthInfo()) {
			return fmt.Errorf("webhook %s: kube-apiserver sends it the credentials in %s, which Breakwater would not; put them in a kubeconfig, and give --kind admission --from-kubeconfig, or --force if it needs none", w.Name, show(file))
		}
	}
	theirs.AuthInfos[addrPort(p.Config.Listen.Address).String()] = p.clientIn(admissionClient)
	p.add(apiServerDir+name, p.encoded(clientcmd.Write(*theirs)), apiServerOnly)
	plugin.set(key, p.seen(name))
	return nil
}
