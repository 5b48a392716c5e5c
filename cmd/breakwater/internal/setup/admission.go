package setup

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"strings"

	registration "k8s.io/api/admissionregistration/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// The files in apiserver/ that all admission webhooks share.
const (
	admissionConfig = "admission.yaml"
	admissionClient = "admission-client.yaml"
)

// caPlaceholder is not base64, so a patch that still has it is refused.
const caPlaceholder = "@CA_BUNDLE@"

// registered is a Validating- or MutatingWebhookConfiguration, or a List of them.
type registered struct {
	Kind     string
	Metadata meta.ObjectMeta
	Items    []registered
	Webhooks []struct {
		Name         string
		ClientConfig registration.WebhookClientConfig
	}
}

// patch is a pair of files, File.patch.json and File.undo.json, for one object.
type patch struct{ Resource, Name, File string }

func loadRegistered(path string) ([]registered, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("--from-webhook-config: %w", err)
	}
	var found []registered
	for stream := utilyaml.NewYAMLOrJSONDecoder(bytes.NewReader(bytes.TrimPrefix(data, []byte("\ufeff"))), 4096); ; {
		var object registered
		if err := stream.Decode(&object); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, fmt.Errorf("%s is not valid Kubernetes YAML: %w", show(path), err)
		}
		for _, item := range append(object.Items, object) {
			if strings.HasSuffix(item.Kind, "WebhookConfiguration") && len(item.Webhooks) > 0 {
				found = append(found, item)
			}
		}
	}
	if len(found) == 0 {
		return nil, fmt.Errorf("%s has no admission webhook; write it with kubectl get validatingwebhookconfiguration NAME -o yaml, or the mutating one", show(path))
	}
	return found, nil
}

// serverOf is the URL that kube-apiserver calls. Its path is never empty.
func serverOf(client registration.WebhookClientConfig) (*url.URL, error) {
	if s := client.Service; s != nil {
		port, path := cmp.Or(s.Port, new(int32(443))), cmp.Or(s.Path, new(""))
		client.URL = new(fmt.Sprintf("https://%s.%s.svc:%d%s", s.Name, s.Namespace, *port, *path))
	}
	server, err := url.Parse(*cmp.Or(client.URL, new("")))
	if err != nil || server.Scheme != "https" || server.Host == "" || server.User != nil {
		return nil, errors.New("its clientConfig has neither a service nor a plain https url")
	}
	server.Path = cmp.Or(server.Path, "/")
	return server, nil
}

// routeWebhookConfigs gives each distinct URL a route, and each object the
// patches that move its webhooks there and back.
func (p *Plan) routeWebhookConfigs() error {
	o := p.options
	objects, err := loadRegistered(o.WebhookConfig)
	if err != nil {
		return err
	}
	// In a strategic merge patch, null removes a field.
	type clientConfig struct {
		URL      *string                        `json:"url"`
		Service  *registration.ServiceReference `json:"service"`
		CABundle json.RawMessage                `json:"caBundle"`
	}
	type change struct {
		Name         string       `json:"name"`
		ClientConfig clientConfig `json:"clientConfig"`
	}
	routes := map[string]route{}
	for _, object := range objects {
		name, resource := object.Metadata.Name, strings.ToLower(object.Kind)
		if !plain(name) || !plain(resource) || strings.Contains(name+resource, "/") {
			return fmt.Errorf("%s: %q is not a name that kubectl can patch", show(o.WebhookConfig), name)
		}
		changes := map[string][]change{}
		for _, w := range object.Webhooks {
			server, err := serverOf(w.ClientConfig)
			if err != nil {
				return fmt.Errorf("%s: webhook %q: %w", show(o.WebhookConfig), w.Name, err)
			}
			if err := o.refuseLoop(o.WebhookConfig, server); err != nil {
				return err
			}
			key := server.String() + " " + string(w.ClientConfig.CABundle)
			if _, seen := routes[key]; !seen {
				routes[key] = p.routeURL(server, onlyCertificates(w.ClientConfig.CABundle))
			}
			oldBundle, _ := json.Marshal(w.ClientConfig.CABundle) // Bytes always encode.
			changes["patch"] = append(changes["patch"], change{w.Name, clientConfig{new(o.url(routes[key])), nil, []byte(`"` + caPlaceholder + `"`)}})
			changes["undo"] = append(changes["undo"], change{w.Name, clientConfig{w.ClientConfig.URL, w.ClientConfig.Service, oldBundle}})
		}
		file := "patches/" + strings.TrimSuffix(resource, "webhookconfiguration") + "-" + name
		for _, way := range []string{"patch", "undo"} {
			data, err := json.MarshalIndent(map[string][]change{"webhooks": changes[way]}, "", "  ")
			if err != nil {
				return err
			}
			p.add(file+"."+way+".json", append(data, '\n'), everyone)
		}
		p.patches = append(p.patches, patch{resource, name, p.path(file)})
		for annotation := range object.Metadata.Annotations {
			if strings.Contains(annotation, "inject-ca") {
				p.warn("%s has the annotation %q, so a controller will put its old caBundle back and break every call; remove that first, or use breakwater inject", name, annotation)
			}
		}
	}
	return nil
}

func (p *Plan) routeURL(server *url.URL, roots []byte) route {
	name := p.options.Name
	if len(p.routes) > 0 {
		name = fmt.Sprint(name, "-", len(p.routes)+1)
	}
	r := route{Name: name, Path: "/" + name, upstream: fmt.Sprintf("    url: %q\n", server)}
	if len(roots) > 0 {
		file := upstreamName(name, "-ca.crt")
		r.upstream += "    tls: {caFile: " + file + "}\n"
		p.add("proxy/"+file, roots, everyone)
	}
	p.adviseHost(server.Hostname())
	p.routes, p.record.Webhooks = append(p.routes, r), append(p.record.Webhooks, recorded{Name: name, Kind: Admission})
	return r
}

// addAdmissionCredentials adds the only way in which kube-apiserver can be given
// a client certificate for admission: a kubeconfig with a user named after the
// address, which its admission config names.
func (p *Plan) addAdmissionCredentials(user *clientcmdapi.AuthInfo) error {
	o := p.options
	if _, err := os.Stat(p.path("apiserver/" + admissionClient)); o.Add && err == nil {
		return nil
	}
	kubeconfig, err := clientcmd.Write(clientcmdapi.Config{AuthInfos: map[string]*clientcmdapi.AuthInfo{o.Listen.String(): user}})
	p.add("apiserver/"+admissionClient, kubeconfig, apiServerOnly)
	text := "apiVersion: apiserver.config.k8s.io/v1\nkind: AdmissionConfiguration\nplugins:\n"
	for _, plugin := range []string{"Validating", "Mutating"} {
		text += fmt.Sprintf(`- name: %sAdmissionWebhook
  configuration:
    apiVersion: apiserver.config.k8s.io/v1
    kind: WebhookAdmissionConfiguration
    kubeConfigFile: %s/%s
`, plugin, o.apiServerDir(), admissionClient)
	}
	p.add("apiserver/"+admissionConfig, []byte(text), everyone)
	return err
}
