package doctor

import (
	"bytes"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"text/template"

	admission "k8s.io/api/admission/v1"
	registration "k8s.io/api/admissionregistration/v1"
	imagepolicy "k8s.io/api/imagepolicy/v1alpha1"
	kjson "sigs.k8s.io/json"
	"sigs.k8s.io/yaml"

	"github.com/breakwater/breakwater/cmd/breakwater/internal/apiserver"
	"github.com/breakwater/breakwater/config"
	"github.com/breakwater/breakwater/proxy/review"
)

const sampleUID = "00000000-0000-4000-8000-000000000001"

//go:embed samples.txt
var samples string

// sample returns a review in JSON. It ignores errors, since the tests send every one.
func sample(name string, data any) []byte {
	var text bytes.Buffer
	_ = template.Must(template.New("").Parse(samples)).ExecuteTemplate(&text, name, data)
	body, _ := yaml.YAMLToJSON(text.Bytes())
	return body
}

func (t *trial) run(ctx context.Context) {
	switch t.caller.Kind {
	case NoReview:
		t.add(Note, "review", "none was sent, so a wrong path would go unseen", "for an admission webhook, pass --review admission")
	case apiserver.Authentication:
		t.examineTokens(ctx)
	case apiserver.Authorization:
		t.judgePolicy(t.askAccess(ctx), t.webhook.Authorization.OnFailure)
	case apiserver.Admission:
		t.judgePolicy(t.askAdmission(ctx), t.webhook.Admission.OnFailure)
	case apiserver.ImagePolicy:
		t.judgePolicy(t.askImage(ctx), t.webhook.Admission.OnFailure)
	case apiserver.Audit:
		a := t.ask(ctx, review.Review{Kind: review.Other}, sample("audit", t.caller.Version))
		a.said = "took an empty batch"
		t.judge("audit", a)
	}
}

func (t *trial) judgePolicy(a attempt, onFailure config.OnFailure) {
	check := t.caller.Kind.Review()
	t.judge(check, a)
	if t.caller.Source != "" && !t.caller.FailsClosed && onFailure == config.OnFailureError {
		t.add(Note, check, "on an error kube-apiserver goes on without it, so an overload skips its denials", "remove onFailure: error if they must hold")
	}
}

func (t *trial) askAccess(ctx context.Context) attempt {
	ask := func(version review.APIVersion) attempt {
		return t.ask(ctx, review.Review{Kind: review.AccessReview, APIVersion: version}, sample("access", version))
	}
	a := ask(t.caller.Version)
	if a.err != nil && t.caller.Source == "" { // With no manifest, the version was a guess.
		t.add(Note, "access", fmt.Sprintf("%s brought no verdict, so v1 is tried", t.caller.Version), "pass --apiserver-manifest to try what kube-apiserver sends")
		a = ask(review.AccessV1)
	}
	if a.allowed() {
		t.add(Warn, "access", "the webhook lets a made-up user read secrets", "check its policy")
	}
	a.said = map[review.Verdict]string{review.Allow: "allowed", review.Deny: "denied", review.NoOpinion: "had no opinion on"}[a.Verdict] + " a made-up user"
	return a
}

func (t *trial) askImage(ctx context.Context) attempt {
	a := t.ask(ctx, review.Review{Kind: review.Other}, sample("image", t.caller.Version))
	var reply imagepolicy.ImageReview
	err := kjson.UnmarshalCaseSensitivePreserveInts(a.Body, &reply)
	if a.err == nil && (err != nil || reply.Kind != "" && reply.Kind != "ImageReview") {
		a.err = review.ErrNotAReview
	}
	a.said = t.policyVerdict(reply.Status.Allowed, "a made-up image")
	return a
}

func (t *trial) policyVerdict(allowed bool, what string) string {
	return fmt.Sprintf("%s %s at %s", map[bool]string{true: "admitted", false: "rejected"}[allowed], what, t.client.Target(t.caller.route).Path)
}

