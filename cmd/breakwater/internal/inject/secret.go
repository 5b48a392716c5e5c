package inject

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/breakwater/breakwater/proxy/server"
)

// secret is what the manifests tell of one Secret.
type secret struct {
	// data is empty if the Secret is absent, or is filled in later.
	data map[string][]byte
	// issued means that cert-manager or OpenShift fills it, and leaf is the certificate that cert-manager is asked for.
	issued bool
	leaf   *x509.Certificate
}

func (in *injection) secretNamed(name string) secret {
	s := secret{data: map[string][]byte{}}
	for _, o := range filter(in.all("", "Secret"), func(o *object) bool { return o.name == name }) {
		whole, _ := decode[corev1.Secret](o) // one that is not valid is no evidence
		maps.Copy(s.data, whole.Data)
		for key, text := range whole.StringData {
			s.data[key] = []byte(text)
		}
	}
	for _, stage := range []string{"alpha", "beta"} {
		s.issued = s.issued || in.service.get("metadata", "annotations", "service."+stage+".openshift.io/serving-cert-secret-name").Value == name
	}
	for _, o := range filter(in.all("cert-manager.io", "Certificate"), func(o *object) bool { return o.get("spec", "secretName").Value == name }) {
		s.issued, s.leaf = true, requestedBy(o)
	}
	return s
}

// filled reports whether anything in the manifests fills a Secret, which may be a program that is told its name.
func (in *injection) filled(name string) bool {
	s := in.secretNamed(name)
	return s.issued || len(s.data) > 0 || slices.ContainsFunc(in.objects, func(o *object) bool {
		return holds(o.get("spec", "template", "spec"), func(value string) bool { return strings.HasPrefix(value, "-") && strings.HasSuffix(value, "="+name) })
	})
}

// leafIn is nil unless the file's content is in the manifests.
func (s secret) leafIn(key string) *x509.Certificate {
	if s.leaf != nil && key == corev1.TLSCertKey {
		return s.leaf
	}
	block, _ := pem.Decode(s.data[key])
	if block == nil {
		return nil
	}
	leaf, _ := x509.ParseCertificate(block.Bytes) // a key, or a placeholder
	return leaf
}

// serverName has no namespace if the manifests give none.
func (in *injection) serverName() string {
	switch {
	case in.ServerName != "":
		return in.ServerName
	case in.namespace == "":
		return in.Service
	}
	return in.Service + "." + in.namespace + ".svc"
}

// checkLeaf makes the check that the sidecar will make, if the certificate is known.
func (in *injection) checkLeaf(leaf *x509.Certificate) error {
	if leaf == nil {
		return nil
	}
	if err := server.CheckServing(leaf, in.serverName()); err != nil {
		return fmt.Errorf("%w (if kube-apiserver calls the webhook by another name, pass --server-name)", err)
	}
	return nil
}

// requestedBy is the certificate that a cert-manager Certificate will yield.
func requestedBy(o *object) *x509.Certificate {
	spec, _ := decode[struct { // one that is not valid yields none
		DNSNames    []string `json:"dnsNames"`
		IPAddresses []net.IP `json:"ipAddresses"`
		Usages      []string `json:"usages"`
		IsCA        bool     `json:"isCA"`
	}](o, "spec")
	leaf := &x509.Certificate{DNSNames: spec.DNSNames, IPAddresses: spec.IPAddresses, IsCA: spec.IsCA}
	if slices.Contains(spec.Usages, "client auth") && !slices.Contains(spec.Usages, "server auth") {
		leaf.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}
	}
	return leaf
}
