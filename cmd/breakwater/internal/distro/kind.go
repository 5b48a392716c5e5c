package distro

import (
	"slices"
	"time"
)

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