// dryRun is what an admission webhook is asked about.
type dryRun struct {
	APIVersion                          review.APIVersion
	UID, Group, Version, Resource, Kind string
	Operation                           registration.OperationType
	// Guessed is set for an object that we cannot imitate.
	Guessed bool
}

// imitations are the group and kind of the objects that we can make, the likeliest first.
var imitations = []string{"/Pod", "apps/Deployment", "apps/StatefulSet", "apps/DaemonSet", "/ConfigMap", "/Secret", "/Namespace", "/Service"}

// pick returns what is wanted if a rule's list matches it, and else the first in the list.
func pick[S ~string](list []S, wanted S) S {
	if len(list) == 0 || slices.Contains(list, "*") || slices.Contains(list, "*/*") || slices.Contains(list, wanted) {
		return wanted
	}
	return list[0]
}

// subjectOf finds an object that one of the rules matches.
func subjectOf(rules []registration.RuleWithOperations) dryRun {
	under := func(rule registration.RuleWithOperations, o dryRun) dryRun {
		o.UID, o.Version, o.Operation = sampleUID, pick(rule.APIVersions, "v1"), pick(rule.Operations, registration.Create)
		return o
	}
	for _, imitation := range imitations {
		group, kind, _ := strings.Cut(imitation, "/")
		resource := strings.ToLower(kind) + "s"
		for _, rule := range rules {
			if pick(rule.APIGroups, group) == group && pick(rule.Resources, resource) == resource {
				return under(rule, dryRun{Group: group, Resource: resource, Kind: kind})
			}
		}
	}
	resource, _, _ := strings.Cut(pick(rules[0].Resources, "objects"), "/")
	kind := strings.TrimSuffix(strings.NewReplacer("ies.", "y", "s.", "").Replace(resource+"."), ".")
	first := min(1, len(kind))
	return under(rules[0], dryRun{Group: pick(rules[0].APIGroups, ""), Resource: resource, Kind: strings.ToUpper(kind[:first]) + kind[first:], Guessed: true})
}

// askAdmission holds the reply to the rules that kube-apiserver would.
func (t *trial) askAdmission(ctx context.Context) attempt {
	rules, registered := []registration.RuleWithOperations{{}}, t.caller.Registration // An empty rule matches all.
	if registered != nil && len(registered.Rules) > 0 {
		rules = registered.Rules
	}
	o := subjectOf(rules)
	o.APIVersion = t.caller.Version
	a := t.ask(ctx, review.Review{Kind: review.AdmissionReview, APIVersion: o.APIVersion}, sample("admission", o))
	var reply admission.AdmissionReview
	err := kjson.UnmarshalCaseSensitivePreserveInts(a.Body, &reply)
	refused, strict := a.failedWith == http.StatusBadRequest || a.failedWith == http.StatusUnprocessableEntity, t.caller.Version == "admission.k8s.io/v1"
	switch {
	case refused && registered == nil:
		a = attempt{err: fmt.Errorf("%w to a made-up Pod; pass --webhook-config, whose rules say what it takes", a.err)}
	case refused && o.Guessed:
		t.add(Warn, "admission", fmt.Sprintf("%v to a made-up %s, which may be no object that it takes", a.err, o.Kind), "try a real one with kubectl create --dry-run=server")
		return attempt{said: "answered", took: a.took}
	case a.err != nil:
	case err != nil || reply.Response == nil:
		a.err = errors.New("the webhook's reply is not an AdmissionReview with a response; check the URL's path")
	case strict && (reply.Kind != "AdmissionReview" || reply.APIVersion != string(t.caller.Version)):
		a.err = errors.New("the reply does not name its kind and version, so kube-apiserver would reject it; mend the webhook, or if it speaks only v1beta1, pass --webhook-config")
	case strict && reply.Response.UID != sampleUID:
		a.err = errors.New("the reply does not carry the request's uid, so kube-apiserver would reject it; have the webhook copy request.uid to response.uid")
	default:
		a.said = t.policyVerdict(reply.Response.Allowed, "a dry run of a "+o.Kind)
	}
	return a
}
