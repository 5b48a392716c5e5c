package apiserver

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

	"github.com/breakwater/breakwater/config/userfile"
	"github.com/breakwater/breakwater/proxy/upstream"
)

// Kubeconfig is where one of kube-apiserver's clients points, with its files read.
// Its URL has no credentials.
func (s *Server) Kubeconfig(w Webhook) (*upstream.Kubeconfig, error) {
	read := s.named
	if w.Registration != nil {
		read = s.registered
	}
	k, err := read(w)
	if err != nil {
		return nil, err
	}
	k.URL = &url.URL{Scheme: k.URL.Scheme, Host: k.URL.Host, Path: cmp.Or(upstream.CleanPath(k.URL.Path), "/")}
	return k.Inline(s.ReadFile)
}

func (s *Server) named(w Webhook) (*upstream.Kubeconfig, error) {
	text, err := s.ReadFile(w.Source, userfile.Document)
	if err != nil {
		return nil, err
	}
	k, err := upstream.ParseKubeconfig(text, filepath.Dir(w.Source))
	if err != nil {
		return nil, fmt.Errorf("%s is not a valid kubeconfig: %w", w.Source, err)
	}
	return k, nil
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
	text, err := s.ReadFile(settings.KubeConfigFile, userfile.Document)
	if err != nil {
		return nil, err
	}
	raw, err := upstream.DecodeKubeconfig(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", settings.KubeConfigFile, err)
	}
	k.User = admissionUser(raw, target.Hostname(), cmp.Or(target.Port(), "443"))
	return k, clientcmd.ResolvePaths(clientcmd.GetAuthInfoFileReferences(k.User), filepath.Dir(settings.KubeConfigFile))
}

// admissionUser picks a user by name, in kube-apiserver's order.
func admissionUser(raw *api.Config, host, port string) *api.AuthInfo {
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

// Authorization is the header that kube-apiserver sends, which over http is none.
func Authorization(k *upstream.Kubeconfig) string {
	switch {
	case k.URL.Scheme == "https" && k.User.Token != "":
		return "Bearer " + k.User.Token
	case k.URL.Scheme == "https" && k.User.Username != "":
		return "Basic " + base64.StdEncoding.EncodeToString([]byte(k.User.Username+":"+k.User.Password))
	default:
		return ""
	}
}
