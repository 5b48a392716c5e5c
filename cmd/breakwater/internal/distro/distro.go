// Package distro is the one table of what each Kubernetes distribution calls
// things and where it keeps them, and of kube-apiserver's kinds of webhook.
package distro

import (
	"slices"
	"time"
)

// Name is a value of --distribution.
type Name string

// The distributions. Other is any kube-apiserver whose flags the operator edits.
const (
	Kubeadm Name = "kubeadm"
	K3s     Name = "k3s"
	RKE2    Name = "rke2"
	Charmed Name = "charmed"
	Other   Name = "other"
)

// Style is how a distribution lets an operator change kube-apiserver's flags.
type Style string

// The styles. Each has its own steps; a distribution that shares one needs no code.
const (
	// Patches are applied by kubeadm to the manifest that it generates.
	Patches Style = "patches"
	// DropIns are files in FlagsFile + ".d".
	DropIns Style = "drop-ins"
	// Charm is a setting of a Juju charm, for all nodes at once.
	Charm Style = "charm"
	// ByHand is for flags that the operator keeps in a place of their own.
	ByHand Style = "by-hand"
)

// Distribution is one row of the table. A field is empty where it does not apply.
type Distribution struct {
	Name  Name
	Style Style
	// FlagsFile says how kube-apiserver is started.
	FlagsFile string
	// ManifestDir is where the kubelet finds static pods.
	ManifestDir string
	// Service is the systemd unit that runs kube-apiserver, or that writes its pod.
	Service string
	// InPod is set if kube-apiserver runs as a pod, and so sees only what is mounted.
	InPod bool
	// DataDir is mounted in that pod unasked.
	DataDir string
	// MountKey is the setting that mounts one more folder in that pod.
	MountKey string
	// AdmissionKey is the setting that overrides --admission-control-config-file,
	// and AdmissionFile is what the distribution passes when it is not set.
	AdmissionKey, AdmissionFile string
	// ConfinedTo is the folder for the files of a kube-apiserver that is a strict snap.
	ConfinedTo string
}

// ArgKey is the setting of the DropIns style that lists kube-apiserver's flags.
const ArgKey = "kube-apiserver-arg"

// All returns the table.
func All() []Distribution {
	return []Distribution{
		{
			Name: Kubeadm, Style: Patches, InPod: true,
			FlagsFile:   "/etc/kubernetes/manifests/kube-apiserver.yaml",
			ManifestDir: "/etc/kubernetes/manifests",
			DataDir:     "/etc/kubernetes/pki",
		},
		{
			Name: K3s, Style: DropIns, Service: "k3s",
			FlagsFile:   "/etc/rancher/k3s/config.yaml",
			ManifestDir: "/var/lib/rancher/k3s/agent/pod-manifests",
		},
		{
			Name: RKE2, Style: DropIns, Service: "rke2-server", InPod: true,
			FlagsFile:    "/etc/rancher/rke2/config.yaml",
			ManifestDir:  "/var/lib/rancher/rke2/agent/pod-manifests",
			DataDir:      "/var/lib/rancher/rke2/server",
			MountKey:     "kube-apiserver-extra-mount",
			AdmissionKey: "pod-security-admission-config-file", AdmissionFile: "/etc/rancher/rke2/rke2-pss.yaml",
		},
		{
			Name: Charmed, Style: Charm, Service: "snap.kube-apiserver.daemon",
			FlagsFile:  "/var/snap/kube-apiserver/current/args",
			ConfinedTo: "/root/cdk",
		},
		{Name: Other, Style: ByHand, Service: "kube-apiserver", ManifestDir: "/etc/kubernetes/manifests"},
	}
}

// Lookup returns the row with that name.
func Lookup(name Name) (Distribution, bool) {
	all := All()
	if i := slices.IndexFunc(all, func(d Distribution) bool { return d.Name == name }); i >= 0 {
		return all[i], true
	}
	return Distribution{}, false
}

// Names lists the values of --distribution.
func Names() (names []Name) {
	for _, d := range All() {
		names = append(names, d.Name)
	}
	return names
}

// RootDirs are the folders in which a node may keep CA roots. Most files in the
// first are links into the others. kubeadm and RKE2 mount them unasked.
func RootDirs() []string {
	return []string{
		"/etc/ssl/certs", "/etc/ca-certificates", "/usr/share/ca-certificates", "/usr/local/share/ca-certificates",
		"/etc/pki/ca-trust", "/etc/pki/tls/certs", "/var/lib/ca-certificates",
	}
}

// Kind is what kube-apiserver uses a webhook for: a value of init's --kind.
type Kind string

// The kinds.
const (
	Authentication Kind = "authentication"
	Authorization  Kind = "authorization"
	Admission      Kind = "admission"
	ImagePolicy    Kind = "image-policy"
	Audit          Kind = "audit"
)

// Review is what a webhook is sent: a value of doctor's --review.
type Review string

// The reviews, one for each Kind. ReviewNone stops doctor after TLS.
const (
	ReviewToken     Review = "token"
	ReviewAccess    Review = "access"
	ReviewAdmission Review = "admission"
	ReviewImage     Review = "image"
	ReviewAudit     Review = "audit"
	ReviewNone      Review = "none"
)

// The flags that name a file in which webhooks are set up.
const (
	AuthorizationConfigFlag = "authorization-config"
	AdmissionConfigFlag     = "admission-control-config-file"
)

// Webhook is how kube-apiserver is told of one Kind. Flags have no dashes, and are
// empty for a kind that has none.
type Webhook struct {
	Kind   Kind
	Review Review
	// KubeconfigFlag names the webhook's kubeconfig.
	KubeconfigFlag string
	// TTLFlag says how long an allow is cached, and DefaultTTL how long without it.
	TTLFlag    string
	DefaultTTL time.Duration
}

// Webhooks returns a row for each Kind.
func Webhooks() []Webhook {
	return []Webhook{
		{Authentication, ReviewToken, "authentication-token-webhook-config-file", "authentication-token-webhook-cache-ttl", 2 * time.Minute},
		{Authorization, ReviewAccess, "authorization-webhook-config-file", "authorization-webhook-cache-authorized-ttl", 5 * time.Minute},
		{Kind: Admission, Review: ReviewAdmission},
		{Kind: ImagePolicy, Review: ReviewImage},
		{Kind: Audit, Review: ReviewAudit, KubeconfigFlag: "audit-webhook-config-file"},
	}
}

// Kinds lists the values of --kind.
func Kinds() (kinds []Kind) {
	for _, w := range Webhooks() {
		kinds = append(kinds, w.Kind)
	}
	return kinds
}

// Webhook returns the kind's row, which is empty for an unknown kind.
func (k Kind) Webhook() Webhook {
	if i := slices.Index(Kinds(), k); i >= 0 {
		return Webhooks()[i]
	}
	return Webhook{}
}
