package inject

import (
	"errors"
	"fmt"
	"slices"

	"go.yaml.in/yaml/v4"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/tools/clientcmd/api"

	"github.com/breakwater/breakwater/cmd/breakwater/internal/apiserver"
	"github.com/breakwater/breakwater/config"
	"github.com/breakwater/breakwater/config/yamldoc"
)

const (
	configKey     = "breakwater.yaml"
	kubeconfigKey = "webhook.kubeconfig"
)

func (in *injection) newConfigMap(cert *volume) (*corev1.ConfigMap, error) {
	made := &corev1.ConfigMap{Data: map[string]string{}}
	made.APIVersion, made.Kind, made.Namespace = "v1", "ConfigMap", in.workload.Namespace
	made.Name = unique(in.workload.Name+"-"+sidecarName, validation.DNS1123SubdomainMaxLength, func(name string) bool { return len(in.named("ConfigMap", name)) > 0 })
	file := builtIn("example/" + configKey)
	settings := file.Root()
	settings.Get("listen", "address").Value = fmt.Sprint(":", in.listen.ContainerPort)
	settings.Get("admin", "address").Value = fmt.Sprint(":", in.admin.ContainerPort)
	settings.Get("listen", "tls").Set(map[string]string{"certFile": tlsDir + "/" + cert.cert, "keyFile": tlsDir + "/" + cert.key, "serverName": in.serverName()})
	settings.Get("webhooks", "0", "name").Set(in.Service)
	if seconds := in.ownSleep(); seconds > 0 {
		settings.Get("shutdown").Set(map[string]string{"delay": fmt.Sprint(seconds, "s")})
	}
	url, upstream := fmt.Sprint("https://127.0.0.1:", in.webhookPort), settings.Get("webhooks", "0", "upstream")
	switch {
	case in.CAFile == "":
		// The pod has its loopback to itself, so there is nobody to guard against. A check there could
		// only fail, as it would each time that the webhook was slower to take up a renewed certificate.
		text, _ := apiserver.EncodeKubeconfig("webhook", &api.Cluster{Server: url, InsecureSkipTLSVerify: true}, api.NewAuthInfo()) // It always encodes.
		made.Data[kubeconfigKey] = "# The webhook is on the pod's own loopback, so its certificate is not checked.\n" + string(text)
		upstream.Set(map[string]string{"kubeconfig": kubeconfigKey})
	case in.ServerName == "" && in.namespace == "":
		return nil, errors.New("the manifests give no namespace, so the name in the webhook's certificate is not known; pass --namespace or --server-name")
	default:
		upstream.Get("url").Set(url)
		upstream.Get("tls").Set(map[string]string{"caFile": tlsDir + "/" + in.CAFile, "serverName": in.serverName()})
	}
	text, err := in.override(file)
	made.Data[configKey] = text
	return made, err
}

// updateConfigMap changes only what a flag names, so that edits by hand are kept.
func (in *injection) updateConfigMap() error {
	if in.Mode == "" && in.Overrides == nil && in.ServerName == "" {
		return nil
	}
	for _, o := range in.all("", "ConfigMap") {
		stored := o.Get("data", configKey)
		if stored.Value == "" || !slices.ContainsFunc(in.pod.Volumes, func(v corev1.Volume) bool { return v.ConfigMap != nil && v.ConfigMap.Name == o.Name }) {
			continue
		}
		_, invalid := config.Parse(configDir+"/"+configKey, []byte(stored.Value))
		file, err := yamldoc.Parse(stored.Value)
		if invalid != nil || err != nil {
			return fmt.Errorf("%s holds a config that is not valid:\n%w", o, errors.Join(invalid, err))
		}
		text, err := in.override(file)
		stored.Set(text)
		return err
	}
	return fmt.Errorf("%s has the sidecar already, but its ConfigMap is not in the input; pipe that in too, or leave out --mode, --overrides and --server-name", in.workload)
}

// override returns the config with the flags laid over it.
func (in *injection) override(file yamldoc.File) (string, error) {
	overrides, err := yamldoc.Parse(string(in.Overrides))
	if err != nil {
		return "", fmt.Errorf("--overrides: %w", err)
	}
	if root := overrides.Root(); root.Exists() && root.Kind != yaml.MappingNode || len(overrides.Values()) > 1 {
		return "", errors.New("--overrides is not a part of a config in one document; write it like webhooks: [{deadline: 5s}]")
	}
	if hooks := overrides.Root().Get("webhooks"); hooks.Kind != 0 && (len(hooks.Content) != 1 || hooks.Content[0].Kind != yaml.MappingNode) {
		return "", errors.New("--overrides must give webhooks one entry, which is laid over the sidecar's")
	}
	if in.ServerName != "" {
		file.Root().Get("listen", "tls", "serverName").Set(in.ServerName)
	}
	merge(file.Root(), overrides.Root())
	if in.Mode != "" {
		file.Root().Get("webhooks", "0", "mode").Set(in.Mode)
	}
	text, err := file.Text()
	if err == nil {
		in.settings, err = config.Parse(configDir+"/"+configKey, []byte(text))
	}
	if err != nil {
		return "", fmt.Errorf("the sidecar's config would not be valid; see to --overrides and --server-name:\n%w", err)
	}
	return text, nil
}

// merge lays mappings over each other, key by key. Lists are replaced, except
// that the one entry of webhooks is merged too.
func merge(into, from yamldoc.Node) {
	for _, value := range from.Children() {
		if value.Kind == yaml.MappingNode || value.Key == "webhooks" && len(value.Content) == 1 {
			merge(into.Get(value.Key), value)
		} else {
			into.Get(value.Key).Set(value)
		}
	}
}
