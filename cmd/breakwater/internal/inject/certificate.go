package inject

import (
	"cmp"
	"fmt"
	"io/fs"
	slashed "path"
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
)

// certificate is what the sidecar serves with. The names are relative to the volume.
type certificate struct {
	volume corev1.Volume
	// isNew means that the pod does not have the volume yet.
	isNew     bool
	cert, key string
}

var (
	keyName  = regexp.MustCompile(`(?i)key[^/]*$`)
	certName = regexp.MustCompile(`(?i)(crt|cer|pem|chain)[^/]*$`)
	// otherParty is in the name of a file or flag for someone else's certificate.
	otherParty = regexp.MustCompile(`(?i)(^|[^a-z])(ca|cacerts?|cabundle|cafile|clientca|root|trust(ed)?|client|metrics)([^a-z]|$)`)
	aboutTLS   = regexp.MustCompile(`(?i)tls|cert|ssl|pki`)
)

func (o Options) validateFiles() error {
	for flag, name := range map[string]string{"--cert-file": o.CertFile, "--key-file": o.KeyFile, "--ca-file": o.CAFile} {
		if name != "" && !fs.ValidPath(name) {
			return fmt.Errorf("%s %q is not a file's name inside the volume, such as tls.crt", flag, name)
		}
	}
	if o.TLSSecret != "" && len(validation.IsDNS1123Subdomain(o.TLSSecret)) > 0 {
		return fmt.Errorf("--tls-secret %q is not a Secret's name; it must be in the webhook's namespace", o.TLSSecret)
	}
	return nil
}

func (in *injection) findCertificate() (certificate, error) {
	source, err := in.chooseSource()
	if err != nil {
		return certificate{}, err
	}
	found := certificate{volume: source.Volume, isNew: in.TLSSecret != ""}
	found.cert, found.key = source.pair()
	if !source.complete && len(source.pairFiles()) < 2 {
		found.cert, found.key = cmp.Or(found.cert, slashed.Join(source.folder, corev1.TLSCertKey)), cmp.Or(found.key, slashed.Join(source.folder, corev1.TLSPrivateKeyKey))
	}
	found.cert, found.key = cmp.Or(in.CertFile, found.cert), cmp.Or(in.KeyFile, found.key)
	if found.cert == "" || found.key == "" {
		return found, fmt.Errorf("cannot tell the certificate and key among the files of volume %q (%s); pass --cert-file and --key-file, or --tls-secret",
			source.Name, list(source.files, func(name string) string { return name }))
	}
	if in.TLSSecret == "" && found.openToSidecar(in.pod) {
		found.isNew = true
	}
	return found, nil
}

// chooseSource narrows the webhook's volumes by ever weaker evidence, and stops
// at the first that tells any of them from the rest.
func (in *injection) chooseSource() (source, error) {
	if in.TLSSecret != "" {
		return in.describe(corev1.Volume{Name: in.TLSSecret, VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: in.TLSSecret}}}), nil
	}
	var sources []source
	for _, volume := range in.pod.Volumes {
		if sources = append(sources, in.describe(volume)); volume.Name == in.TLSVolume {
			return sources[len(sources)-1], nil
		}
	}
	name := func(s source) string { return s.Name }
	if in.TLSVolume != "" {
		return source{}, fmt.Errorf("%s has no volume %q; pass --tls-volume with one that it has (%s), or --tls-secret", in.workload, in.TLSVolume, list(sources, name))
	}
	sources = filter(sources, source.possible)
	for _, evidence := range []func(source) bool{
		func(s source) bool { return s.issuedForService },
		func(s source) bool { return s.inFlags },
		func(s source) bool {
			return !otherParty.MatchString(s.Name) && (s.holdsPair() || aboutTLS.MatchString(s.words))
		},
	} {
		if likely := filter(sources, evidence); len(likely) > 0 {
			sources = likely
			break
		}
	}
	switch len(sources) {
	case 0:
		return source{}, fmt.Errorf("container %q of %s mounts no certificate; pass --tls-secret with the Secret that holds it, or --tls-volume", in.webhook().Name, in.workload)
	case 1:
		return sources[0], nil
	default:
		return source{}, fmt.Errorf("the serving certificate of %s could be in any of %s; pass --tls-volume with one of them", in.workload, list(sources, name))
	}
}

// pairFiles leaves out what is plainly not a serving certificate or its key.
func (s source) pairFiles() []string {
	return filter(s.files, func(name string) bool {
		return (keyName.MatchString(name) || certName.MatchString(name)) && !otherParty.MatchString(name)
	})
}

// pair leaves a name empty unless just one file suits it.
func (s source) pair() (cert, key string) {
	pick := func(byFlag, usual string, suits func(string) bool) string {
		switch names := filter(s.pairFiles(), suits); {
		case byFlag != "":
			return byFlag
		case slices.Contains(names, usual):
			return usual
		case len(names) == 1:
			return names[0]
		}
		return ""
	}
	return pick(s.flagCert, corev1.TLSCertKey, func(name string) bool { return !keyName.MatchString(name) }),
		pick(s.flagKey, corev1.TLSPrivateKeyKey, keyName.MatchString)
}

func (s source) holdsPair() bool {
	cert, key := s.pair()
	return cert != "" && key != ""
}

func (s source) possible() bool {
	if s.complete && !s.holdsPair() && len(s.pairFiles()) < 2 {
		return false
	}
	return s.mounted && (s.fromSecret || s.inFlags && s.ConfigMap == nil || s.CSI != nil && aboutTLS.MatchString(s.words))
}

// openToSidecar drops the file modes from the volume, and reports whether they
// would have kept the sidecar out: a Secret's files belong to root, or to the
// pod's fsGroup. The sidecar then gets this copy, which only it mounts.
func (c *certificate) openToSidecar(pod corev1.PodSpec) (wasClosed bool) {
	if pod.SecurityContext != nil && pod.SecurityContext.FSGroup != nil {
		return false
	}
	c.volume = *c.volume.DeepCopy()
	open := func(mode **int32) {
		if *mode != nil && **mode&0o004 == 0 {
			*mode, wasClosed = nil, true
		}
	}
	openItems := func(items []corev1.KeyToPath) {
		for i := range items {
			open(&items[i].Mode)
		}
	}
	if secret := c.volume.Secret; secret != nil {
		open(&secret.DefaultMode)
		openItems(secret.Items)
	} else if projected := c.volume.Projected; projected != nil {
		open(&projected.DefaultMode)
		for _, part := range projected.Sources {
			if part.Secret != nil {
				openItems(part.Secret.Items)
			}
		}
	}
	return wasClosed
}
