package compat

import (
	"fmt"
	"strings"
	"testing"

	"github.com/breakwater/breakwater/test/internal/fakehook"
	"github.com/breakwater/breakwater/test/internal/harness"
)

// allow is a review that the webhook allowed, and the path that it was sent to.
type allow struct {
	path   string
	review []byte
	// user is whom a token stands for, and empty for an access review.
	user string
}

// allows are spread over two webhooks, both kinds, and the ways in which
// kube-apiserver spells a review.
func allows() []allow {
	var all []allow
	for i := range 50 {
		user := fmt.Sprint("user-", i)
		spelt := func(version, metadata, spec string) []byte {
			return fmt.Appendf(nil, `{"kind":"TokenReview","apiVersion":"authentication.k8s.io/%s","metadata":%s,`+
				`"spec":{"token":"good-%s"%s},"status":{"user":{}}}`+"\n", version, metadata, user, spec)
		}
		all = append(all,
			allow{"/a", harness.TokenReview("good-" + user), user},
			allow{"/b/v1", harness.TokenReview("good-" + user), user},
			allow{"/a?timeout=30s", spelt("v1beta1", `{"creationTimestamp":null}`, ""), user},
			allow{"/b?timeout=30s", spelt("v1beta1", `{}`, ""), user},
			allow{"/a?timeout=30s", spelt("v1", `{}`, `,"audiences":["https://kubernetes.default.svc"]`), user},
			allow{"/a", harness.AccessReview(user), ""},
		)
	}
	return all
}

// stateBreaks upgrades from old to next in an outage. Next then saves the folder
// in its own format, and must still have every allow after a restart.
func stateBreaks(t *testing.T, old, next build) []string {
	t.Helper()
	hook := fakehook.Start(t, fakehook.Options{}, fakehook.Healthy)
	settings := []string{"deadline: 25s", "authorization: {staleFor: 10m}"}
	options := harness.Options{Binary: old.binary, Dir: t.TempDir(), Config: harness.Config{State: "dir: state", Webhooks: []harness.Webhook{
		{Name: "a", URL: hook.URL, Settings: append(settings, "path: /a")},
		{Name: "b", URL: hook.URL + "/b", Settings: append(settings, "path: /b")},
	}}.YAML()}
	p := harness.Start(t, options)
	for _, a := range allows() {
		if got := p.Post(a.path, a.review); got.Outcome != "allowed" {
			t.Fatalf("the release did not allow %s: %v", a.review, got)
		}
	}
	check(t, p.Stop())

	hook.Close()
	options.Binary = next.binary
	var breaks []string
	for _, when := range []string{"after the upgrade", "after a further restart"} {
		p = harness.Start(t, options)
		var missing []string
		for _, a := range allows() {
			if got := p.Post(a.path, a.review); got.Outcome != "stale_allow" || got.User() != a.user {
				missing = append(missing, fmt.Sprintf("%s to %s got %v", strings.TrimSpace(string(a.review)), a.path, got))
			}
		}
		if len(missing) > 0 {
			breaks = append(breaks, fmt.Sprintf("state: %d of the release's %d allows are not served stale %s; the first: %s",
				len(missing), len(allows()), when, missing[0]))
		}
		check(t, p.Stop())
	}
	return breaks
}
