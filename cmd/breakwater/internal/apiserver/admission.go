package apiserver

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	admissionregistration "k8s.io/api/admissionregistration/v1"

	"github.com/breakwater/breakwater/cmd/breakwater/internal/distro"
	"github.com/breakwater/breakwater/cmd/breakwater/internal/process"
	"github.com/breakwater/breakwater/config/userfile"
)

// ImagePolicyPlugin is the admission plugin that sends image reviews.
const ImagePolicyPlugin = "ImagePolicyWebhook"

// Registration is one webhook of a Validating- or MutatingWebhookConfiguration.
type Registration struct {
	admissionregistration.ValidatingWebhook
	// Plugin is the admission plugin that calls it.
	Plugin string `json:"-"`
}

// readRegistrations returns the admission webhooks in a file of this host.
func readRegistrations(file string) ([]Webhook, error) {
	data, err := userfile.Read(file, userfile.Manifests)
	if err != nil {
		return nil, err
	}
	all, err := parseRegistrations(file, data)
	if err == nil && len(all) == 0 {
		return nil, fmt.Errorf("%s has no Validating- or MutatingWebhookConfiguration with a webhook", file)
	}
	return all, err
}

func parseRegistrations(file string, data []byte) (all []Webhook, err error) {
	objects, err := process.Objects(file, data)
	for _, o := range objects {
		plugin, ok := strings.CutSuffix(o.Kind, "WebhookConfiguration")
		if !ok {
			continue
		}
		var parsed struct{ Webhooks []Registration }
		if err := json.Unmarshal(o.JSON, &parsed); err != nil {
			return nil, process.Invalid(file, "webhook configuration", err)
		}
		for _, r := range parsed.Webhooks {
			r.Plugin = plugin + "AdmissionWebhook"
			w := DefaultWebhook(distro.ReviewAdmission, cmp.Or(r.Name, file))
			w.Registration, w.FailsClosed = &r, r.FailurePolicy == nil || *r.FailurePolicy == admissionregistration.Fail
			if r.TimeoutSeconds != nil {
				w.Timeout = time.Duration(*r.TimeoutSeconds) * time.Second
			}
			// kube-apiserver takes the first version that it knows.
			for _, version := range slices.Backward(r.AdmissionReviewVersions) {
				_ = w.setVersion("", version)
			}
			all = append(all, w)
		}
	}
	return all, err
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
	file := s.Flags[distro.AdmissionConfigFlag]
	if file == "" || file == s.Distribution.AdmissionFile { // That one is rewritten at each start, with no webhook.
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
		} else if plugin.Name == name && plugin.Path != "" {
			return Decode[Plugin](s, beside(file, plugin.Path), "plugin configuration")
		}
	}
	return parsed.Plugin, err
}

func (s *Server) imagePolicy() ([]Webhook, error) {
	settings, err := s.Plugin(ImagePolicyPlugin)
	if err != nil || settings.ImagePolicy == nil {
		return nil, err
	}
	w := DefaultWebhook(distro.ReviewImage, settings.ImagePolicy.KubeConfigFile)
	w.FailsClosed = !settings.ImagePolicy.DefaultAllow
	return []Webhook{w}, nil
}

// staticRegistrations are the admission webhooks that kube-apiserver loads from disk.
func (s *Server) staticRegistrations() (all []Webhook, err error) {
	for _, name := range []string{"MutatingAdmissionWebhook", "ValidatingAdmissionWebhook"} {
		settings, err := s.Plugin(name)
		if err != nil {
			return all, err
		} else if settings.StaticManifestsDir == "" {
			continue
		}
		dir, err := s.Locate(settings.StaticManifestsDir, process.MayRead|process.MayEnter)
		if err != nil {
			return all, err
		}
		entries, err := os.ReadDir(dir)
		for _, entry := range entries {
			if !entry.IsDir() && hasExtension(entry.Name(), ".yaml", ".yml", ".json") {
				file := filepath.Join(settings.StaticManifestsDir, entry.Name())
				data, readErr := s.ReadFile(file, userfile.Document)
				found, parseErr := parseRegistrations(file, data)
				all, err = append(all, found...), errors.Join(err, readErr, parseErr)
			}
		}
		if err != nil {
			return all, err
		}
	}
	return all, nil
}
