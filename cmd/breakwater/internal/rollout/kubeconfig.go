package rollout

import (
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// webhook is the part of a kubeconfig that kube-apiserver uses. Other contexts
// are left behind, with whatever credentials they hold.
type webhook struct {
	url     *url.URL
	cluster *clientcmdapi.Cluster
	user    *clientcmdapi.AuthInfo
}

func loadWebhook(path string) (*webhook, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("--from-kubeconfig: %w", err)
	}
	hook, err := parseWebhook(data, path)
	if err != nil {
		return nil, fmt.Errorf("%s is not a usable webhook kubeconfig: %w", show(path), err)
	}
	return hook, nil
}

func parseWebhook(data []byte, path string) (*webhook, error) {
	raw, err := clientcmd.Load(data)
	if err != nil {
		return nil, err
	}
	// As in kube-apiserver, no context selects the cluster and user that have no name.
	context := raw.Contexts[raw.CurrentContext]
	if context == nil {
		context = clientcmdapi.NewContext()
	}
	hook := &webhook{cluster: raw.Clusters[context.Cluster], user: raw.AuthInfos[context.AuthInfo]}
	if hook.cluster == nil || hook.cluster.Server == "" {
		return nil, fmt.Errorf("current-context (%q) leads to no cluster with a server", raw.CurrentContext)
	}
	if hook.user == nil {
		hook.user = clientcmdapi.NewAuthInfo()
	}
	if err := clientcmd.ResolvePaths(clientcmd.GetConfigFileReferences(raw), filepath.Dir(path)); err != nil {
		return nil, err
	}
	client, err := clientcmd.NewNonInteractiveClientConfig(*raw, "", &clientcmd.ConfigOverrides{}, nil).ClientConfig()
	if err != nil {
		return nil, err
	}
	if hook.url, _, err = rest.DefaultServerUrlFor(client); err != nil || hook.url.Scheme != "http" && hook.url.Scheme != "https" {
		return nil, errors.New("its server is not an http or https URL")
	}
	if hook.user.AuthProvider != nil {
		return nil, errors.New("auth-provider is not supported; use a token or a client certificate")
	}
	if _, err := rest.TLSConfigFor(client); err != nil {
		return nil, err
	}
	return hook, nil
}

// addUpstream copies the kubeconfig, and the files that it names, into the one
// folder that Breakwater can read. They stay files, so renewing one is a copy.
func (p *Plan) addUpstream(hook *webhook) error {
	cluster, user := hook.cluster.DeepCopy(), hook.user.DeepCopy()
	for _, ref := range []struct {
		path *string
		name string
	}{
		{&cluster.CertificateAuthority, "upstream-ca.crt"},
		{&user.ClientCertificate, "upstream-client.crt"},
		{&user.ClientKey, "upstream-client.key"},
		{&user.TokenFile, "upstream.token"},
	} {
		if *ref.path == "" {
			continue
		}
		data, err := os.ReadFile(*ref.path)
		if err != nil {
			return fmt.Errorf("a file that the kubeconfig names: %w", err)
		}
		// Even a certificate's file may hold its key too.
		p.add("proxy/"+ref.name, data, proxyOnly)
		p.warn("proxy/%s is a copy of %s; when that is renewed, cp it over the copy", ref.name, show(*ref.path))
		*ref.path = ref.name
	}
	kubeconfig, err := encodeKubeconfig("webhook", cluster, user)
	if err != nil {
		return err
	}
	p.add("proxy/upstream.kubeconfig", kubeconfig, proxyOnly)
	return nil
}

func encodeKubeconfig(name string, cluster *clientcmdapi.Cluster, user *clientcmdapi.AuthInfo) ([]byte, error) {
	return clientcmd.Write(clientcmdapi.Config{
		CurrentContext: name,
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: "kube-apiserver"}},
		Clusters:       map[string]*clientcmdapi.Cluster{name: cluster},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"kube-apiserver": user},
	})
}
