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
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"github.com/breakwater/breakwater/config/userfile"
	"github.com/breakwater/breakwater/proxy/review"
	"github.com/breakwater/breakwater/proxy/upstream"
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

// Kinds lists them all.
func Kinds() []Kind { return []Kind{Authentication, Authorization, Admission, ImagePolicy, Audit} }

// Review names what a kind is sent: a value of doctor's --review.
func (k Kind) Review() string {
	return cmp.Or(map[Kind]string{Authentication: "token", Authorization: "access", ImagePolicy: "image"}[k], string(k))
}

// Webhook is one that kube-apiserver calls.
type Webhook struct {
	Kind    Kind
	Version review.APIVersion
	// KubeconfigFlag and TTLFlag set Source and AllowTTL, for a kind that has such flags.
	KubeconfigFlag, TTLFlag string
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

// Defaults is a webhook of which only the kind is known.
func (k Kind) Defaults() Webhook {
	w := map[Kind]Webhook{
		Authentication: {
			Version: review.TokenV1beta1, AllowTTL: 2 * time.Minute,
			KubeconfigFlag: "authentication-token-webhook-config-file", TTLFlag: "authentication-token-webhook-cache-ttl",
		},
		Authorization: {
			Version: review.AccessV1beta1, AllowTTL: 5 * time.Minute, DenyTTL: 30 * time.Second,
			KubeconfigFlag: "authorization-webhook-config-file", TTLFlag: "authorization-webhook-cache-authorized-ttl",
		},
		Admission:   {Version: "admission.k8s.io/v1", Timeout: 10 * time.Second},
		ImagePolicy: {Version: "imagepolicy.k8s.io/v1alpha1"},
		Audit:       {Version: "audit.k8s.io/v1", KubeconfigFlag: "audit-webhook-config-file"},
	}[k]
	w.Kind, w.Timeout = k, cmp.Or(w.Timeout, 30*time.Second)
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
	for _, kind := range Kinds() {
		w := kind.Defaults()
		w.Source = s.Flags[w.KubeconfigFlag]
		if w.Source == "" {
			continue
		}
		if w.TTLFlag != "" {
			prefix := strings.TrimSuffix(w.KubeconfigFlag, "config-file")
			var allowErr, denyErr error
			w.AllowTTL, allowErr = s.Duration(w.TTLFlag, w.AllowTTL)
			// With no default of its own, a denial is kept as long as an allow.
			w.DenyTTL, denyErr = s.Duration(prefix+"cache-unauthorized-ttl", cmp.Or(w.DenyTTL, w.AllowTTL))
			s.note(allowErr, denyErr, w.setVersion("--"+prefix+"version", cmp.Or(s.Flags[prefix+"version"], "v1beta1")))
		}
		s.found = append(s.found, w)
	}
}

func (s *search) authorizers() {
	file := s.Flags[AuthorizationConfigFlag]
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
		if set, w := authorizer.Webhook, Authorization.Defaults(); set.ConnectionInfo.KubeConfigFile != "" {
			w.Source = set.ConnectionInfo.KubeConfigFile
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
func (s *Server) Kubeconfig(w Webhook) (k *upstream.Kubeconfig, err error) {
	if w.Registration != nil {
		k, err = s.registered(w)
	} else {
		k, err = s.ReadKubeconfig(w.Source)
	}
	if err != nil {
		return nil, err
	}
	k.URL = &url.URL{Scheme: k.URL.Scheme, Host: k.URL.Host, Path: cmp.Or(upstream.CleanPath(k.URL.Path), "/")}
	return k.Inline(s.ReadFile)
}

// ReadKubeconfig opens none of the files that it names.
func (s *Server) ReadKubeconfig(file string) (*upstream.Kubeconfig, error) {
	text, readErr := s.ReadFile(file, userfile.Document)
	k, err := upstream.ParseKubeconfig(text, filepath.Dir(file))
	if readErr != nil || err != nil {
		return nil, cmp.Or(readErr, fmt.Errorf("%s is not a valid kubeconfig: %w", file, err))
	}
	return k, nil
}

// EncodeKubeconfig writes one with a single context.
func EncodeKubeconfig(name string, cluster *api.Cluster, user *api.AuthInfo) ([]byte, error) {
	return clientcmd.Write(api.Config{
		CurrentContext: name,
		Contexts:       map[string]*api.Context{name: {Cluster: name, AuthInfo: program}},
		Clusters:       map[string]*api.Cluster{name: cluster},
		AuthInfos:      map[string]*api.AuthInfo{program: user},
	})
}
