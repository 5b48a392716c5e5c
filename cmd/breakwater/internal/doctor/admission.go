package doctor

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"time"

	admissionregistration "k8s.io/api/admissionregistration/v1"
	"k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/yaml"

	"github.com/breakwater/breakwater/proxy/review"
)

const (
	imagePolicyPlugin = "ImagePolicyWebhook"
	admissionV1       = review.APIVersion("admission.k8s.io/v1")
)

// registration is one webhook of a Validating- or MutatingWebhookConfiguration.
type registration struct {
	admissionregistration.ValidatingWebhook
	// plugin is the admission plugin that calls it.
	plugin string
}

func readRegistrations(file string) (callers []caller, err error) {
	data, err := readText(file)
	if err != nil {
		return nil, err
	}
	objects, err := splitObjects(file, data)
	if err != nil {
		return nil, err
	}
	for _, o := range objects {
		plugin, ok := strings.CutSuffix(o.Kind, "WebhookConfiguration")
		if !ok {
			continue
		}
		var parsed struct{ Webhooks []registration }
		if err := json.Unmarshal(o.json, &parsed); err != nil {
			return nil, invalid(file, "webhook configuration", err)
		}
		for _, w := range parsed.Webhooks {
			w.plugin = plugin + "AdmissionWebhook"
			c := newCaller(ReviewAdmission, cmp.Or(w.Name, file))
			c.registered, c.failsClosed = &w, w.FailurePolicy == nil || *w.FailurePolicy == admissionregistration.Fail
			if w.TimeoutSeconds != nil {
				c.timeout = time.Duration(*w.TimeoutSeconds) * time.Second
			}
			// kube-apiserver takes the first version that it knows.
			if i := slices.IndexFunc(w.AdmissionReviewVersions, func(v string) bool { return v == "v1" || v == "v1beta1" }); i >= 0 {
				c.version = review.APIVersion("admission.k8s.io/" + w.AdmissionReviewVersions[i])
			}
			callers = append(callers, c)
		}
	}
	if len(callers) == 0 {
		return nil, fmt.Errorf("%s has no Validating- or MutatingWebhookConfiguration with a webhook", file)
	}
	return callers, nil
}

// pluginSettings is what we read of any admission plugin's configuration.
type pluginSettings struct {
	KubeConfigFile string
	ImagePolicy    *struct {
		KubeConfigFile string
		DefaultAllow   bool
	}
}

// readPlugin finds a plugin's settings in the admission config, in a file that it
// names, or, in the old form that has no kind, at its top.
func (p *process) readPlugin(name string) (settings pluginSettings, err error) {
	file := p.flags["admission-control-config-file"]
	if file == "" {
		return settings, nil
	}
	var parsed struct {
		pluginSettings
		Plugins []struct {
			Name, Path    string
			Configuration *pluginSettings
		}
	}
	if err := p.readYAML(file, "AdmissionConfiguration", func(data []byte) error { return yaml.Unmarshal(data, &parsed) }); err != nil {
		return settings, err
	}
	for _, plugin := range parsed.Plugins {
		if plugin.Name == name && plugin.Configuration != nil {
			return *plugin.Configuration, nil
		} else if plugin.Name == name && plugin.Path != "" {
			err := p.readYAML(beside(file, plugin.Path), "plugin configuration", func(data []byte) error { return yaml.Unmarshal(data, &settings) })
			return settings, err
		}
	}
	return parsed.pluginSettings, nil
}

// beside resolves a path that one file gives for another.
func beside(file, name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(filepath.Dir(file), name)
}

func (p *process) imagePolicyCallers(r reporter) ([]caller, error) {
	settings, err := p.readPlugin(imagePolicyPlugin)
	if err != nil || settings.ImagePolicy == nil {
		return nil, err
	}
	if !p.lists("enable-admission-plugins", imagePolicyPlugin) {
		r.add(Warn, "manifest", imagePolicyPlugin+" is configured but not enabled, so no image is checked", "add it to --enable-admission-plugins")
	}
	c := newCaller(ReviewImage, settings.ImagePolicy.KubeConfigFile)
	c.failsClosed = !settings.ImagePolicy.DefaultAllow
	return []caller{c}, nil
}

// registeredEndpoint is where an admission webhook points, with the credentials
// that kube-apiserver's admission config has for that address.
func (p *process) registeredEndpoint(w *registration) (*endpoint, error) {
	e := &endpoint{cluster: &api.Cluster{CertificateAuthorityData: w.ClientConfig.CABundle}, user: api.NewAuthInfo(), admission: true}
	if s := w.ClientConfig.Service; s != nil {
		e.service = true
		e.url = &url.URL{Scheme: "https", Host: fmt.Sprintf("%s.%s.svc:%d", s.Name, s.Namespace, *cmp.Or(s.Port, new(int32(443)))), Path: *cmp.Or(s.Path, new("/"))}
	} else if server, err := url.Parse(*cmp.Or(w.ClientConfig.URL, new(""))); err == nil && server.Scheme == "https" {
		e.url = &url.URL{Scheme: server.Scheme, Host: server.Host, Path: cmp.Or(server.Path, "/")}
	} else {
		return nil, fmt.Errorf("%s has neither a service nor an https url", w.Name)
	}
	if e.unknownUser = len(p.flags) == 0; e.unknownUser {
		return e, nil
	}
	settings, err := p.readPlugin(w.plugin)
	if err != nil || settings.KubeConfigFile == "" {
		return e, err
	}
	raw, err := p.readKubeconfig(settings.KubeConfigFile)
	if err != nil {
		return nil, err
	}
	e.user = admissionUser(raw, e.url.Hostname(), cmp.Or(e.url.Port(), "443"))
	return e, p.inlineFiles(e, settings.KubeConfigFile)
}

// admissionUser picks a user by name, in kube-apiserver's order.
func admissionUser(raw *api.Config, host, port string) *api.AuthInfo {
	targets := []string{net.JoinHostPort(host, port)}
	if port == "443" {
		targets = append(targets, host)
	}
	var names []string
	for _, target := range targets {
		names = append(names, target)
		for _, rest, more := strings.Cut(target, "."); more; _, rest, more = strings.Cut(rest, ".") {
			names = append(names, "*."+rest)
		}
	}
	names = append(names, "*")
	if current := raw.Contexts[raw.CurrentContext]; current != nil {
		names = append(names, current.AuthInfo)
	}
	for _, name := range names {
		if user := raw.AuthInfos[name]; user != nil {
			return user
		}
	}
	return api.NewAuthInfo()
}
