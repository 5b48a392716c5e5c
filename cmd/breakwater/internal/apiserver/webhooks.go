package apiserver

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	meta "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/breakwater/breakwater/cmd/breakwater/internal/distro"
	"github.com/breakwater/breakwater/proxy/review"
)

// Webhook is one that kube-apiserver calls.
type Webhook struct {
	Review  distro.Review
	Version review.APIVersion
	// Source is its kubeconfig as kube-apiserver sees it, or an admission webhook's name.
	Source string
	// Registration is set for an admission webhook, which has no kubeconfig.
	Registration *Registration
	// AllowTTL and DenyTTL are how long kube-apiserver caches an answer. 0 is not at all.
	AllowTTL, DenyTTL time.Duration
	Timeout           time.Duration
	// FailsClosed is set when an error rejects the request.
	FailsClosed bool
}

// DefaultWebhook has kube-apiserver's defaults for a kind of review.
func DefaultWebhook(kind distro.Review, source string) Webhook {
	w := Webhook{Review: kind, Source: source, Timeout: 30 * time.Second}
	switch kind {
	case distro.ReviewToken:
		w.Version, w.AllowTTL = review.TokenV1beta1, distro.Authentication.Webhook().DefaultTTL
	case distro.ReviewAccess:
		w.Version, w.AllowTTL, w.DenyTTL = review.AccessV1beta1, distro.Authorization.Webhook().DefaultTTL, 30*time.Second
	case distro.ReviewAdmission:
		w.Version, w.Timeout = "admission.k8s.io/v1", 10*time.Second
	case distro.ReviewImage:
		w.Version = "imagepolicy.k8s.io/v1alpha1"
	default:
		w.Version = "audit.k8s.io/v1"
	}
	return w
}

// setVersion takes the value of a setting that must be v1 or v1beta1.
func (w *Webhook) setVersion(setting, version string) error {
	if version != "v1" && version != "v1beta1" {
		return fmt.Errorf("%s is neither v1 nor v1beta1, so kube-apiserver would not start", setting)
	}
	group, _, _ := strings.Cut(string(w.Version), "/")
	w.Version = review.APIVersion(group + "/" + version)
	return nil
}

// ByService reports whether it is called through a Service of the cluster.
func (w Webhook) ByService() bool {
	return w.Registration != nil && w.Registration.ClientConfig.Service != nil
}

// Webhooks lists all that the flags lead to, and those in some files of registrations.
// Those that could be read come with the errors of those that could not.
func (s *Server) Webhooks(registrations ...string) (all []Webhook, problems []error) {
	add := func(found []Webhook, err error) {
		all = append(all, found...)
		if err != nil && !slices.ContainsFunc(problems, func(seen error) bool { return seen.Error() == err.Error() }) {
			problems = append(problems, err)
		}
	}
	add(s.flagWebhooks())
	add(s.Authorizers())
	add(s.imagePolicy())
	add(s.staticRegistrations())
	for _, file := range registrations {
		add(readRegistrations(file))
	}
	return all, problems
}

func (s *Server) flagWebhooks() (all []Webhook, err error) {
	for _, kind := range distro.Webhooks() {
		w := DefaultWebhook(kind.Review, s.Flags[kind.KubeconfigFlag])
		if w.Source == "" {
			continue
		}
		if kind.TTLFlag != "" {
			prefix := strings.TrimSuffix(kind.KubeconfigFlag, "config-file")
			var allowErr, denyErr error
			w.AllowTTL, allowErr = s.Duration(kind.TTLFlag, w.AllowTTL)
			if w.Review == distro.ReviewToken {
				w.DenyTTL = w.AllowTTL
			}
			w.DenyTTL, denyErr = s.Duration(prefix+"cache-unauthorized-ttl", w.DenyTTL)
			err = errors.Join(err, allowErr, denyErr, w.setVersion("--"+prefix+"version", cmp.Or(s.Flags[prefix+"version"], "v1beta1")))
		}
		all = append(all, w)
	}
	return all, err
}

// Authorizers reads the webhooks of the AuthorizationConfiguration, if there is one.
func (s *Server) Authorizers() (all []Webhook, err error) {
	file := s.Flags[distro.AuthorizationConfigFlag]
	if file == "" {
		return nil, nil
	}
	parsed, err := Decode[struct {
		Authorizers []struct {
			Webhook struct {
				AuthorizedTTL, UnauthorizedTTL, Timeout            meta.Duration
				CacheAuthorizedRequests, CacheUnauthorizedRequests *bool
				SubjectAccessReviewVersion, FailurePolicy          string
				ConnectionInfo                                     struct{ KubeConfigFile string }
			}
		}
	}](s, file, "AuthorizationConfiguration")
	ttl := func(cached *bool, set meta.Duration, fallback time.Duration) time.Duration {
		if cached != nil && !*cached {
			return 0
		}
		return cmp.Or(set.Duration, fallback)
	}
	for _, authorizer := range parsed.Authorizers {
		set := authorizer.Webhook
		if set.ConnectionInfo.KubeConfigFile == "" {
			continue
		}
		w := DefaultWebhook(distro.ReviewAccess, set.ConnectionInfo.KubeConfigFile)
		w.AllowTTL, w.DenyTTL = ttl(set.CacheAuthorizedRequests, set.AuthorizedTTL, w.AllowTTL), ttl(set.CacheUnauthorizedRequests, set.UnauthorizedTTL, w.DenyTTL)
		w.Timeout, w.FailsClosed = cmp.Or(set.Timeout.Duration, w.Timeout), set.FailurePolicy == "Deny"
		err = errors.Join(err, w.setVersion("subjectAccessReviewVersion in "+file, set.SubjectAccessReviewVersion))
		all = append(all, w)
	}
	return all, err
}
