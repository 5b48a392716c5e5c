package inject

import (
	"encoding/json"
	"maps"
	slashed "path"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// controllerRuntimeDir is where a kubebuilder webhook looks when it has no flag.
const controllerRuntimeDir = "/tmp/k8s-webhook-server/serving-certs"

// source is what the manifests tell of one volume.
type source struct {
	corev1.Volume
	// files are those known to be in it, and complete means that there are no others.
	files    []string
	complete bool
	// words are its name, its Secrets' names and where it is mounted.
	words               string
	mounted, fromSecret bool
	// issuedForService means that cert-manager or OpenShift fills it for the Service.
	issuedForService bool
	// inFlags means that a TLS flag or variable of the webhook points into it.
	inFlags           bool
	flagCert, flagKey string
	// folder and bareNames are from flags that give the two apart.
	folder    string
	bareNames []string
}

func (in *injection) describe(volume corev1.Volume) source {
	s := source{Volume: volume, words: volume.Name, complete: volume.Secret != nil || volume.Projected != nil}
	if volume.Secret != nil {
		in.describeSecret(&s, volume.Secret.SecretName, volume.Secret.Items)
	} else if volume.Projected != nil {
		for _, part := range volume.Projected.Sources {
			if part.Secret != nil {
				in.describeSecret(&s, part.Secret.Name, part.Secret.Items)
			} else if part.ConfigMap != nil {
				s.addItems(part.ConfigMap.Items)
			}
		}
	}
	for _, mount := range in.webhook().VolumeMounts {
		if mount.Name == volume.Name {
			s.addMount(mount, settingsOf(in.webhook()))
		}
	}
	if s.inFlags {
		for _, name := range s.bareNames {
			s.files = append(s.files, slashed.Join(s.folder, name))
		}
	}
	slices.Sort(s.files)
	s.files = slices.Compact(s.files)
	return s
}

func (s *source) addItems(items []corev1.KeyToPath) {
	for _, item := range items {
		s.files = append(s.files, item.Path)
	}
}

func (in *injection) describeSecret(s *source, name string, items []corev1.KeyToPath) {
	s.fromSecret, s.words = true, s.words+" "+name
	s.issuedForService = s.issuedForService || in.issuedForService(name)
	if s.addItems(items); len(items) > 0 {
		return
	}
	before := len(s.files)
	for _, o := range in.all("", "Secret") {
		var secret struct{ Data, StringData map[string]json.RawMessage }
		if o.Metadata.Name == name && json.Unmarshal(o.raw, &secret) == nil {
			s.files = slices.AppendSeq(slices.AppendSeq(s.files, maps.Keys(secret.Data)), maps.Keys(secret.StringData))
		}
	}
	// A Secret that is absent or empty here is filled in later.
	s.complete = s.complete && len(s.files) > before
}

func (in *injection) issuedForService(secret string) bool {
	if in.service.Metadata.Annotations["service.beta.openshift.io/serving-cert-secret-name"] == secret {
		return true
	}
	return slices.ContainsFunc(in.all("cert-manager.io", "Certificate"), func(o *object) bool {
		spec, _ := specOf[struct { // one that is not valid is no evidence
			SecretName string   `json:"secretName"`
			DNSNames   []string `json:"dnsNames"`
		}](o)
		return spec.SecretName == secret && slices.ContainsFunc(spec.DNSNames, func(name string) bool { return strings.HasPrefix(name+".", in.Service+".") })
	})
}

func (s *source) addMount(mount corev1.VolumeMount, settings []setting) {
	at := slashed.Clean(mount.MountPath)
	s.mounted, s.words = true, s.words+" "+at
	s.inFlags = s.inFlags || at == controllerRuntimeDir || slashed.Dir(at) == controllerRuntimeDir
	if slashed.Ext(mount.SubPath) != "" {
		s.files = append(s.files, mount.SubPath)
	}
	for _, flag := range settings {
		if !aboutTLS.MatchString(flag.name) && !keyName.MatchString(flag.name) || otherParty.MatchString(flag.name) {
			continue
		}
		if bareFile.MatchString(flag.value) && !s.complete { // such as --cert-name, beside --cert-dir
			s.bareNames = append(s.bareNames, flag.value)
		}
		rest, under := strings.CutPrefix(slashed.Clean(flag.value)+"/", at+"/")
		if !under {
			continue
		}
		s.inFlags = s.inFlags || aboutTLS.MatchString(flag.name)
		switch file := slashed.Join(mount.SubPath, rest); {
		case file == "" || namesFolder.MatchString(flag.name) && s.couldBeFolder(file):
			s.folder = file
		case !aboutTLS.MatchString(flag.name): // such as --key-file, but also --signing-key
			s.files = append(s.files, file)
		case keyName.MatchString(flag.name):
			s.flagKey = file
		case certName.MatchString(flag.name):
			s.flagCert = file
		}
	}
}

// couldBeFolder knows that a Secret has folders only where its items make them.
func (s *source) couldBeFolder(name string) bool {
	return slashed.Ext(name) == "" && !slices.Contains(s.files, name) && (s.complete || !s.fromSecret)
}

var (
	bareFile    = regexp.MustCompile(`^[^/]+\.(crt|cert?|pem|key)$`)
	namesFolder = regexp.MustCompile(`(?i)dir|folder|path`)
	camelHump   = regexp.MustCompile(`([a-z])([A-Z])`)
)

// setting is a flag or an environment variable.
type setting struct{ name, value string }

func settingsOf(container corev1.Container) (settings []setting) {
	for _, variable := range container.Env {
		settings = append(settings, setting{variable.Name, variable.Value})
	}
	// Splitting on spaces also reads the flags inside `sh -c`.
	words := strings.Fields(strings.Join(slices.Concat(container.Command, container.Args), " "))
	for i, word := range words {
		name, value, joined := strings.Cut(word, "=")
		if !joined && i+1 < len(words) {
			value = words[i+1]
		}
		if strings.HasPrefix(name, "-") {
			settings = append(settings, setting{camelHump.ReplaceAllString(name, "$1-$2"), strings.Trim(value, `"'`)})
		}
	}
	return settings
}

var verifiesClients = regexp.MustCompile(`(?i)client.?ca`)

// warnOfWebhookFlags names the settings with which a webhook turns the sidecar away.
func (in *injection) warnOfWebhookFlags() {
	for _, flag := range settingsOf(in.webhook()) {
		if verifiesClients.MatchString(flag.name) && !strings.Contains(strings.ToLower(flag.name), "cache") {
			in.warn("the webhook has %q, so it may demand kube-apiserver's client certificate, which a sidecar cannot pass on; see docs/sidecar.md", flag.name)
		}
		for _, variable := range in.webhook().Env {
			from := variable.ValueFrom
			if from != nil && from.FieldRef != nil && from.FieldRef.FieldPath == "status.podIP" && strings.Contains(flag.value, "$("+variable.Name+")") {
				in.warn("the webhook has %q set to the pod's address; the sidecar calls it on 127.0.0.1, so it must listen there too", flag.name)
			}
		}
	}
}
