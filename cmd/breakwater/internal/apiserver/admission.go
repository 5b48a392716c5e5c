package apiserver

import (
	"cmp"
	"fmt"
	"net"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"time"

	admissionregistration "k8s.io/api/admissionregistration/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"github.com/breakwater/breakwater/cmd/breakwater/internal/process"
	"github.com/breakwater/breakwater/config/userfile"
	"github.com/breakwater/breakwater/proxy/upstream"
)

// Registration is one webhook of a Validating- or MutatingWebhookConfiguration.
type Registration struct {
	admissionregistration.ValidatingWebhook
	// Plugin is the admission plugin that calls it, and Object is that configuration's metadata.
	Plugin string          `json:"-"`
	Object meta.ObjectMeta `json:"-"`
}

// ByService reports whether it is called through a Service of the cluster.
func (w Webhook) ByService() bool {
	return w.Registration != nil && w.Registration.ClientConfig.Service != nil
}

// Plugin is what we read of any admission plugin's configuration.
type Plugin struct {
	KubeConfigFile, StaticManifestsDir string
	ImagePolicy                        *struct {
		KubeConfigFile string
		DefaultAllow   bool
	}
}

// Plugin finds a plugin's settings in the admission config, in a file that it
// names, or, in the old form that has no kind, at its top.
func (s *Server) Plugin(name string) (Plugin, error) {
	file := s.Flags[AdmissionConfigFlag]
	if file == s.Distribution.AdmissionFile { // That one is rewritten at each start, with no webhook.
		return Plugin{}, nil
	}
	parsed, err := Decode[struct {
		Plugin
		Plugins []struct {
			Name, Path    string
			Configuration *Plugin
		}
	}](s, file, "AdmissionConfiguration")
	for _, plugin := range parsed.Plugins {
		if plugin.Name == name && plugin.Configuration != nil {
			return *plugin.Configuration, nil
		} else if plugin.Name == name {
			return Decode[Plugin](s, beside(file, plugin.Path), "plugin configuration")
		}
	}
	return parsed.Plugin, err
}

// plugins finds the image webhook, and the admission webhooks that kube-apiserver loads from disk.
func (s *search) plugins() {
	for _, name := range []string{ImagePolicyPlugin, "MutatingAdmissionWebhook", "ValidatingAdmissionWebhook"} {
		settings, err := s.Plugin(name)
		s.note(err)
		if image := settings.ImagePolicy; image != nil && name == ImagePolicyPlugin {
			w := ImagePolicy.Defaults()
			w.Source, w.FailsClosed = image.KubeConfigFile, !image.DefaultAllow
			s.found = append(s.found, w)
		} else if settings.StaticManifestsDir != "" {
			s.static(settings.StaticManifestsDir)
		}
	}
}

func (s *search) static(dir string) {
	onHost, findErr := s.Locate(dir, process.MayRead|process.MayEnter)
	files, listErr := filesIn(onHost, ".yaml", ".yml", ".json")
	s.note(cmp.Or(findErr, listErr))
	for _, file := range files {
		file = filepath.Join(dir, filepath.Base(file))
		data, err := s.ReadFile(file, userfile.Document)
		s.note(err, s.registrations(file, data))
	}
}

// saved reads a file of this host, which must hold a webhook.
func (s *search) saved(file string) {
	before := len(s.found)
	data, err := userfile.Read(file, userfile.Manifests)
	err = cmp.Or(err, s.registrations(file, data))
	if err == nil && len(s.found) == before {
		err = fmt.Errorf("%s has no Validating- or MutatingWebhookConfiguration with a webhook", file)
	}
	s.note(err)
}

func (s *search) registrations(file string, data []byte) error {
	objects, err := process.Objects(file, data)
	for _, o := range objects {
		plugin, ok := strings.CutSuffix(o.Kind, "WebhookConfiguration")
		if !ok {
			continue
		}
		var parsed struct {
			Metadata meta.ObjectMeta
			Webhooks []Registration
		}
		if err := o.Unmarshal(&parsed); err != nil {
			return process.Invalid(file, o.Kind, err)
		}
		for _, r := range parsed.Webhooks {
			r.Plugin, r.Object = plugin+"AdmissionWebhook", parsed.Metadata
			w := Admission.Defaults()
			w.Source, w.Registration = cmp.Or(r.Name, file), &r
			w.FailsClosed = r.FailurePolicy == nil || *r.FailurePolicy == admissionregistration.Fail
			if r.TimeoutSeconds != nil {
				w.Timeout = time.Duration(*r.TimeoutSeconds) * time.Second
			}
			// kube-apiserver takes the first version that it knows.
			for _, version := range slices.Backward(r.AdmissionReviewVersions) {
				_ = w.setVersion("", version)
			}
			s.found = append(s.found, w)
		}
	}
	return err
}

// registered is where an admission webhook points, with the credentials that
// the admission config has for that address.
func (s *Server) registered(w Webhook) (*upstream.Kubeconfig, error) {
	client := w.Registration.ClientConfig
	target, err := url.Parse(*cmp.Or(client.URL, new("")))
	if to := client.Service; to != nil {
		target = &url.URL{Scheme: "https", Host: fmt.Sprintf("%s.%s.svc:%d", to.Name, to.Namespace, *cmp.Or(to.Port, new(int32(443)))), Path: *cmp.Or(to.Path, new("/"))}
	} else if err != nil || target.Scheme != "https" {
		return nil, fmt.Errorf("%s has neither a service nor an https url", w.Source)
	}
	k := &upstream.Kubeconfig{URL: target, Cluster: &api.Cluster{CertificateAuthorityData: client.CABundle}, User: api.NewAuthInfo()}
	settings, err := s.Plugin(w.Registration.Plugin)
	if err != nil || settings.KubeConfigFile == "" {
		return k, err
	}
	users, err := s.ReadUsers(settings.KubeConfigFile)
	if err == nil {
		k.User = AdmissionUser(users, target)
	}
	return k, err
}

// ReadUsers reads an admission plugin's kubeconfig, which needs no cluster. Its paths come back absolute.
func (s *Server) ReadUsers(file string) (*api.Config, error) {
	text, readErr := s.ReadFile(file, userfile.Document)
	raw, err := upstream.DecodeKubeconfig(text)
	if readErr != nil || err != nil {
		return nil, cmp.Or(readErr, fmt.Errorf("%s: %w", file, err))
	}
	return raw, clientcmd.ResolvePaths(clientcmd.GetConfigFileReferences(raw), filepath.Dir(file))
}

// AdmissionUser picks a user by name, in kube-apiserver's order.
func AdmissionUser(raw *api.Config, webhook *url.URL) *api.AuthInfo {
	host, port := webhook.Hostname(), cmp.Or(webhook.Port(), "443")
	targets := []string{net.JoinHostPort(host, port)}
	if port == "443" {
		targets = append(targets, host)
	}
	var users []*api.AuthInfo
	for _, target := range targets {
		users = append(users, raw.AuthInfos[target])
		for _, rest, more := strings.Cut(target, "."); more; _, rest, more = strings.Cut(rest, ".") {
			users = append(users, raw.AuthInfos["*."+rest])
		}
	}
	current := cmp.Or(raw.Contexts[raw.CurrentContext], api.NewContext())
	return cmp.Or(cmp.Or(users...), raw.AuthInfos["*"], raw.AuthInfos[current.AuthInfo], api.NewAuthInfo())
}
