package upstream

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"path"
	"strings"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"github.com/breakwater/breakwater/config/userfile"
)

// Kubeconfig is the part of a webhook's kubeconfig that kube-apiserver uses. Other
// contexts are left behind, with whatever credentials they hold.
type Kubeconfig struct {
	// URL is the one that client-go calls: no query, and no trailing or doubled slash.
	URL *url.URL
	// Cluster and User are never nil.
	Cluster *api.Cluster
	User    *api.AuthInfo
}

// ReadFunc returns the text of a file, as userfile.Read does.
type ReadFunc func(path string, limit userfile.Limit) ([]byte, error)

// DecodeKubeconfig returns a whole kubeconfig. Its error stops short of the first
// value that the parser quotes, since that could be a credential.
func DecodeKubeconfig(text []byte) (*api.Config, error) {
	raw, err := clientcmd.Load(text)
	if err == nil {
		return raw, nil
	}
	cause := err.Error()
	if strings.Contains(cause, "no kind ") {
		cause = "it needs apiVersion: v1 and kind: Config"
	} else if i := strings.IndexAny(cause, "`\"'{"); i >= 0 {
		cause = cause[:i] + "..."
	}
	return nil, fmt.Errorf("it is not a kubeconfig: %s", cause)
}

// ParseKubeconfig reads the text of a kubeconfig that lies in dir, and opens no file.
// Unlike kube-apiserver it never falls back on an in-cluster config, which would
// point us at kube-apiserver itself.
func ParseKubeconfig(text []byte, dir string) (*Kubeconfig, error) {
	raw, err := DecodeKubeconfig(text)
	if err != nil {
		return nil, err
	}
	if err := clientcmd.ResolvePaths(clientcmd.GetConfigFileReferences(raw), dir); err != nil {
		return nil, err
	}
	context := raw.Contexts[raw.CurrentContext]
	if context == nil && raw.CurrentContext != "" {
		return nil, fmt.Errorf("it names no server: its current-context, %q, is missing", raw.CurrentContext)
	}
	// With no current context, client-go takes the cluster and user that have no name.
	context = cmp.Or(context, api.NewContext())
	k := &Kubeconfig{Cluster: raw.Clusters[context.Cluster], User: cmp.Or(raw.AuthInfos[context.AuthInfo], api.NewAuthInfo())}
	if k.Cluster == nil || k.Cluster.Server == "" {
		if raw.CurrentContext == "" {
			return nil, errors.New("it names no server; it needs a current-context whose cluster has one")
		}
		return nil, fmt.Errorf("it names no server: context %q uses cluster %q, which is missing or has none", raw.CurrentContext, context.Cluster)
	}
	server, _, err := rest.DefaultServerUrlFor(&rest.Config{Host: k.Cluster.Server})
	if err != nil || server.Scheme != "http" && server.Scheme != "https" {
		return nil, errors.New("its server is not an http or https URL")
	}
	k.URL = &url.URL{Scheme: server.Scheme, User: server.User, Host: server.Host, Path: CleanPath(server.Path)}
	return k, nil
}

// CleanPath returns the path that client-go calls for a URL with this one. An empty
// one stays empty.
func CleanPath(p string) string {
	if p == "" {
		return ""
	}
	return path.Join("/", p)
}

// Inline returns a copy that holds the text of the CA, certificate, key and token
// files in place of their names. client-go would keep a byte-order mark, read without
// limit, and take an empty CA file to mean the system's roots. Over http it uses none
// of them, so none is read.
func (k *Kubeconfig) Inline(read ReadFunc) (*Kubeconfig, error) {
	cluster, user := k.Cluster.DeepCopy(), k.User.DeepCopy()
	inlined := &Kubeconfig{URL: k.URL, Cluster: cluster, User: user}
	if k.URL.Scheme != "https" {
		return inlined, nil
	}
	var token []byte
	tokenErr := inline(read, &user.TokenFile, &token)
	if tokenErr == nil {
		user.Token = cmp.Or(strings.TrimSpace(string(token)), user.Token)
	} else if user.Token != "" {
		tokenErr = nil // client-go falls back on it too
	}
	return inlined, errors.Join(
		tokenErr,
		inline(read, &cluster.CertificateAuthority, &cluster.CertificateAuthorityData),
		inline(read, &user.ClientCertificate, &user.ClientCertificateData),
		inline(read, &user.ClientKey, &user.ClientKeyData),
	)
}

// inline leaves a file that is named beside its data, for clientcmd to refuse.
func inline(read ReadFunc, file *string, data *[]byte) (err error) {
	name := *file
	if name == "" || len(*data) > 0 {
		return nil
	}
	*file = ""
	*data, err = read(name, userfile.Document)
	if err == nil && strings.TrimSpace(string(*data)) == "" {
		return fmt.Errorf("%s is empty", name)
	}
	return err
}

// ClientConfig validates the kubeconfig as kube-apiserver does. Call it on what Inline returns.
func (k *Kubeconfig) ClientConfig() (*rest.Config, error) {
	const name = "webhook"
	return clientcmd.NewNonInteractiveClientConfig(api.Config{
		Clusters:  map[string]*api.Cluster{name: k.Cluster},
		AuthInfos: map[string]*api.AuthInfo{name: k.User},
		Contexts:  map[string]*api.Context{name: {Cluster: name, AuthInfo: name}},
	}, name, &clientcmd.ConfigOverrides{}, nil).ClientConfig()
}
