package inject

import (
	"cmp"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"maps"
	"net"
	"path"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/breakwater/breakwater/config/yamldoc"
	"github.com/breakwater/breakwater/proxy/server"
)

const inMemoryAdvice = "A sidecar cannot serve a certificate that the webhook keeps only in memory. Have the webhook read one from a Secret, as most charts can, " +
	"or put one for the Service, from the CA that kube-apiserver trusts, in a Secret for --tls-secret"

// trustsCallers is in a flag that may well name a CA beside the serving pair.
var trustsCallers = regexp.MustCompile(`\b(client )?ca\b`)

func (in *injection) findCertificate() (*volume, error) {
	v, err := in.chooseVolume()
	if err != nil {
		return nil, err
	}
	if !v.listed && (v.cert == "" || v.key == "") {
		v.cert, v.key = cmp.Or(v.cert, path.Join(v.folder, corev1.TLSCertKey)), cmp.Or(v.key, path.Join(v.folder, corev1.TLSPrivateKeyKey))
		in.note("the manifests do not show the files in %q. The sidecar stays unready until %q and %q are there, and valid for %s; for other names, pass --cert-file and --key-file",
			v.Name, v.cert, v.key, in.serverName())
	}
	if v.cert == "" || v.key == "" {
		return nil, fmt.Errorf("cannot tell a serving certificate and its key among the files of %q (%q); pass --cert-file and --key-file, or another --tls-volume or --tls-secret",
			v.Name, slices.Sorted(maps.Keys(v.files)))
	}
	if err := in.checkLeaf(v.files[v.cert]); err != nil {
		return nil, fmt.Errorf("%q in %q cannot be served: %w; pass another --cert-file, --tls-volume or --tls-secret", v.cert, v.Name, err)
	}
	return v, nil
}

func (in *injection) chooseVolume() (*volume, error) {
	if in.TLSSecret != "" {
		return in.secretVolume()
	}
	var volumes []*volume
	for _, v := range in.pod.Volumes {
		volumes = append(volumes, in.describe(v))
	}
	name := func(v *volume) string { return v.Name }
	if in.TLSVolume != "" {
		if named := filter(volumes, func(v *volume) bool { return v.Name == in.TLSVolume }); len(named) > 0 {
			return named[0], nil
		}
		return nil, fmt.Errorf("%s has no volume %q; pass --tls-volume with one that it has (%s), or --tls-secret", in.workload, in.TLSVolume, list(volumes, name))
	}
	volumes = filter(volumes, func(v *volume) bool { return len(v.mounts) > 0 && (len(v.secrets) > 0 || v.inFlags || v.CSI != nil) })
	toldPath := slices.ContainsFunc(in.certificateFlags(), func(f flag) bool { return path.IsAbs(f.value) && aboutTLS.MatchString(f.words) })
	// Where the webhook is told to look outweighs all else.
	likely := filter(volumes, func(v *volume) bool { return v.inFlags })
	if len(likely) == 0 && !toldPath {
		likely = filter(volumes, func(v *volume) bool { return in.forService(v) || in.namedForServing(v, len(volumes) == 1) })
	}
	usable := filter(likely, func(v *volume) bool { return in.doubt(v) == nil })
	if certain := filter(usable, in.forService); len(certain) > 0 {
		usable = certain
	}
	if len(usable) == 1 {
		return usable[0], nil
	} else if len(usable) > 1 {
		return nil, fmt.Errorf("the serving certificate of %s could be in any of %s; pass --tls-volume with one of them", in.workload, list(usable, name))
	}
	var reasons strings.Builder
	for _, v := range volumes {
		fmt.Fprintf(&reasons, "\n  volume %q: %v", v.Name, cmp.Or(in.doubt(v), errors.New("nothing shows that the webhook serves with it")))
	}
	for _, f := range filter(in.certificateFlags(), func(f flag) bool { return strings.Contains(f.words, "secret") }) {
		fmt.Fprintf(&reasons, "\n  %q names %q, which may be the Secret", f.name, f.value)
	}
	return nil, fmt.Errorf("container %q of %s mounts no certificate that is seen to be the one it serves; pass --tls-secret or --tls-volume with what holds it.%s\n%s",
		in.webhook.Name, in.workload, &reasons, inMemoryAdvice)
}

// secretVolume is optional, since the webhook may be what creates the Secret.
func (in *injection) secretVolume() (*volume, error) {
	naming := filter(in.flags, func(f flag) bool { return f.value == in.TLSSecret && strings.Contains(f.words, "secret") })
	if len(naming) > 0 && !slices.ContainsFunc(naming, func(f flag) bool { return !otherParty.MatchString(f.words) }) {
		return nil, fmt.Errorf("%q of %s shows that Secret %q holds a CA or another party's certificate, not the one that is served. %s", naming[0].name, in.workload, in.TLSSecret, inMemoryAdvice)
	}
	v := in.describe(corev1.Volume{VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: in.TLSSecret, Optional: new(true)}}})
	v.Name = in.TLSSecret
	return v, nil
}

// forService reports whether the volume's certificate is known, and is the Service's.
func (in *injection) forService(v *volume) bool {
	return v.files[v.cert] != nil && in.checkLeaf(v.files[v.cert]) == nil
}

// namedForServing reports whether the names of the volume and its Secrets speak of TLS, and of nobody else.
// If it is the only one that could hold a certificate, one such name is enough.
func (in *injection) namedForServing(v *volume, alone bool) bool {
	secrets := ""
	for _, s := range v.secrets {
		secrets += " " + s.Name
	}
	names := v.Name + secrets
	at := wordsOf(v.mounts[0].MountPath)
	forOthers := slices.ContainsFunc(in.flags, func(f flag) bool {
		mount, _ := mountOf(in.webhook, f.value)
		return mount.Name == v.Name && !in.aboutServing(trustsCallers.ReplaceAllString(f.words, ""))
	})
	ours := in.aboutServing(names) || alone && secrets != "" && (in.aboutServing(v.Name) || in.aboutServing(secrets)) && !otherParty.MatchString(wordsOf(names))
	return ours && (aboutTLS.MatchString(names+at) || v.showsPair) && !forOthers && (!otherParty.MatchString(at) || in.aboutServing(otherParty.FindString(at)))
}

// doubt is why a volume is not taken unless the operator names it.
func (in *injection) doubt(v *volume) error {
	for _, s := range v.secrets {
		if s.Optional != nil && *s.Optional && !in.filled(s.Name) {
			return errors.New("it is optional, and nothing here fills it")
		}
	}
	if len(v.secrets) == 0 && in.webhookUser() == 0 {
		return fmt.Errorf("it is not a Secret, and the webhook has no runAsUser to share, so the sidecar's user %d may be unable to read the key", imageUser)
	}
	if len(v.secrets) == 0 && v.CSI == nil && v.cert == "" {
		return errors.New("it is not a Secret, and no flag names a certificate in it")
	}
	return in.checkLeaf(v.files[v.cert])
}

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
	for _, o := range filter(in.all("cert-manager.io", "Certificate"), func(o *yamldoc.Object) bool { return o.Get("spec", "secretName").Value == name }) {
		known[corev1.TLSCertKey], known[corev1.TLSPrivateKeyKey] = requestedBy(o), nil
	}
	return known
}

// filled reports whether anything in the manifests fills a Secret, which may be a program that is told its name.
func (in *injection) filled(name string) bool {
	return len(in.secretFiles(name)) > 0 || slices.ContainsFunc(in.objects, func(o *yamldoc.Object) bool {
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
func requestedBy(o *yamldoc.Object) *x509.Certificate {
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
