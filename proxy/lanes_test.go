package proxy

import (
	"fmt"
	"testing"
	"time"

	"github.com/breakwater/breakwater/breaker"
	"github.com/breakwater/breakwater/proxy/internal/telemetry/event"
	"github.com/breakwater/breakwater/proxy/status"
)

// expectFlow sends a review to an idle proxy, and sees in which flow its call runs.
func (r *rig) expectFlow(body string, want breaker.Flow) {
	r.Helper()
	r.beginAsking(body)
	var got status.Word[breaker.Flow]
	for _, lane := range r.status().Lanes {
		if lane.InUse > 0 {
			got = lane.Flow
		}
	}
	if !got.Is(want) {
		r.Errorf("flow %q, want %s", got, want)
	}
}

func TestHistoryDecidesTheFlow(t *testing.T) {
	serviceAccount := jwt(`{"iss":"kubernetes/serviceaccount"}`, "sig")
	for name, tc := range map[string]struct {
		token  string
		before behaviour
		ago    time.Duration
		want   breaker.Flow
	}{
		"allowed, and past all use":      {"ann", allows(quick), time.Hour, breaker.Known},
		"an allowed service account":     {serviceAccount, allows(quick), expired, breaker.Known},
		"turned away":                    {"ann", broken(), 59 * time.Second, breaker.Returning},
		"turned away over a minute ago":  {"ann", broken(), 61 * time.Second, breaker.New},
		"denied":                         {"ann", denies(quick), 59 * time.Second, breaker.Doubtful},
		"denied over a minute ago":       {"ann", denies(quick), 61 * time.Second, breaker.New},
		"a service account, turned away": {serviceAccount, broken(), time.Second, breaker.Doubtful},
	} {
		t.Run(name, func(t *testing.T) {
			onFakeTime(t, func(r *rig) {
				r.start()
				r.hook.set(tc.before)
				r.ask(tokenReview(tc.token))
				pass(tc.ago)
				r.expectFlow(tokenReview(tc.token), tc.want)
			})
		})
	}
}

func TestOnlyTheWebhooksFaultsOpenACircuit(t *testing.T) {
	const set, unset = "deadline: 3s, breaker: {failures: 5}", "deadline: 3s"
	oneToken := func(int) string { return tokenReview("ann") }
	newLogin := func(i int) string { return tokenReview(fmt.Sprint("user-", i)) }
	newCreate := func(i int) string { return admissionBy(fmt.Sprint("user-", i), "object") }
	for name, tc := range map[string]struct {
		settings string
		review   func(int) string
		reaction behaviour
		want     event.Outcome
	}{
		"500":                      {set, newLogin, broken(), event.CircuitOpen},
		"an unreadable reply":      {set, newLogin, replies(quick, 200, "<html>"), event.CircuitOpen},
		"denials":                  {set, newLogin, replies(quick, 401, ""), event.Denied},
		"429 to an admission":      {set, newCreate, replies(quick, 429, ""), event.CircuitOpen},
		"an object that is denied": {set, newCreate, replies(quick, 400, ""), event.UpstreamError},
		"500 for one token":        {set, oneToken, broken(), event.UpstreamError},
		"fast errors, by default":  {unset, newLogin, broken(), event.UpstreamError},
		"slow errors, by default":  {unset, newLogin, replies(time.Second, 503, ""), event.CircuitOpen},
	} {
		t.Run(name, func(t *testing.T) {
			onFakeTime(t, func(r *rig) {
				r.start(tc.settings)
				r.hook.set(tc.reaction)
				for i := range 5 {
					r.ask(tc.review(i))
				}
				r.check(r.ask(tc.review(5)), tc.want)
				r.hook.set(replies(quick, 200, `{"status":{"allowed":true}}`))
				r.check(r.ask(accessReview("ann")), event.Allowed)
			})
		})
	}
}

func TestAccessReviewsRankAsKnownUnlessAnonymous(t *testing.T) {
	for user, want := range map[string]breaker.Flow{"ann": breaker.Known, "system:anonymous": breaker.Doubtful} {
		onFakeTime(t, func(r *rig) {
			r.start()
			r.expectFlow(accessReview(user), want)
		})
	}
}

func TestImpatientCallersOpenNoCircuit(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.start()
		r.hook.set(replies(2*time.Second, 200, "{}"))
		admit := func(timeout string, want event.Outcome) {
			r.check(r.serve(post(r.Context(), "/?timeout="+timeout, admissionReview(0))), want)
		}
		admit("10s", event.Forwarded)
		for range 10 {
			admit("1s", event.Deadline)
		}
		admit("10s", event.Forwarded)
	})
}

func TestAnonymousProbesOfKubeAPIServerRankAsKnown(t *testing.T) {
	for route, want := range map[string]breaker.Flow{
		`{"verb":"get","path":"/livez"}`:     breaker.Known,
		`{"verb":"get","path":"/readyz"}`:    breaker.Known,
		`{"verb":"get","path":"/livez/x"}`:   breaker.Doubtful,
		`{"verb":"made-up","path":"/livez"}`: breaker.Doubtful,
	} {
		onFakeTime(t, func(r *rig) {
			r.start()
			r.expectFlow(`{"kind":"SubjectAccessReview","apiVersion":"authorization.k8s.io/v1",`+
				`"spec":{"user":"system:anonymous","nonResourceAttributes":`+route+`}}`, want)
		})
	}
}

func TestDemotedUserStillReachesAdmission(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.start()
		r.hook.set(replies(quick, 200, `{}`).unless(about("odd"), broken()).unless(about("slow"), replies(time.Hour, 200, `{}`)))
		create := func(user, object string) result {
			return r.serve(post(r.Context(), "/validate?timeout=10s", admissionBy(user, object)))
		}
		for range 3 {
			r.check(create("bob", "fine"), event.Forwarded)
			create("eve", "odd")
		}
		for range 4 {
			r.begin(post(r.Context(), "/validate?timeout=10s", admissionBy("eve", "slow")))
		}
		pass(15 * time.Second)
		r.check(create("bob", "fine"), event.Forwarded)
		r.check(create("eve", "forbidden"), event.Forwarded)
	})
}
