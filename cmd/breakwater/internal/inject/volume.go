package inject

import (
	"cmp"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// controllerRuntimeDir is where a kubebuilder webhook looks when it has no flag.
const controllerRuntimeDir = "/tmp/k8s-webhook-server/serving-certs"

var (
	keyName     = regexp.MustCompile(`(?i)key[^/]*$`)
	certName    = regexp.MustCompile(`(?i)(crt|cer|pem|chain)[^/]*$`)
	bareFile    = regexp.MustCompile(`^[^/]+\.(crt|cert?|pem|key)$`)
	namesFolder = regexp.MustCompile(`dir|folder|path`)
)

// volume is what the manifests tell of one of the pod's volumes.
type volume struct {
	corev1.Volume
	secrets []corev1.SecretProjection
	mounts  []corev1.VolumeMount
	// files are those known to be in it, and listed means that there are no others.
	files  files
	listed bool
	// inFlags means that the webhook is told to serve from it, and showsPair that the manifests name both files.
	inFlags, showsPair bool
	// These are relative to the volume, and empty if they are not known.
	folder, cert, key string
}

// secretsIn shares its items with the volume.
func secretsIn(from corev1.VolumeSource) (secrets []corev1.SecretProjection) {
	if s := from.Secret; s != nil {
		secrets = append(secrets, corev1.SecretProjection{LocalObjectReference: corev1.LocalObjectReference{Name: s.SecretName}, Items: s.Items, Optional: s.Optional})
	}
	for _, part := range cmp.Or(from.Projected, &corev1.ProjectedVolumeSource{}).Sources {
		if part.Secret != nil {
			secrets = append(secrets, *part.Secret)
		}
	}
	return secrets
}

func (in *injection) describe(from corev1.Volume) *volume {
	v := &volume{Volume: from, secrets: secretsIn(from.VolumeSource), files: files{}}
	v.listed = len(v.secrets) > 0
	for _, part := range v.secrets {
		known := in.secretFiles(part.Name)
		if len(part.Items) == 0 {
			maps.Copy(v.files, known)
		}
		for _, item := range part.Items {
			v.files[item.Path] = known[item.Key]
		}
		v.listed = v.listed && len(known)+len(part.Items) > 0
	}
	v.mounts = filter(in.webhook.VolumeMounts, func(m corev1.VolumeMount) bool { return m.Name == from.Name })
	for _, mount := range v.mounts {
		at := path.Clean(mount.MountPath)
		if _, known := v.files[mount.SubPath]; !known && path.Ext(mount.SubPath) != "" {
			v.files[mount.SubPath] = nil
		}
		v.inFlags = v.inFlags || at == controllerRuntimeDir || path.Dir(at) == controllerRuntimeDir
	}
	for _, f := range in.certificateFlags() {
		if mount, rest := mountOf(in.webhook, f.value); mount.Name == from.Name {
			v.addFlag(f.words, path.Join(mount.SubPath, rest))
		}
	}
	for _, f := range in.certificateFlags() {
		if v.inFlags && bareFile.MatchString(f.value) { // such as --cert-name, beside --cert-dir
			v.addFlag(f.words, path.Join(v.folder, f.value))
		}
	}
	v.cert = cmp.Or(v.cert, v.pick(corev1.TLSCertKey, func(name string) bool { return certName.MatchString(name) && !keyName.MatchString(name) }))
	v.key = cmp.Or(v.key, v.pick(corev1.TLSPrivateKeyKey, keyName.MatchString))
	v.showsPair = v.cert != "" && v.key != ""
	v.cert, v.key = cmp.Or(in.CertFile, v.cert), cmp.Or(in.KeyFile, v.key)
	return v
}

func (in *injection) certificateFlags() []flag {
	return filter(in.servingFlags(), func(f flag) bool { return aboutTLS.MatchString(f.words) || keyName.MatchString(f.name) })
}

// mountOf returns the innermost mount that holds a file, and the file's path within it.
func mountOf(container corev1.Container, file string) (found corev1.VolumeMount, rest string) {
	for _, mount := range container.VolumeMounts {
		within, under := strings.CutPrefix(path.Clean(file)+"/", path.Clean(mount.MountPath)+"/")
		if under && len(mount.MountPath) > len(found.MountPath) {
			found, rest = mount, within
		}
	}
	return found, rest
}

func (v *volume) addFlag(words, file string) {
	_, known := v.files[file]
	// A Secret has folders only where its items make them.
	couldBeFolder := path.Ext(file) == "" && !known && (v.listed || len(v.secrets) == 0)
	switch {
	case file == "" || namesFolder.MatchString(words) && couldBeFolder:
		v.folder = file
	case keyName.MatchString(words):
		v.key = file
	default:
		v.cert = file
	}
	// A key alone may be for signing.
	v.inFlags = v.inFlags || aboutTLS.MatchString(words)
}

// pick returns the usual name if it is there, or else the only one that suits.
func (v *volume) pick(usual string, suits func(string) bool) string {
	names := filter(slices.Collect(maps.Keys(v.files)), func(name string) bool {
		return suits(name) && !otherParty.MatchString(wordsOf(name)) && (v.folder == "" || path.Dir(name) == v.folder)
	})
	if slices.Contains(names, path.Join(v.folder, usual)) {
		return path.Join(v.folder, usual)
	} else if len(names) == 1 {
		return names[0]
	}
	return ""
}

// readableCopy drops the file modes from the volume, and reports whether they
// would have kept the sidecar out: a Secret's files belong to root, or to the pod's fsGroup.
func (v *volume) readableCopy() (readable corev1.VolumeSource, wasClosed bool) {
	readable = *v.VolumeSource.DeepCopy()
	secret, projected := cmp.Or(readable.Secret, &corev1.SecretVolumeSource{}), cmp.Or(readable.Projected, &corev1.ProjectedVolumeSource{})
	modes := []**int32{&secret.DefaultMode, &projected.DefaultMode}
	for _, part := range secretsIn(readable) {
		for i := range part.Items {
			modes = append(modes, &part.Items[i].Mode)
		}
	}
	for _, mode := range modes {
		if *mode != nil && **mode&0o004 == 0 {
			*mode, wasClosed = nil, true
		}
	}
	return readable, wasClosed
}
