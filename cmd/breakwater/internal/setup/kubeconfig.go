package setup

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
	// original is the kubeconfig as it was read.
	original []byte
}

// loadWebhook opens the files that the kubeconfig names only if they are for this host.
func loadWebhook(path string, form Form) (*webhook, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the webhook's kubeconfig: %w", err)
	}
	hook, err := parseWebhook(data, path, form != Sidecar)
	if err != nil {
		return nil, fmt.Errorf("%s is not a usable webhook kubeconfig: %w", show(path), err)
	}
	return hook, nil
}

func parseWebhook(data []byte, path string, openFiles bool) (*webhook, error) {
	raw, err := clientcmd.Load(data)
	if err != nil {
		return nil, err
	}
	// As in kube-apiserver, no context selects the cluster and user that have no name.
	context := raw.Contexts[raw.CurrentContext]
	if context == nil {
		context = clientcmdapi.NewContext()
	}
	hook := &webhook{cluster: raw.Clusters[context.Cluster], user: raw.AuthInfos[context.AuthInfo], original: data}
	if hook.cluster == nil || hook.cluster.Server == "" {
		return nil, fmt.Errorf("current-context (%q) leads to no cluster with a server", raw.CurrentContext)
	}
	if hook.user == nil {
		hook.user = clientcmdapi.NewAuthInfo()
	}
	if err := clientcmd.ResolvePaths(clientcmd.GetConfigFileReferences(raw), filepath.Dir(path)); err != nil {
		return nil, err
	}
	if !openFiles {
		raw = raw.DeepCopy()
		for _, file := range clientcmd.GetConfigFileReferences(raw) {
			*file = ""
		}
		raw.AuthInfos = nil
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

func encodeKubeconfig(name string, cluster *clientcmdapi.Cluster, user *clientcmdapi.AuthInfo) ([]byte, error) {
	return clientcmd.Write(clientcmdapi.Config{
		CurrentContext: name,
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: "kube-apiserver"}},
		Clusters:       map[string]*clientcmdapi.Cluster{name: cluster},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"kube-apiserver": user},
	})
}
