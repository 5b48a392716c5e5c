package doctor

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	admission "k8s.io/api/admission/v1"
	registration "k8s.io/api/admissionregistration/v1"
	imagepolicy "k8s.io/api/imagepolicy/v1alpha1"
	kjson "sigs.k8s.io/json"

	"github.com/breakwater/breakwater/cmd/breakwater/internal/apiserver"
	"github.com/breakwater/breakwater/config"
	"github.com/breakwater/breakwater/proxy/review"
)

// The trial reviews have every field that kube-apiserver always sends, since real
// webhooks take those for granted: k8s-keystone-auth crashes on a user with no groups.
const (
	sampleName  = "breakwater-doctor"
	sampleImage = "registry.invalid/breakwater-doctor:1"

	accessBody = `{"kind":"SubjectAccessReview","apiVersion":%q,"metadata":{},"spec":{` +
		`"resourceAttributes":{"namespace":%[2]q,"verb":"get","version":"v1","resource":"secrets","name":%[2]q},` +
		`"user":%[2]q,%[3]q:["system:authenticated"],"uid":%[2]q},"status":{"allowed":false}}`
	imageBody = `{"kind":"ImageReview","apiVersion":%q,"metadata":{},"spec":{"containers":[{"image":%q}],"namespace":"default"},"status":{"allowed":false}}`
	// auditBody has no events, so nothing false enters the audit log.
	auditBody = `{"kind":"EventList","apiVersion":%q,"metadata":{},"items":[]}`
)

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
		a := t.ask(ctx, review.Review{Kind: review.Other}, fmt.Appendf(nil, auditBody, t.caller.Version))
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
		groups := map[review.APIVersion]string{review.AccessV1: "groups", review.AccessV1beta1: "group"}[version]
		return t.ask(ctx, review.Review{Kind: review.AccessReview, APIVersion: version}, fmt.Appendf(nil, accessBody, version, sampleName, groups))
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
	a := t.ask(ctx, review.Review{Kind: review.Other}, fmt.Appendf(nil, imageBody, t.caller.Version, sampleImage))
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

const (
	sampleUID      = "00000000-0000-4000-8000-000000000001"
	samplePod      = `{"containers":[{"name":"main","image":"` + sampleImage + `","resources":{},"imagePullPolicy":"IfNotPresent"}],"restartPolicy":"Always","serviceAccountName":"default","securityContext":{}}`
	sampleWorkload = `"spec":{"selector":{"matchLabels":{"app":"doctor"}},"template":{"metadata":{"labels":{"app":"doctor"}},"spec":` + samplePod + `}}`
)

// object is one to ask about. Its fields are the JSON that follows its metadata.
type object struct{ group, resource, kind, fields string }

// imitations are the objects that we can make, the likeliest first.
var imitations = []object{
	{"", "pods", "Pod", `"spec":` + samplePod + `,"status":{}`},
	{"apps", "deployments", "Deployment", sampleWorkload},
	{"apps", "statefulsets", "StatefulSet", sampleWorkload},
	{"apps", "daemonsets", "DaemonSet", sampleWorkload},
	{"", "configmaps", "ConfigMap", `"data":{"key":"value"}`},
	{"", "secrets", "Secret", `"type":"Opaque"`},
	{"", "namespaces", "Namespace", `"spec":{},"status":{"phase":"Active"}`},
	{"", "services", "Service", `"spec":{"type":"ClusterIP","ports":[{"protocol":"TCP","port":80,"targetPort":80}]}`},
}

// pick returns what is wanted if a rule's list matches it, and else the first in the list.
func pick[S ~string](list []S, wanted S) S {
	if len(list) == 0 || slices.Contains(list, "*") || slices.Contains(list, "*/*") || slices.Contains(list, wanted) {
		return wanted
	}
	return list[0]
}

// subjectOf finds an object that one of the rules matches. Unless it is an imitation, its kind is a guess.
func subjectOf(rules []registration.RuleWithOperations) (object, registration.RuleWithOperations) {
	for _, o := range imitations {
		for _, rule := range rules {
			if pick(rule.APIGroups, o.group) == o.group && pick(rule.Resources, o.resource) == o.resource {
				return o, rule
			}
		}
	}
	resource, _, _ := strings.Cut(pick(rules[0].Resources, "objects"), "/")
	kind := strings.TrimSuffix(strings.NewReplacer("ies.", "y", "s.", "").Replace(resource+"."), ".")
	first := min(1, len(kind))
	return object{pick(rules[0].APIGroups, ""), resource, strings.ToUpper(kind[:first]) + kind[first:], `"spec":{}`}, rules[0]
}

