package doctor

import (
	"cmp"
	"errors"
	"time"

	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/breakwater/breakwater/proxy/internal/review"
)

// kube-apiserver's defaults.
const (
	defaultTokenTTL  = 2 * time.Minute
	defaultAccessTTL = 5 * time.Minute
	// outerTokenTTL is its second, fixed cache of allows, in front of every token authenticator.
	outerTokenTTL = 10 * time.Second
)

// caller is one of kube-apiserver's webhook clients.
type caller struct {
	review  Review
	version review.APIVersion
	// kubeconfig is the path as kube-apiserver sees it; empty for a caller we made up.
	kubeconfig string
	// ttl is how long it caches an allow.
	ttl time.Duration
	// failsClosed is set for an authorizer whose failurePolicy is Deny.
	failsClosed bool

	// The rest comes from the kubeconfig. webhook is empty unless it leads to us.
	webhook       string
	path          string
	authorization credential
}

// credential is an Authorization header, behind a pointer so that it is never printed.
type credential struct{ value *string }

func (c credential) header() string {
	if c.value == nil {
		return ""
	}
	return *c.value
}

func (s *apiServer) callers() ([]caller, error) {
	var callers []caller
	tokenTTL, tokenErr := s.duration("authentication-token-webhook-cache-ttl", defaultTokenTTL)
	if file := s.flags["authentication-token-webhook-config-file"]; file != "" {
		version := "authentication.k8s.io/" + cmp.Or(s.flags["authentication-token-webhook-version"], "v1beta1")
		callers = append(callers, caller{review: ReviewToken, version: review.APIVersion(version), kubeconfig: file, ttl: tokenTTL})
	}
	accessTTL, accessErr := s.duration("authorization-webhook-cache-authorized-ttl", defaultAccessTTL)
	if file := s.flags["authorization-webhook-config-file"]; file != "" {
		version := "authorization.k8s.io/" + cmp.Or(s.flags["authorization-webhook-version"], "v1beta1")
		callers = append(callers, caller{review: ReviewAccess, version: review.APIVersion(version), kubeconfig: file, ttl: accessTTL})
	}
	configured, err := s.configuredAuthorizers()
	return append(callers, configured...), errors.Join(tokenErr, accessErr, err)
}

// configuredAuthorizers reads the webhooks of an AuthorizationConfiguration.
func (s *apiServer) configuredAuthorizers() ([]caller, error) {
	file := s.flags["authorization-config"]
	if file == "" {
		return nil, nil
	}
	data, err := s.readFile(file)
	if err != nil {
		return nil, err
	}
	var parsed struct {
		Authorizers []struct {
			Webhook struct {
				AuthorizedTTL              meta.Duration
				CacheAuthorizedRequests    *bool
				SubjectAccessReviewVersion string
				FailurePolicy              string
				ConnectionInfo             struct{ KubeConfigFile string }
			}
		}
	}
	if err := yaml.Unmarshal(data, &parsed); err != nil {
		return nil, invalid(file, "AuthorizationConfiguration", err)
	}
	var callers []caller
	for _, authorizer := range parsed.Authorizers {
		w := authorizer.Webhook
		if w.ConnectionInfo.KubeConfigFile == "" {
			continue
		}
		c := caller{
			review:      ReviewAccess,
			version:     review.APIVersion("authorization.k8s.io/" + w.SubjectAccessReviewVersion),
			kubeconfig:  w.ConnectionInfo.KubeConfigFile,
			ttl:         cmp.Or(w.AuthorizedTTL.Duration, defaultAccessTTL),
			failsClosed: w.FailurePolicy == "Deny",
		}
		if w.CacheAuthorizedRequests != nil && !*w.CacheAuthorizedRequests {
			c.ttl = 0
		}
		callers = append(callers, c)
	}
	return callers, nil
}
