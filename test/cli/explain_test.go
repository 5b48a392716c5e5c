package cli

import (
	"net/http"
	"strings"
	"testing"

	"github.com/breakwater/breakwater/test/internal/fakehook"
	"github.com/breakwater/breakwater/test/internal/harness"
)

func TestExplainFollowsAUserInAndOut(t *testing.T) {
	t.Parallel()
	const token = "good-alice"
	hook := fakehook.Start(t, fakehook.Options{}, fakehook.Healthy)
	p := serve(t, withSocket(hook.URL, "deadline: 20s", "cache: {allowTTL: 0s}"))
	says := func(phrases ...string) {
		t.Helper()
		calls := hook.Calls()
		for _, result := range []harness.Result{
			run(t, "", "explain", "--config", p.ConfigFile, "--user", "alice"),
			run(t, token, "explain", "--config", p.ConfigFile, "--token-stdin"),
		} {
			expect(t, result, 0, phrases...)
			if strings.Contains(result.Stdout, token) || hook.Calls() != calls {
				t.Errorf("it printed the token, or called the webhook:\n%s", result.Stdout)
			}
		}
	}
	says("No allow is known", "No denial or failure is known")
	wantOutcome(t, p, token, "allowed")
	says("Last allowed at", "as alice, with the groups", "a stale allow carries them until")
	hook.Set(fakehook.Broken)
	wantOutcome(t, p, token, "stale_allow")
	says("the call to the webhook failed", "HTTP 500", "a stale allow let them in")
	hook.Set(fakehook.Call.Deny)
	wantOutcome(t, p, token, "denied")
	says("Last allowed at", "the webhook denied it")
	if result := run(t, "", "explain", "--config", p.ConfigFile, "--user", "alice"); strings.Contains(result.Stdout, "carries them") {
		t.Errorf("a denied user is carried:\n%s", result.Stdout)
	}
}

func TestExplainSaysWhatItCannotKnow(t *testing.T) {
	t.Parallel()
	hook := fakehook.Start(t, fakehook.Options{}, fakehook.Healthy)
	p := serve(t, withSocket(hook.URL, "deadline: 20s", "refuse: [{user: mallory}]"))
	wantOutcome(t, p, "bad-"+marker, "denied")
	expect(t, run(t, "bad-"+marker, "explain", "--config", p.ConfigFile, "--token-stdin"), 0, "No allow is known", "the webhook denied it")
	expect(t, run(t, "bad-"+marker, "explain", "--config", p.ConfigFile, "--token-stdin", "-o", "json"), 0, `"outcome": "denied"`)
	expect(t, run(t, "", "explain", "--config", p.ConfigFile, "--user", marker), 0, "never allowed has no user name")
	expect(t, run(t, "", "explain", "--config", p.ConfigFile, "--user", "mallory"), 0, "a refuse rule in the config matches")
	expect(t, run(t, "", "explain", "--config", p.ConfigFile), 2, "--user")

	open, err := harness.Post(t.Context(), harness.NewClient(nil), p.AdminURL+"/explain", []byte(`{"user":"alice"}`))
	if err != nil || open.Code != http.StatusNotFound {
		t.Errorf("the admin address answers %v, %v", open, err)
	}
}