// dryRun is an AdmissionReview, which a webhook must keep free of side effects.
func dryRun(apiVersion review.APIVersion, o object, rule registration.RuleWithOperations) []byte {
	version, operation, namespace := pick(rule.APIVersions, "v1"), pick(rule.Operations, registration.Create), `"namespace":"default",`
	if o.kind == "Namespace" {
		namespace = ""
	}
	current := fmt.Sprintf(`{"kind":%q,"apiVersion":%q,"metadata":{%s"name":%q,"labels":{"app":"doctor"}},%s}`,
		o.kind, strings.TrimPrefix(o.group+"/"+version, "/"), namespace, sampleName, o.fields)
	old, options := "null", "CreateOptions"
	if operation == registration.Update {
		old, options = current, "UpdateOptions"
	} else if operation == registration.Delete {
		current, old, options = "null", current, "DeleteOptions"
	}
	kind := fmt.Sprintf(`{"group":%q,"version":%q,"kind":%q}`, o.group, version, o.kind)
	resource := fmt.Sprintf(`{"group":%q,"version":%q,"resource":%q}`, o.group, version, o.resource)
	return fmt.Appendf(nil, `{"kind":"AdmissionReview","apiVersion":%q,"request":{"uid":%q,"kind":%s,"resource":%s,"requestKind":%[3]s,"requestResource":%[4]s,`+
		`"name":%[5]q,%[6]s"operation":%[7]q,"userInfo":{"username":%[5]q,"groups":["system:authenticated"]},"object":%[8]s,"oldObject":%[9]s,`+
		`"dryRun":true,"options":{"kind":%[10]q,"apiVersion":"meta.k8s.io/v1","dryRun":["All"]}}}`,
		apiVersion, sampleUID, kind, resource, sampleName, namespace, operation, current, old, options)
}

// askAdmission holds the reply to the rules that kube-apiserver would.
func (t *trial) askAdmission(ctx context.Context) attempt {
	o, rule, registered := imitations[0], registration.RuleWithOperations{}, t.caller.Registration
	if registered != nil && len(registered.Rules) > 0 {
		o, rule = subjectOf(registered.Rules)
	}
	a := t.ask(ctx, review.Review{Kind: review.AdmissionReview, APIVersion: t.caller.Version}, dryRun(t.caller.Version, o, rule))
	var reply admission.AdmissionReview
	err := kjson.UnmarshalCaseSensitivePreserveInts(a.Body, &reply)
	refused, strict := a.failedWith == http.StatusBadRequest || a.failedWith == http.StatusUnprocessableEntity, t.caller.Version == "admission.k8s.io/v1"
	switch {
	case refused && registered == nil:
		a = attempt{err: fmt.Errorf("%w to a made-up Pod; pass --webhook-config, whose rules say what it takes", a.err)}
	case refused && !slices.Contains(imitations, o):
		t.add(Warn, "admission", fmt.Sprintf("%v to a made-up %s, which may be no object that it takes", a.err, o.kind), "try a real one with kubectl create --dry-run=server")
		return attempt{said: "answered", took: a.took}
	case a.err != nil:
	case err != nil || reply.Response == nil:
		a.err = errors.New("the webhook's reply is not an AdmissionReview with a response; check the URL's path")
	case strict && (reply.Kind != "AdmissionReview" || reply.APIVersion != string(t.caller.Version)):
		a.err = errors.New("the reply does not name its kind and version, so kube-apiserver would reject it; mend the webhook, or if it speaks only v1beta1, pass --webhook-config")
	case strict && reply.Response.UID != sampleUID:
		a.err = errors.New("the reply does not carry the request's uid, so kube-apiserver would reject it; have the webhook copy request.uid to response.uid")
	default:
		a.said = t.policyVerdict(reply.Response.Allowed, "a dry run of a "+o.kind)
	}
	return a
}
