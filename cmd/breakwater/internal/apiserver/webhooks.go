package apiserver

import (
	"cmp"
	"fmt"
	"net/url"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	meta "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/breakwater/breakwater/cmd/breakwater/internal/distro"
	"github.com/breakwater/breakwater/config/userfile"
	"github.com/breakwater/breakwater/proxy/review"
	"github.com/breakwater/breakwater/proxy/upstream"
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
	w := map[distro.Review]Webhook{
		distro.ReviewToken:     {Version: review.TokenV1beta1, AllowTTL: distro.Authentication.Webhook().DefaultTTL},
		distro.ReviewAccess:    {Version: review.AccessV1beta1, AllowTTL: distro.Authorization.Webhook().DefaultTTL, DenyTTL: 30 * time.Second},
		distro.ReviewAdmission: {Version: "admission.k8s.io/v1", Timeout: 10 * time.Second},
		distro.ReviewImage:     {Version: "imagepolicy.k8s.io/v1alpha1"},
		distro.ReviewAudit:     {Version: "audit.k8s.io/v1"},
	}[kind]
	w.Review, w.Source, w.Timeout = kind, source, cmp.Or(w.Timeout, 30*time.Second)
	return w
}

// setVersion takes the value of a setting that must be v1 or v1beta1.
func (w *Webhook) setVersion(setting, version string) error {
	if version != "v1" && version != "v1beta1" {
		return fmt.Errorf("%s is neither v1 nor v1beta1, so kube-apiserver would not start", setting)
	}
	w.Version = review.APIVersion(path.Dir(string(w.Version)) + "/" + version)
	return nil
}

// search goes on past a file that cannot be read, which gives it nothing but a problem.
type search struct {
	*Server
	found    []Webhook
	problems []error
}

// note keeps each problem once, since several webhooks may lead to one file.
func (s *search) note(errs ...error) {
	for _, err := range errs {
		if err != nil && !slices.ContainsFunc(s.problems, func(seen error) bool { return seen.Error() == err.Error() }) {
			s.problems = append(s.problems, err)
		}
	}
}

// Webhooks lists all that the flags lead to, and those in some files of registrations.
// Those that could be read come with the errors of those that could not.
func (s *Server) Webhooks(registrations ...string) (all []Webhook, problems []error) {
	search := search{Server: s}
	search.flags()
	search.authorizers()
	search.plugins()
	for _, file := range registrations {
		search.saved(file)
	}
	return search.found, search.problems
}

func (s *search) flags() {
	for _, kind := range distro.Webhooks() {
		w := DefaultWebhook(kind.Review, s.Flags[kind.KubeconfigFlag])
		if w.Source == "" {
			continue
		}
		if kind.TTLFlag != "" {
			prefix := strings.TrimSuffix(kind.KubeconfigFlag, "config-file")
			var allowErr, denyErr error
			w.AllowTTL, allowErr = s.Duration(kind.TTLFlag, w.AllowTTL)
			// With no default of its own, a denial is kept as long as an allow.
			w.DenyTTL, denyErr = s.Duration(prefix+"cache-unauthorized-ttl", cmp.Or(w.DenyTTL, w.AllowTTL))
			s.note(allowErr, denyErr, w.setVersion("--"+prefix+"version", cmp.Or(s.Flags[prefix+"version"], "v1beta1")))
		}
		s.found = append(s.found, w)
	}
}

func (s *search) authorizers() {
	file := s.Flags[distro.AuthorizationConfigFlag]
	parsed, err := Decode[struct {
		Authorizers []struct {
			Webhook struct {
				AuthorizedTTL, UnauthorizedTTL, Timeout            meta.Duration
				CacheAuthorizedRequests, CacheUnauthorizedRequests *bool
				SubjectAccessReviewVersion, FailurePolicy          string
				ConnectionInfo                                     struct{ KubeConfigFile string }
			}
		}
	}](s.Server, file, "AuthorizationConfiguration")
	s.note(err)
	ttl := func(cached *bool, set meta.Duration, fallback time.Duration) time.Duration {
		if cached != nil && !*cached {
			return 0
		}
		return cmp.Or(set.Duration, fallback)
	}
	for _, authorizer := range parsed.Authorizers {
		set := authorizer.Webhook
		if w := DefaultWebhook(distro.ReviewAccess, set.ConnectionInfo.KubeConfigFile); w.Source != "" {
			w.AllowTTL = ttl(set.CacheAuthorizedRequests, set.AuthorizedTTL, w.AllowTTL)
			w.DenyTTL = ttl(set.CacheUnauthorizedRequests, set.UnauthorizedTTL, w.DenyTTL)
			w.Timeout, w.FailsClosed = cmp.Or(set.Timeout.Duration, w.Timeout), set.FailurePolicy == "Deny"
			s.note(w.setVersion("subjectAccessReviewVersion in "+file, set.SubjectAccessReviewVersion))
			s.found = append(s.found, w)
		}
	}
}

// Kubeconfig is where one of kube-apiserver's clients points, with its files read.
// Its URL has no credentials.
func (s *Server) Kubeconfig(w Webhook) (*upstream.Kubeconfig, error) {
	read := s.named
	if w.Registration != nil {
		read = s.registered
	}
	k, err := read(w)
	if err != nil {
		return nil, err
	}
	k.URL = &url.URL{Scheme: k.URL.Scheme, Host: k.URL.Host, Path: cmp.Or(upstream.CleanPath(k.URL.Path), "/")}
	return k.Inline(s.ReadFile)
}

func (s *Server) named(w Webhook) (*upstream.Kubeconfig, error) {
	text, err := s.ReadFile(w.Source, userfile.Document)
	if err != nil {
		return nil, err
	}
	k, err := upstream.ParseKubeconfig(text, filepath.Dir(w.Source))
	if err != nil {
		return nil, fmt.Errorf("%s is not a valid kubeconfig: %w", w.Source, err)
	}
	return k, nil
}
