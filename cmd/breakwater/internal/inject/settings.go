package inject

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/breakwater/breakwater/config"
	"github.com/breakwater/breakwater/deploy"
)

const (
	configKey     = "breakwater.yaml"
	kubeconfigKey = "webhook.kubeconfig"

	// The pod has its loopback to itself, so there is nobody to guard against. A
	// check there could only fail, as it would each time that the webhook was
	// slower than the sidecar to take up a renewed certificate.
	loopbackKubeconfig = `# The webhook is on the pod's own loopback, so its certificate is not checked.
apiVersion: v1
kind: Config
current-context: webhook
contexts:
- {name: webhook, context: {cluster: webhook}}
clusters:
- name: webhook
  cluster: {server: %q, insecure-skip-tls-verify: true}
`
)

// configMap leaves out the empty fields that corev1.ConfigMap would write.
type configMap struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Metadata   struct {
		Name      string `json:"name"`
		Namespace string `json:"namespace,omitempty"`
	} `json:"metadata"`
	Data map[string]string `json:"data"`
}

var firstWebhook = path{"webhooks", "0"}

func (in *injection) newConfigMap(cert certificate, ports ports, delay string) (*configMap, error) {
	example, err := deploy.Files.ReadFile("sidecar/example/" + configKey)
	if err != nil {
		return nil, err
	}
	made := &configMap{APIVersion: "v1", Kind: "ConfigMap", Data: map[string]string{}}
	made.Metadata.Namespace = in.workload.Metadata.Namespace
	made.Metadata.Name = unique(in.workload.Metadata.Name+"-"+sidecarName, validation.DNS1123SubdomainMaxLength, func(name string) bool {
		return slices.ContainsFunc(in.all("", "ConfigMap"), func(o *object) bool { return o.Metadata.Name == name })
	})

	settings := &document{text: string(example)}
	settings.set(path{"listen", "address"}, fmt.Sprint(":", ports.listen.ContainerPort))
	settings.set(path{"listen", "tls", "certFile"}, tlsDir+"/"+cert.cert)
	settings.set(path{"listen", "tls", "keyFile"}, tlsDir+"/"+cert.key)
	settings.set(path{"admin", "address"}, fmt.Sprint(":", ports.admin.ContainerPort))
	settings.set(firstWebhook.to("name"), in.Service)
	if delay != "" {
		settings.set(path{"shutdown"}, map[string]string{"delay": delay})
	}
	url, upstream := fmt.Sprint("https://127.0.0.1:", in.webhookPort), firstWebhook.to("upstream")
	switch {
	case in.CAFile == "":
		made.Data[kubeconfigKey] = fmt.Sprintf(loopbackKubeconfig, url)
		settings.set(upstream, map[string]string{"kubeconfig": kubeconfigKey})
	case in.ServerName == "" && in.namespace == "":
		return nil, errors.New("the manifests give no namespace, so the name in the webhook's certificate is not known; pass --namespace or --server-name")
	default:
		settings.set(upstream.to("url"), url)
		settings.set(upstream.to("tls", "caFile"), tlsDir+"/"+in.CAFile)
		settings.set(upstream.to("tls", "serverName"), cmp.Or(in.ServerName, in.Service+"."+in.namespace+".svc"))
	}
	err = in.override(settings)
	made.Data[configKey] = settings.text
	return made, err
}

// updateConfigMap changes only what a flag names, so that edits by hand are kept.
func (in *injection) updateConfigMap() error {
	if in.Mode == "" && in.Overrides == nil {
		return nil
	}
	for _, o := range in.all("", "ConfigMap") {
		var existing configMap
		mounted := slices.ContainsFunc(in.pod.Volumes, func(v corev1.Volume) bool { return v.ConfigMap != nil && v.ConfigMap.Name == o.Metadata.Name })
		if mounted && json.Unmarshal(o.raw, &existing) == nil && existing.Data[configKey] != "" {
			settings := &document{text: existing.Data[configKey]}
			if _, err := config.Parse(configDir+"/"+configKey, []byte(settings.text)); err != nil {
				return fmt.Errorf("%s holds a config that is not valid:\n%w", o, err)
			}
			err := in.override(settings)
			o.set(path{"data", configKey}, settings.text)
			return err
		}
	}
	return fmt.Errorf("%s has the sidecar already, but its ConfigMap is not in the input; pipe that in too, or leave out --mode and --overrides", in.workload)
}

func (in *injection) override(settings *document) error {
	overrides, err := parseTree(toUTF8(in.Overrides))
	if err != nil {
		return fmt.Errorf("--overrides: %w", err)
	}
	keys, isMapping := overrides.(map[string]tree)
	if !isMapping && overrides != nil {
		return errors.New("--overrides is not a part of a config; write it like webhooks: [{deadline: 5s}]")
	}
	settings.merge(nil, keys)
	if in.Mode != "" && settings.err == nil {
		settings.set(firstWebhook.to("mode"), in.Mode)
	}
	if settings.err != nil {
		return settings.err
	}
	if _, err := config.Parse(configDir+"/"+configKey, []byte(settings.text)); err != nil {
		return fmt.Errorf("the sidecar's config would not be valid; see to --overrides:\n%w", err)
	}
	return nil
}

// merge lays mappings over each other, key by key. Lists are replaced, except
// that the one entry of webhooks is merged too.
func (d *document) merge(at path, keys map[string]tree) {
	for _, key := range slices.Sorted(maps.Keys(keys)) {
		inner, isMapping := keys[key].(map[string]tree)
		switch {
		case len(at) == 0 && key == "webhooks":
			hooks, _ := keys[key].([]tree)
			if inner, isMapping = (path{"0"}).in(hooks).(map[string]tree); !isMapping || len(hooks) != 1 {
				d.err = errors.New("--overrides must give webhooks one entry, which is laid over the sidecar's")
			}
			d.merge(firstWebhook, inner)
		case isMapping:
			d.merge(at.to(key), inner)
		default:
			d.set(at.to(key), keys[key])
		}
	}
}
