package inject

import (
	"cmp"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/breakwater/breakwater/config/yamldoc"
	"github.com/breakwater/breakwater/proxy/server"
)

// files gives each name its certificate, which is nil unless the manifests show it.
type files map[string]*x509.Certificate

// secretFiles is empty unless the Secret is in the manifests, or OpenShift or cert-manager is asked for it.
func (in *injection) secretFiles(name string) files {
	known := files{}
	for _, o := range in.named("Secret", name) {
		secret, _ := yamldoc.Decode[corev1.Secret](o.Node) // one that is not valid is no evidence
		for key, data := range secret.Data {
			known[key] = leafIn(data)
		}
		for key, text := range secret.StringData {
			known[key] = leafIn([]byte(text))
		}
	}
	for key, value := range in.service.Get("metadata", "annotations").Strings() {
		if strings.HasSuffix(key, ".openshift.io/serving-cert-secret-name") && value == name {
			known[corev1.TLSCertKey], known[corev1.TLSPrivateKeyKey] = &x509.Certificate{DNSNames: []string{in.serverName()}}, nil
		}
	}
	for _, o := range filter(in.all("cert-manager.io", "Certificate"), func(o *object) bool { return o.Get("spec", "secretName").Value == name }) {
		known[corev1.TLSCertKey], known[corev1.TLSPrivateKeyKey] = requestedBy(o), nil
	}
	return known
}

// filled reports whether anything in the manifests fills a Secret, which may be a program that is told its name.
func (in *injection) filled(name string) bool {
	return len(in.secretFiles(name)) > 0 || slices.ContainsFunc(in.objects, func(o *object) bool {
		return holds(o.Get("spec", "template", "spec").Node, func(value string) bool { return strings.HasPrefix(value, "-") && strings.HasSuffix(value, "="+name) })
	})
}

// leafIn is nil for a key, or a placeholder.
func leafIn(data []byte) *x509.Certificate {
	block, _ := pem.Decode(data)
	leaf, _ := x509.ParseCertificate(cmp.Or(block, new(pem.Block)).Bytes)
	return leaf
}

// requestedBy is the certificate that a cert-manager Certificate will yield.
func requestedBy(o *object) *x509.Certificate {
	spec, _ := specOf[struct { // one that is not valid yields none
		DNSNames    []string `json:"dnsNames"`
		IPAddresses []net.IP `json:"ipAddresses"`
		Usages      []string `json:"usages"`
		IsCA        bool     `json:"isCA"`
	}](o)
	leaf := &x509.Certificate{DNSNames: spec.DNSNames, IPAddresses: spec.IPAddresses, IsCA: spec.IsCA}
	if slices.Contains(spec.Usages, "client auth") && !slices.Contains(spec.Usages, "server auth") {
		leaf.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}
	}
	return leaf
}

// serverName has no namespace if the manifests give none.
func (in *injection) serverName() string {
	if in.namespace == "" {
		return cmp.Or(in.ServerName, in.Service)
	}
	return cmp.Or(in.ServerName, in.Service+"."+in.namespace+".svc")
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
