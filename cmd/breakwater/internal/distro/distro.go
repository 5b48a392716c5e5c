// Package distro is the one table of what each Kubernetes distribution calls things, and where it keeps them.
package distro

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

// Row is empty for an unknown name.
func (n Name) Row() Distribution {
	for _, d := range All() {
		if d.Name == n {
			return d
		}
	}
	return Distribution{}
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
