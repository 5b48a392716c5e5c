package doctor

import (
	"context"
	"fmt"

	imagepolicy "k8s.io/api/imagepolicy/v1alpha1"
	kjson "sigs.k8s.io/json"

	"github.com/breakwater/breakwater/cmd/breakwater/internal/distro"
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
	var a attempt
	verdict, check, onFailure := "", string(t.caller.Review), t.webhook.Admission.OnFailure
	switch t.caller.Review {
	case distro.ReviewNone:
		t.add(Note, "review", "none was sent, so a wrong path would go unseen", "for an admission webhook, pass --review admission")
		return
	case distro.ReviewToken:
		t.examineTokens(ctx)
		return
	case distro.ReviewAccess:
		verdict, a = t.askAccess(ctx)
		onFailure = t.webhook.Authorization.OnFailure
	case distro.ReviewAdmission:
		verdict, a = t.askAdmission(ctx)
	case distro.ReviewImage:
		verdict, a = t.askImage(ctx)
	case distro.ReviewAudit:
		verdict, a = "took an empty batch", t.ask(ctx, review.Review{Kind: review.Other}, fmt.Appendf(nil, auditBody, t.caller.Version))
	}
	if a.err != nil {
		t.reportNoVerdict(check, a)
		return
	}
	t.reportVerdict(check, verdict, a)
	if t.caller.Source != "" && t.caller.Review != distro.ReviewAudit && !t.caller.FailsClosed && onFailure == config.OnFailureError {
		t.add(Note, check, "on an error kube-apiserver goes on without it, so an overload skips its denials", "remove onFailure: error if they must hold")
	}
}

func (t *trial) askAccess(ctx context.Context) (verdict string, a attempt) {
	ask := func(version review.APIVersion) attempt {
		groups := map[review.APIVersion]string{review.AccessV1: "groups", review.AccessV1beta1: "group"}[version]
		return t.ask(ctx, review.Review{Kind: review.AccessReview, APIVersion: version}, fmt.Appendf(nil, accessBody, version, sampleName, groups))
	}
	a = ask(t.caller.Version)
	if a.err != nil && t.caller.Source == "" { // With no manifest, the version was a guess.
		t.add(Note, "access", fmt.Sprintf("%s brought no verdict, so v1 is tried", t.caller.Version), "pass --apiserver-manifest to try what kube-apiserver sends")
		a = ask(review.AccessV1)
	}
	if a.allowed() {
		t.add(Warn, "access", "the webhook lets a made-up user read secrets", "check its policy")
	}
	return map[review.Verdict]string{review.Allow: "allowed", review.Deny: "denied", review.NoOpinion: "had no opinion on"}[a.Verdict] + " a made-up user", a
}

func (t *trial) askImage(ctx context.Context) (verdict string, a attempt) {
	a = t.ask(ctx, review.Review{Kind: review.Other}, fmt.Appendf(nil, imageBody, t.caller.Version, sampleImage))
	var reply imagepolicy.ImageReview
	err := kjson.UnmarshalCaseSensitivePreserveInts(a.Body, &reply)
	if a.err == nil && (err != nil || reply.Kind != "" && reply.Kind != "ImageReview") {
		a.err = review.ErrNotAReview
	}
	return t.policyVerdict(reply.Status.Allowed, "a made-up image"), a
}

func (t *trial) policyVerdict(allowed bool, what string) string {
	return fmt.Sprintf("%s %s at %s", map[bool]string{true: "admitted", false: "rejected"}[allowed], what, t.client.Target(t.caller.route).Path)
}
