package doctor

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/breakwater/breakwater/proxy/review"
)

// kube-apiserver's defaults.
const (
	defaultTokenTTL  = 2 * time.Minute
	defaultAccessTTL = 5 * time.Minute
	// outerTokenTTL is its second, fixed cache of allows, in front of every token authenticator.
	outerTokenTTL = 10 * time.Second
	// kubeletTokenTTL is how long a kubelet remembers what kube-apiserver said of a token.
	kubeletTokenTTL = 2 * time.Minute

	defaultTimeout   = 30 * time.Second
	admissionTimeout = 10 * time.Second
)

// caller is one of kube-apiserver's webhook clients.
type caller struct {
	review  Review
	version review.APIVersion
	// source is its kubeconfig as kube-apiserver sees it, or an admission webhook's
	// name. It is empty for a caller that we made up.
	source string
	// registered is set for an admission webhook, which has no kubeconfig.
	registered *registration
	// ttl is how long it caches an allow, and timeout how long it waits.
	ttl, timeout time.Duration
	// failsClosed is set when an error rejects the request.
	failsClosed bool

	// The rest comes from where it points. webhook is empty unless it leads to us.
	webhook       string
	path          string
	authorization credential
	// proxy says how kube-apiserver would reach a host. It may be nil.
	proxy proxyFunc
}

// newCaller has kube-apiserver's defaults for a kind of review.
func newCaller(kind Review, source string) caller {
	c := caller{review: kind, source: source, timeout: defaultTimeout, version: map[Review]review.APIVersion{
		ReviewToken: review.TokenV1beta1, ReviewAccess: review.AccessV1beta1,
		ReviewAdmission: admissionV1, ReviewImage: "imagepolicy.k8s.io/v1alpha1", ReviewAudit: "audit.k8s.io/v1",
	}[kind]}
	if kind == ReviewAdmission {
		c.timeout = admissionTimeout
	}
	return c
}

// credential is an Authorization header, behind a pointer so that it is never printed.
type credential struct{ value *string }

func (c credential) header() string {
	if c.value == nil {
		return ""
	}
	return *c.value
}

// flagCallers lists the webhooks whose kubeconfig a flag names.
func (p *process) flagCallers(r reporter) ([]caller, error) {
	var callers []caller
	var problems []error
	for _, kind := range []struct {
		review             Review
		prefix, group, ttl string
		defaultTTL         time.Duration
	}{
		{ReviewToken, "authentication-token-webhook-", "authentication.k8s.io/", "cache-ttl", defaultTokenTTL},
		{ReviewAccess, "authorization-webhook-", "authorization.k8s.io/", "cache-authorized-ttl", defaultAccessTTL},
	} {
		c := newCaller(kind.review, p.flags[kind.prefix+"config-file"])
		version, err := cmp.Or(p.flags[kind.prefix+"version"], "v1beta1"), error(nil)
		c.version = review.APIVersion(kind.group + version)
		c.ttl, err = p.duration(kind.prefix+kind.ttl, kind.defaultTTL)
		if problems = append(problems, err); c.source != "" {
			callers, problems = append(callers, c), append(problems, checkVersion("--"+kind.prefix+"version", version))
		}
	}
	if file := p.flags["audit-webhook-config-file"]; file != "" {
		callers = append(callers, newCaller(ReviewAudit, file))
		if p.flags["audit-policy-file"] == "" {
			r.add(Warn, "manifest", "it has an audit webhook but no --audit-policy-file, so it records no event", "")
		}
	}
	p.examineAuthorizationFlags(r)
	return callers, errors.Join(problems...)
}

func checkVersion(setting, version string) error {
	if version != "v1" && version != "v1beta1" {
		return fmt.Errorf("%s is neither v1 nor v1beta1, so kube-apiserver would not start", setting)
	}
	return nil
}

// examineAuthorizationFlags finds the combinations on which kube-apiserver exits.
func (p *process) examineAuthorizationFlags(r reporter) {
	const needsMode = "add Webhook to --authorization-mode"
	hasFile, mode := p.flags["authorization-webhook-config-file"] != "", p.flags["authorization-mode"]
	switch {
	case p.flags["authorization-config"] != "":
		for _, flag := range []string{"mode", "webhook-config-file", "webhook-version", "webhook-cache-authorized-ttl", "webhook-cache-unauthorized-ttl"} {
			if _, given := p.flags["authorization-"+flag]; given {
				r.add(Fail, "manifest", "it would not start with both --authorization-config and --authorization-"+flag, "remove the second, and make that setting in the file")
			}
		}
	case hasFile && mode == "":
		r.add(Warn, "manifest", "this file sets no --authorization-mode, and the default has no Webhook", "unless that is set elsewhere, "+needsMode)
	case hasFile && !p.lists("authorization-mode", "Webhook"):
		r.add(Fail, "manifest", "it would not start with an authorization webhook that --authorization-mode leaves out", needsMode)
	case !hasFile && p.lists("authorization-mode", "Webhook"):
		r.add(Fail, "manifest", "it would not start with Webhook in --authorization-mode and no webhook", "set --authorization-webhook-config-file")
	}
}

// configuredAuthorizers reads the webhooks of an AuthorizationConfiguration.
func (p *process) configuredAuthorizers() ([]caller, error) {
	file := p.flags["authorization-config"]
	if file == "" {
		return nil, nil
	}
	var parsed struct {
		Authorizers []struct {
			Webhook struct {
				AuthorizedTTL, Timeout     meta.Duration
				CacheAuthorizedRequests    *bool
				SubjectAccessReviewVersion string
				FailurePolicy              string
				ConnectionInfo             struct{ KubeConfigFile string }
			}
		}
	}
	if err := p.readYAML(file, "AuthorizationConfiguration", func(data []byte) error { return yaml.Unmarshal(data, &parsed) }); err != nil {
		return nil, err
	}
	var callers []caller
	for _, authorizer := range parsed.Authorizers {
		w := authorizer.Webhook
		if w.ConnectionInfo.KubeConfigFile == "" {
			continue
		}
		if err := checkVersion("subjectAccessReviewVersion in "+file, w.SubjectAccessReviewVersion); err != nil {
			return nil, err
		}
		c := newCaller(ReviewAccess, w.ConnectionInfo.KubeConfigFile)
		c.version, c.failsClosed = review.APIVersion("authorization.k8s.io/"+w.SubjectAccessReviewVersion), w.FailurePolicy == "Deny"
		c.ttl, c.timeout = cmp.Or(w.AuthorizedTTL.Duration, defaultAccessTTL), cmp.Or(w.Timeout.Duration, defaultTimeout)
		if w.CacheAuthorizedRequests != nil && !*w.CacheAuthorizedRequests {
			c.ttl = 0
		}
		callers = append(callers, c)
	}
	return callers, nil
}

// readYAML opens one of kube-apiserver's files as it would.
func (p *process) readYAML(file, what string, decode func([]byte) error) error {
	data, err := p.readFile(file)
	if err != nil {
		return err
	}
	if err := decode(data); err != nil {
		return invalid(file, what, err)
	}
	return nil
}
