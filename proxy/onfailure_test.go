package proxy

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/breakwater/breakwater/config"
	"github.com/breakwater/breakwater/proxy/internal/telemetry/event"
)

// What a reply holds, by what kube-apiserver makes of it.
const (
	accessDenied     = `"allowed":false,"denied":true`
	imageDenied      = `"kind":"ImageReview","apiVersion":"imagepolicy.k8s.io/v1alpha1","status":{"allowed":false`
	rejectedOutright = `"uid":"u-1","allowed":false,"status":{"code":503`
	rejectedForNow   = `"uid":"u-1","allowed":false,"status":{"code":429,"reason":"TooManyRequests","details":{"retryAfterSeconds":1}`
	plainError       = `"reason":"ServiceUnavailable","code":503`
	retriedError     = `"code":500`
	tooLarge         = `"code":413`
	badRequest       = `"code":400`
)

const imageReview = `{"kind":"ImageReview","apiVersion":"imagepolicy.k8s.io/v1alpha1","spec":{}}`

func TestOnFailure(t *testing.T) {
	const limit = 2 << 20
	padding := strings.Repeat(" ", limit)
	uidLast := `{"request":{"object":"` + padding + `","uid":"u-1"},"kind":"AdmissionReview","apiVersion":"admission.k8s.io/v1"}`
	nested := strings.Replace(admissionReview(0), `"uid"`, `"object":`+strings.Repeat("[", 10_000)+strings.Repeat("]", 10_000)+`,"uid"`, 1)
	full := func(r *rig) {
		r.hook.set(allows(time.Second))
		r.beginAsking(tokenReview("holds the only slot"))
	}
	fails := func(status int) func(*rig) { return func(r *rig) { r.hook.set(replies(quick, status, "")) } }
	well := func(*rig) {}
	wordy := func(r *rig) { r.hook.set(replies(quick, 200, "{}"+padding)) }

	for name, tc := range map[string]struct {
		given func(*rig)
		body  string
		// want is under auto, error and deny.
		want [3]string
	}{
		"access, shed":               {full, accessReview("ann"), [3]string{accessDenied, plainError, accessDenied}},
		"access, too large":          {well, accessReview("ann") + padding, [3]string{accessDenied, tooLarge, accessDenied}},
		"access, reply too large":    {wordy, accessReview("ann"), [3]string{accessDenied, plainError, accessDenied}},
		"access, a 500":              {fails(500), accessReview("ann"), [3]string{retriedError, plainError, accessDenied}},
		"access, a 503":              {fails(503), accessReview("ann"), [3]string{plainError, plainError, accessDenied}},
		"admission, shed":            {full, admissionReview(0), [3]string{rejectedForNow, plainError, rejectedForNow}},
		"admission, too large":       {well, admissionReview(limit), [3]string{rejectedForNow, tooLarge, rejectedForNow}},
		"admission, uid last":        {well, uidLast, [3]string{rejectedForNow, tooLarge, rejectedForNow}},
		"admission, nested too deep": {well, nested, [3]string{rejectedForNow, badRequest, rejectedForNow}},
		"admission, a 500":           {fails(500), admissionReview(0), [3]string{plainError, plainError, rejectedOutright}},
		"image, shed":                {full, imageReview, [3]string{imageDenied, plainError, imageDenied}},
		"image, a 500":               {fails(500), imageReview, [3]string{retriedError, plainError, imageDenied}},
		"token, shed":                {full, tokenReview("ann"), [3]string{plainError, plainError, plainError}},
		"token, a 500":               {fails(500), tokenReview("ann"), [3]string{plainError, plainError, plainError}},
		"junk":                       {well, "junk", [3]string{badRequest, badRequest, badRequest}},
		// It may be a token, whose denial status.error keeps out of kube-apiserver's cache.
		"too large to name": {well, padding + " ", [3]string{tooLarge, tooLarge, `"error":`}},
	} {
		for i, choice := range []config.OnFailure{config.OnFailureAuto, config.OnFailureError, config.OnFailureDeny} {
			t.Run(name+" under "+string(choice), func(t *testing.T) {
				onFakeTime(t, func(r *rig) {
					setting := fmt.Sprintf("{onFailure: %s}", choice)
					r.start("authorization: "+setting, "admission: "+setting, "limits: {maxConcurrent: 1, maxQueue: 0, maxBodySize: 2Mi}")
					tc.given(r)
					got := r.ask(tc.body)
					if !strings.Contains(got.Body.String(), tc.want[i]) || (got.Code == 200) == strings.Contains(got.Body.String(), `"kind":"Status"`) {
						r.Errorf("%s, HTTP %d %.300s; want %s", got.outcome, got.Code, got.Body, tc.want[i])
					}
				})
			})
		}
	}
}

func TestOneUsersSlowObjectsNeverSwitchAPolicyOff(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.start()
		r.hook.set(allows(time.Hour))
		for _, object := range named("slow-", 8) {
			pass(51 * time.Second)
			r.serve(post(r.Context(), "/?timeout=10s", admissionBy("mallory", object)))
		}
		r.hook.set(allows(quick))
		r.check(r.serve(post(r.Context(), "/?timeout=10s", admissionBy("ann", "u-1"))), event.Forwarded)
	})
}

func TestLargeAccessReviewReachesTheWebhook(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.start()
		large := accessReview(strings.Repeat("a", 2<<20))
		r.hook.set(replies(quick, 200, strings.TrimSuffix(large, "}")+`,"status":{"allowed":true}}`))
		if got := r.ask(large); got.Code != 200 || !strings.Contains(got.Body.String(), `"allowed":true`) {
			r.Errorf("%s, HTTP %d %.300s", got.outcome, got.Code, got.Body)
		}
	})
}
