package blackbox

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/breakwater/breakwater/test/internal/fakehook"
	"github.com/breakwater/breakwater/test/internal/harness"
)

// awaitTrail waits for the lines of an audit file, each given as "event user cause origin".
func awaitTrail(t *testing.T, file string, want ...string) {
	t.Helper()
	var text []byte
	harness.Eventually(t, "the audit lines", func() bool {
		text, _ = os.ReadFile(file)
		return strings.Count(string(text), "\n") >= len(want)
	})
	var got []string
	for line := range strings.Lines(string(text)) {
		var l struct{ Event, User, Cause, Origin string }
		if err := json.Unmarshal([]byte(line), &l); err != nil || strings.Contains(line, "good-") {
			t.Fatalf("%v, or a token, in %s", err, line)
		}
		got = append(got, strings.Join(strings.Fields(fmt.Sprintln(l.Event, l.User, l.Cause, l.Origin)), " "))
	}
	equal(t, filepath.Base(file), strings.Join(got, "; "), strings.Join(want, "; "))
}

func TestTheAuditTrailFollowsAnIncident(t *testing.T) {
	t.Parallel()
	hook := healthyHook(t)
	rules := fmt.Sprintf("refuse: [{user: mallory}, {tokenSHA256: %x}, {prefix: junk-}]", sha256.Sum256([]byte("good-stolen")))
	config := harness.Simple(hook.URL, patient, alwaysAsk, rules)
	config.State, config.Admin = "dir: state", "socket: admin.sock"
	dir, err := os.MkdirTemp("", "bw") // t.TempDir is too long for a socket
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	options, file := harness.Options{Dir: dir, Config: config.YAML() + "audit: {file: audit.log}\n"}, filepath.Join(dir, "audit.log")
	p := harness.Start(t, options)
	for _, token := range []string{"good-alice", "good-bob", "good-mallory", "good-stolen", "junk-1"} {
		p.Token(token)
	}
	hook.Set(fakehook.Call.Deny)
	p.Token("good-bob")
	hook.Set(fakehook.Broken)
	p.Token("good-alice")
	awaitTrail(t, file, "refusal mallory", "refusal", "revocation bob process", "stale_allow alice upstream_error process")

	if err := os.Rename(file, file+".1"); err != nil {
		t.Fatal(err)
	}
	harness.Run(t, "", "purge", "--config", p.ConfigFile, "--user", "carol")
	if err := p.Stop(); err != nil {
		t.Fatal(err)
	}
	p = harness.Start(t, options)
	p.Token("good-alice")
	awaitTrail(t, file, "purge carol", "stale_allow alice upstream_error disk")

	p.Write(harness.Files{harness.ConfigName: []byte(config.YAML() + "audit: {file: missing/audit.log}\n")})
	harness.Eventually(t, "a lost line", func() bool {
		equal(t, "the outcome", p.Token("good-alice").Outcome, "stale_allow")
		return p.Metric("breakwater_audit_lines_total", "result=lost") > 0
	})
	if screen := harness.Run(t, "", "status", "--config", p.ConfigFile).Stdout; !strings.Contains(screen, "AUDIT: ") {
		t.Errorf("status does not tell of it:\n%s", screen)
	}
}
