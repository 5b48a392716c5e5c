package setup

import "github.com/breakwater/breakwater/cmd/breakwater/internal/distro"

// Kind is what kube-apiserver uses a webhook for.
type Kind string

// The kinds.
const (
	Authentication Kind = "authentication"
	Authorization  Kind = "authorization"
	Admission      Kind = "admission"
	ImagePolicy    Kind = "image-policy"
	Audit          Kind = "audit"
)

// Kinds lists every Kind.
func Kinds() []Kind { return []Kind{Authentication, Authorization, Admission, ImagePolicy, Audit} }

// Review is how doctor tries a webhook of this kind.
func (k Kind) Review() distro.Review {
	return map[Kind]distro.Review{
		Authentication: distro.ReviewToken, Authorization: distro.ReviewAccess,
		Admission: distro.ReviewAdmission, ImagePolicy: distro.ReviewImage, Audit: distro.ReviewAudit,
	}[k]
}

// Distribution decides how kube-apiserver is given its flags.
type Distribution string

// The distributions. Other is any kube-apiserver whose flags the operator edits.
const (
	Kubeadm Distribution = "kubeadm"
	K3s     Distribution = "k3s"
	RKE2    Distribution = "rke2"
	Charmed Distribution = "charmed"
	Other   Distribution = "other"
)

// Distributions lists every Distribution.
func Distributions() []Distribution { return []Distribution{Kubeadm, K3s, RKE2, Charmed, Other} }

// ManifestDir is where the kubelet finds static pods.
func (d Distribution) ManifestDir() string {
	if d.Rancher() {
		return "/var/lib/rancher/" + string(d) + "/agent/pod-manifests"
	}
	return "/etc/kubernetes/manifests"
}

// Rancher reports whether the flags come from a config.yaml and its drop-ins.
func (d Distribution) Rancher() bool { return d == K3s || d == RKE2 }

// flag is one of kube-apiserver's, without its dashes.
type flag struct{ Name, Value string }

func (f flag) String() string { return f.Name + "=" + f.Value }

// apiServerDir is the folder apiserver/ as kube-apiserver will see it. Charmed's
// is a confined snap, which gets a copy beside its other files.
func (o Options) apiServerDir() string {
	if o.Distribution == Charmed {
		return "/root/cdk/breakwater"
	}
	return o.Dir + "/apiserver"
}

func (o Options) apiServerKubeconfig() string { return o.apiServerDir() + "/" + o.Name + ".kubeconfig" }

// flags point kube-apiserver at Breakwater. The shorter TTLs move the caching
// to where it can be purged. ImagePolicyWebhook has no flag of its own.
func (o Options) flags() []flag {
	file := o.apiServerKubeconfig()
	return map[Kind][]flag{
		Authentication: {{"authentication-token-webhook-config-file", file}, {"authentication-token-webhook-cache-ttl", "30s"}},
		Authorization:  {{"authorization-webhook-config-file", file}, {"authorization-webhook-cache-authorized-ttl", "30s"}},
		Admission:      {{"admission-control-config-file", o.apiServerDir() + "/" + admissionConfig}},
		Audit:          {{"audit-webhook-config-file", file}},
	}[o.Kind]
}

// settings end a webhook's entry in the config: what its kind needs, and the
// choices that only the operator can make.
func (o Options) settings() string {
	const failOpen = "  # A failure can let through what the webhook would have refused. To prevent that:\n"
	switch o.Kind {
	case Authorization:
		return failOpen + "  # authorization: {onFailure: deny}\n"
	case Admission, ImagePolicy:
		return failOpen + "  # admission: {onFailure: deny}\n"
	case Audit:
		return "  # A batch of audit events can be far larger than a review.\n  limits: {maxBodySize: 64Mi}\n"
	default:
	}
	settings := "  # A token that must always pass tells an outage from a revocation (docs/webhooks.md):\n  # canary: {tokenFile: canary.token}\n"
	if o.Distribution == Charmed {
		settings += "  # The token with which this webhook calls kube-apiserver:\n  # callback: {tokenFile: callback.token}\n" +
			"  # The slot kept for it is a free worker only if this is the number of workers:\n  # limits: {maxConcurrent: 5}\n"
	}
	return settings
}
