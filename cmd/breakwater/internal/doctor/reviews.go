package doctor

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	admission "k8s.io/api/admission/v1"
	imagepolicy "k8s.io/api/imagepolicy/v1alpha1"
	kjson "sigs.k8s.io/json"

	"github.com/breakwater/breakwater/config"
	"github.com/breakwater/breakwater/proxy/review"
)

const admissionV1 = review.APIVersion("admission.k8s.io/v1")

func (t trial) examineAccess(ctx context.Context) {
	a := t.ask(ctx, review.Review{Kind: review.AccessReview, APIVersion: t.caller.Version}, sampleAccess(t.caller.Version))
	if t.caller.Source == "" && a.err != nil && !errors.Is(a.err, errTimeLimit) {
		// With no manifest, kube-apiserver's version is a guess.
		v1 := t.ask(ctx, review.Review{Kind: review.AccessReview, APIVersion: review.AccessV1}, sampleAccess(review.AccessV1))
		if v1.err == nil {
			t.add(Note, "access", fmt.Sprintf("the webhook works with %s but not with %s", review.AccessV1, t.caller.Version), "pass --apiserver-manifest to see that kube-apiserver sends v1")
			a = v1
		}
	}
	switch {
	case a.err != nil:
		t.reportNoVerdict("access", a.err)
	case a.Verdict == review.Allow:
		t.reportAnswer("access", "allowed a made-up user", a)
		t.add(Warn, "access", "the webhook lets a made-up user read secrets", "check its policy")
	case a.Verdict == review.NoOpinion:
		t.reportAnswer("access", "had no opinion on a made-up user", a)
	default:
		t.reportAnswer("access", "denied a made-up user", a)
	}
}

// examineAdmission sends a dry run, which a webhook must keep free of side
// effects, and holds the reply to the rules that kube-apiserver would.
func (t trial) examineAdmission(ctx context.Context) {
	s := sampleAdmission(t.caller)
	a := t.ask(ctx, review.Review{Kind: review.AdmissionReview, APIVersion: t.caller.Version}, s.body)
	status, _ := errors.AsType[review.StatusError](a.err)
	if s.guessed && (status == http.StatusBadRequest || status == http.StatusUnprocessableEntity) {
		result, remedy := Warn, "try a real one with kubectl create --dry-run=server"
		if t.caller.Registration == nil {
			result, remedy = Fail, "pass --webhook-config, whose rules say which it takes"
		}
		t.add(result, "admission", fmt.Sprintf("%v to a made-up %s, which may be no object that it takes", a.err, s.kind), remedy)
		return
	}
	if a.err != nil {
		t.reportNoVerdict("admission", a.err)
		return
	}
	var reply admission.AdmissionReview
	switch strict := t.caller.Version == admissionV1; {
	case kjson.UnmarshalCaseSensitivePreserveInts(a.Body, &reply) != nil || reply.Response == nil:
		t.reportNoVerdict("admission", errors.New("the webhook's reply is not an AdmissionReview with a response"))
	case strict && (reply.Kind != "AdmissionReview" || reply.APIVersion != string(admissionV1)):
		t.add(Fail, "admission", "the reply does not name its kind and "+string(admissionV1)+", so kube-apiserver would reject it", "mend the webhook; if it speaks only v1beta1, pass --webhook-config")
	case strict && reply.Response.UID != s.uid:
		t.add(Fail, "admission", "the reply does not carry the request's uid, so kube-apiserver would reject it", "have the webhook copy request.uid to response.uid")
	default:
		t.reportPolicy("admission", reply.Response.Allowed, "a dry run of a "+s.kind, a)
	}
}

func (t trial) examineImage(ctx context.Context) {
	a := t.ask(ctx, review.Review{Kind: review.Other}, sampleImage(t.caller.Version))
	var reply imagepolicy.ImageReview
	if a.err == nil && (kjson.UnmarshalCaseSensitivePreserveInts(a.Body, &reply) != nil || reply.Kind != "" && reply.Kind != "ImageReview") {
		a.err = review.ErrNotAReview
	}
	if a.err != nil {
		t.reportNoVerdict("image", a.err)
		return
	}
	t.reportPolicy("image", reply.Status.Allowed, "a made-up image", a)
}

func (t trial) reportPolicy(check string, allowed bool, what string, a attempt) {
	verdict := map[bool]string{true: "admitted", false: "rejected"}[allowed]
	t.reportAnswer(check, fmt.Sprintf("%s %s at %s", verdict, what, t.client.Target(t.route()).Path), a)
	if t.caller.Source != "" && !t.caller.FailsClosed && t.webhook.Admission.OnFailure == config.OnFailureError {
		t.add(Note, check, "on an error kube-apiserver admits the object, so an overload skips this policy", "remove admission.onFailure: error if it must hold")
	}
}

// examineAudit sends a batch with no events, so nothing false enters the audit log.
func (t trial) examineAudit(ctx context.Context) {
	body := fmt.Appendf(nil, `{"kind":"EventList","apiVersion":%q,"metadata":{},"items":[]}`, t.caller.Version)
	a := t.ask(ctx, review.Review{Kind: review.Other}, body)
	if a.err != nil {
		t.reportNoVerdict("audit", a.err)
	} else {
		t.reportAnswer("audit", "took an empty batch", a)
	}
}
