package cli

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/breakwater/breakwater/test/internal/fakehook"
	"github.com/breakwater/breakwater/test/internal/harness"
)

// named gives alice two tokens and bob one, none of which is part of a name.
func named(c fakehook.Call) fakehook.Reply {
	switch c.Token {
	case "alice-" + marker, "alice-2-" + marker:
		return c.Allow("alice")
	case "bob-" + marker:
		return c.Allow("bob")
	default:
		return c.Deny()
	}
}

func TestPurge(t *testing.T) {
	t.Parallel()
	const alice, alice2, bob, bad = "alice-" + marker, "alice-2-" + marker, "bob-" + marker, "bad-" + marker
	hook := fakehook.Start(t, fakehook.Options{}, named)
	p := serve(t, withSocket(hook.URL, "cache: {allowTTL: 1h, denyTTL: 1h}"))
	purge := func(stdin string, args ...string) harness.Result {
		return run(t, stdin, append([]string{"purge", "--config", p.ConfigFile}, args...)...)
	}
	for _, token := range []string{alice, alice2, bob, bad} {
		p.Token(token)
	}

	expect(t, purge("", "--user", "alicia"), 0, "Purged 0 allows", "nothing matched")
	expect(t, purge("", "--user", "Alice"), 0, "Purged 2 allows and 0 denials", "each other node", "kube-apiserver's own cache", "open watches")
	wantOutcome(t, p, alice, "allowed")
	wantOutcome(t, p, bob, "cached_allow")

	for _, typed := range []string{bob, bob + "\n", "\ufeff" + bob + "\r\n", "Bearer " + bob, `"` + bob + `"`} {
		expect(t, purge(typed, "--token-stdin"), 0, "Purged 1 allow and 0 denials")
		wantOutcome(t, p, bob, "allowed")
	}
	expect(t, purge("\n", "--token-stdin"), 1, "holds no token")
	expect(t, purge(alice+"\n"+bob, "--token-stdin"), 1, "more than one word")
	wantOutcome(t, p, alice, "cached_allow")

	expect(t, purge("", "--all"), 0, "Purged 2 allows and 1 denial")
	wantOutcome(t, p, bad, "denied")
}

func TestPurgeWorksWhileTheConfigIsBroken(t *testing.T) {
	t.Parallel()
	hook := fakehook.Start(t, fakehook.Options{}, fakehook.Healthy)
	config := withSocket(hook.URL, "cache: {allowTTL: 1h}")
	p := serve(t, config)

	wantOutcome(t, p, "good-alice", "allowed")
	p.Write(harness.Files{harness.ConfigName: []byte(config.YAML() + "  limits: {maxConc")})
	expect(t, run(t, "", "purge", "--config", p.ConfigFile, "--all"), 0, "is not valid", "Purged 1 allow")

	wantOutcome(t, p, "good-alice", "allowed")
	p.Write(harness.Files{harness.ConfigName: nil})
	expect(t, run(t, "", "purge", "--config", p.ConfigFile, "--all"), 1, "pass --socket")
	expect(t, run(t, "", "purge", "--socket", filepath.Join(p.Dir, "admin.sock"), "--all"), 0, "Purged 1 allow")
}

func TestPurgeFailsWhenARestartCouldUndoIt(t *testing.T) {
	t.Parallel()
	hook := fakehook.Start(t, fakehook.Options{}, fakehook.Healthy)
	config := withSocket(hook.URL)
	config.State = "dir: state"
	p := serve(t, config)
	wantOutcome(t, p, "good-alice", "allowed")
	// Nothing can replace or remove a folder that is not empty, not even root.
	if err := os.RemoveAll(filepath.Join(p.Dir, "state", "allows")); err != nil {
		t.Fatal(err)
	}
	p.Write(harness.Files{"state/allows/obstacle": nil})
	expect(t, run(t, "", "purge", "--config", p.ConfigFile, "--all"), 1, "Purged 1 allow", "a restart could bring the allows back")
}

func TestPurgeSaysWhatToDoWhenNothingRuns(t *testing.T) {
	t.Parallel()
	file := configFile(t, withSocket(unused(t)).YAML(), nil)
	expect(t, run(t, marker, "purge", "--config", file, "--token-stdin"), 1, "nothing listens there", "Nothing was purged", "state.dir")
}
