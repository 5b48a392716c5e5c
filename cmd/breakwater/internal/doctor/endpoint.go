package doctor

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"net"
	"net/url"
	"path/filepath"
	"strings"

	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"github.com/breakwater/breakwater/cmd/breakwater/internal/apiserver"
	"github.com/breakwater/breakwater/config/userfile"
	"github.com/breakwater/breakwater/proxy/upstream"
)

// endpoint is where one of kube-apiserver's clients points, with its files read.
// Its URL has no credentials.
type endpoint struct {
	*upstream.Kubeconfig
	// registration is set for an admission webhook.
	registration *apiserver.Registration
}

func (e endpoint) isService() bool {
	return e.registration != nil && e.registration.ClientConfig.Service != nil
}

func (x exam) endpointOf(w apiserver.Webhook) (e endpoint, err error) {
	e.registration = w.Registration
	if w.Registration != nil {
		e.Kubeconfig, err = x.registered(w.Registration)
	} else {
		e.Kubeconfig, err = readKubeconfig(w.Source, x.api.ReadFile)
	}
	if err != nil {
		return e, err
	}
	e.URL.User, e.URL.Path = nil, cmp.Or(upstream.CleanPath(e.URL.Path), "/")
	e.Kubeconfig, err = e.Inline(x.api.ReadFile)
	return e, err
}

func readKubeconfig(file string, read upstream.ReadFunc) (*upstream.Kubeconfig, error) {
	text, err := read(file, userfile.Document)
	if err != nil {
		return nil, err
	}
	k, err := upstream.ParseKubeconfig(text, filepath.Dir(file))
	if err != nil {
		return nil, fmt.Errorf("%s is not a valid kubeconfig: %w", file, err)
	}
	return k, nil
}

// registered is where an admission webhook points, with the credentials that
// kube-apiserver's admission config has for that address.
func (x exam) registered(w *apiserver.Registration) (*upstream.Kubeconfig, error) {
	k := &upstream.Kubeconfig{Cluster: &api.Cluster{CertificateAuthorityData: w.ClientConfig.CABundle}, User: api.NewAuthInfo()}
	if s := w.ClientConfig.Service; s != nil {
		k.URL = &url.URL{Scheme: "https", Host: fmt.Sprintf("%s.%s.svc:%d", s.Name, s.Namespace, *cmp.Or(s.Port, new(int32(443)))), Path: *cmp.Or(s.Path, new("/"))}
	} else if given, err := url.Parse(*cmp.Or(w.ClientConfig.URL, new(""))); err == nil && given.Scheme == "https" {
		k.URL = &url.URL{Scheme: given.Scheme, Host: given.Host, Path: given.Path}
	} else {
		return nil, fmt.Errorf("%s has neither a service nor an https url", w.Name)
	}
	settings, err := x.api.Plugin(w.Plugin)
	if err != nil || settings.KubeConfigFile == "" {
		return k, err
	}
	text, err := x.api.ReadFile(settings.KubeConfigFile, userfile.Document)
	if err != nil {
		return nil, err
	}
	raw, err := upstream.DecodeKubeconfig(text)
	if err != nil {
		return nil, fmt.Errorf("%s is not a valid kubeconfig: %w", settings.KubeConfigFile, err)
	}
	k.User = admissionUser(raw, k.URL.Hostname(), cmp.Or(k.URL.Port(), "443"))
	return k, clientcmd.ResolvePaths(clientcmd.GetAuthInfoFileReferences(k.User), filepath.Dir(settings.KubeConfigFile))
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

// authorization is the header that kube-apiserver sends, which over http is none.
func (e endpoint) authorization() string {
	switch {
	case e.URL.Scheme == "https" && e.User.Token != "":
		return "Bearer " + e.User.Token
	case e.URL.Scheme == "https" && e.User.Username != "":
		return "Basic " + base64.StdEncoding.EncodeToString([]byte(e.User.Username+":"+e.User.Password))
	default:
		return ""
	}
}
