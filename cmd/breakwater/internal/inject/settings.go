package inject

import (
	"errors"
	"fmt"
	"slices"

	"go.yaml.in/yaml/v4"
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

var firstWebhook = path{"webhooks", "0"}

func editConfig(text string) (editor, error) {
	tree, err := readYAML(text, new(expander))
	if err != nil || len(tree.Content) == 0 {
		return editor{root: new(yaml.Node)}, err
	}
	return editor{&document{text: text, tree: tree}, tree.Content[0]}, nil
}

func (in *injection) newConfigMap(cert certificate) (*corev1.ConfigMap, error) {
	example, _ := deploy.Files.ReadFile("sidecar/example/" + configKey) // built in, and read by every test
	settings, _ := editConfig(string(example))
	made := &corev1.ConfigMap{Data: map[string]string{}}
	made.APIVersion, made.Kind, made.Namespace = "v1", "ConfigMap", in.workload.namespace
	made.Name = unique(in.workload.name+"-"+sidecarName, validation.DNS1123SubdomainMaxLength, func(name string) bool {
		return slices.ContainsFunc(in.all("", "ConfigMap"), func(o *object) bool { return o.name == name })
	})
	settings.get("listen", "address").Value = fmt.Sprint(":", in.listen.ContainerPort)
	settings.get("admin", "address").Value = fmt.Sprint(":", in.admin.ContainerPort)
	settings.set(path{"listen", "tls", "certFile"}, nodeOf(tlsDir+"/"+cert.certFile))
	settings.set(path{"listen", "tls", "keyFile"}, nodeOf(tlsDir+"/"+cert.keyFile))
	settings.set(path{"listen", "tls", "serverName"}, nodeOf(in.serverName()))
	settings.set(firstWebhook.to("name"), nodeOf(in.Service))
	if seconds := in.ownSleep(); seconds > 0 {
		settings.set(path{"shutdown"}, nodeOf(map[string]string{"delay": fmt.Sprint(seconds, "s")}))
	}
	url, upstream := fmt.Sprint("https://127.0.0.1:", in.webhookPort), firstWebhook.to("upstream")
	switch {
	case in.CAFile == "":
		made.Data[kubeconfigKey] = fmt.Sprintf(loopbackKubeconfig, url)
		settings.set(upstream, nodeOf(map[string]string{"kubeconfig": kubeconfigKey}))
	case in.ServerName == "" && in.namespace == "":
		return nil, errors.New("the manifests give no namespace, so the name in the webhook's certificate is not known; pass --namespace or --server-name")
	default:
		settings.set(upstream.to("url"), nodeOf(url))
		settings.set(upstream.to("tls", "caFile"), nodeOf(tlsDir+"/"+in.CAFile))
		settings.set(upstream.to("tls", "serverName"), nodeOf(in.serverName()))
	}
	text, err := in.override(settings)
	made.Data[configKey] = text
	return made, err
}

// updateConfigMap changes only what a flag names, so that edits by hand are kept.
func (in *injection) updateConfigMap() error {
	if in.Mode == "" && in.Overrides == nil && in.ServerName == "" {
		return nil
	}
	for _, o := range in.all("", "ConfigMap") {
		text := o.get("data", configKey).Value
		if text == "" || !slices.ContainsFunc(in.pod.Volumes, func(v corev1.Volume) bool { return v.ConfigMap != nil && v.ConfigMap.Name == o.name }) {
			continue
		}
		_, invalid := config.Parse(configDir+"/"+configKey, []byte(text))
		settings, err := editConfig(text)
		if invalid != nil || err != nil {
			return fmt.Errorf("%s holds a config that is not valid:\n%w", o, errors.Join(invalid, err))
		}
		if in.ServerName != "" {
			settings.set(path{"listen", "tls", "serverName"}, nodeOf(in.ServerName))
		}
		text, err = in.override(settings)
		o.set(path{"data", configKey}, nodeOf(text))
		return err
	}
	return fmt.Errorf("%s has the sidecar already, but its ConfigMap is not in the input; pipe that in too, or leave out --mode, --overrides and --server-name", in.workload)
}

func (in *injection) override(settings editor) (string, error) {
	overrides, err := editConfig(string(in.Overrides))
	if err != nil {
		return "", fmt.Errorf("--overrides: %w", err)
	}
	if root := overrides.root; root.Kind != yaml.MappingNode && root.ShortTag() != nullTag {
		return "", errors.New("--overrides is not a part of a config; write it like webhooks: [{deadline: 5s}]")
	}
	if hooks := overrides.get("webhooks"); hooks.Kind != 0 && (len(hooks.Content) != 1 || hooks.Content[0].Kind != yaml.MappingNode) {
		return "", errors.New("--overrides must give webhooks one entry, which is laid over the sidecar's")
	}
	settings.merge(nil, overrides.root)
	if in.Mode != "" {
		settings.set(firstWebhook.to("mode"), nodeOf(in.Mode))
	}
	text, err := settings.doc.render("")
	if err != nil {
		return "", fmt.Errorf("--overrides: %w", err)
	}
	in.settings, err = config.Parse(configDir+"/"+configKey, []byte(text))
	if err != nil {
		return "", fmt.Errorf("the sidecar's config would not be valid; see to --overrides and --server-name:\n%w", err)
	}
	return text, nil
}

// merge lays mappings over each other, key by key. Lists are replaced, except
// that the one entry of webhooks is merged too.
func (e editor) merge(at path, mapping *yaml.Node) {
	for pair := range slices.Chunk(mapping.Content, 2) {
		switch key, value := pair[0].Value, pair[1]; {
		case key == "<<" && value.Kind == yaml.MappingNode:
			e.merge(at, value)
		case len(at) == 0 && key == "webhooks" && len(value.Content) == 1:
			e.merge(firstWebhook, value.Content[0])
		case value.Kind == yaml.MappingNode:
			e.merge(at.to(key), value)
		default:
			e.set(at.to(key), value)
		}
	}
}
