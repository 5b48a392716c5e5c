package blackbox

import (
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/breakwater/breakwater/test/internal/fakehook"
	"github.com/breakwater/breakwater/test/internal/harness"
)

// stateful are options that keep allows, and an admin socket, from one start to
// the next.
func stateful(t *testing.T, hook *fakehook.Hook, settings ...string) harness.Options {
	t.Helper()
	// t.TempDir has the test's name in it, and can be too long for a socket.
	dir, err := os.MkdirTemp("", "breakwater")
	check(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	config := harness.Simple(hook.URL, append(settings, patient, noBreaker)...)
	config.State, config.Admin = "dir: state", "socket: admin.sock"
	return harness.Options{Dir: dir, Config: config.YAML()}
}

func stateFile(options harness.Options) string { return filepath.Join(options.Dir, "state", "allows") }

func permissions(t *testing.T, path string) os.FileMode {
	t.Helper()
	info, err := os.Stat(path)
	check(t, err)
	return info.Mode().Perm()
}

func TestAllowsSurviveARestartForStaleUseOnly(t *testing.T) {
	t.Parallel()
	hook := healthyHook(t)
	options := stateful(t, hook, "cache: {allowTTL: 1h}")
	p := harness.Start(t, options)
	wantAll(t, send(t.Context(), p, "/", tokenReviews("good", 2)...), "allowed")
	check(t, p.Stop())
	equal(t, "the folder's mode", permissions(t, filepath.Dir(stateFile(options))), 0o700)
	equal(t, "the file's mode", permissions(t, stateFile(options)), 0o600)

	hook.Set(fakehook.Broken)
	p = harness.Start(t, options)
	equal(t, "user", want(t, p.Token("good-0"), "stale_allow").User(), "0")
	want(t, p.Token("good-stranger"), "upstream_error")
	equal(t, "rank", p.Metric("breakwater_reviews_total", "flow=known"), 1)
	hook.Set(fakehook.Call.Deny)
	want(t, p.Token("good-1"), "denied")
}

func TestDamagedStateGivesAWarningAndAColdStart(t *testing.T) {
	t.Parallel()
	for name, damage := range map[string]func([]byte) []byte{
		"empty":       func([]byte) []byte { return nil },
		"cut short":   func(data []byte) []byte { return data[:len(data)-1] },
		"one bit":     func(data []byte) []byte { data[len(data)/2] ^= 1; return data },
		"another use": func([]byte) []byte { return []byte("not a state file\n") },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			hook := healthyHook(t)
			options := stateful(t, hook)
			p := harness.Start(t, options)
			want(t, p.Token("good-alice"), "allowed")
			check(t, p.Stop())
			data, err := os.ReadFile(stateFile(options))
			check(t, err)
			check(t, os.WriteFile(stateFile(options), damage(data), 0o600))

			p = harness.Start(t, options)
			awaitLog(t, p, `"warn"`, "state")
			equal(t, "still in", standing(hook, p, "good-alice"), false)
			want(t, p.Token("good-alice"), "allowed")
			check(t, p.Stop())
			equal(t, "in after the next restart", standing(hook, harness.Start(t, options), "good-alice"), true)
		})
	}
}

func TestUnwritableStateGivesAWarningAndKeepsServing(t *testing.T) {
	t.Parallel()
	options := stateful(t, healthyHook(t))
	// A folder in the file's place stops even root, which modes do not.
	options.Files = harness.Files{"state/allows/in-the-way": nil}
	p := harness.Start(t, options)
	want(t, p.Token("good-alice"), "allowed")
	want(t, p.Token("good-bob"), "allowed")
	harness.Eventually(t, "the save at the start has failed", func() bool { return p.Metric("breakwater_state_saves_total") > 0 })
	failures := p.Metric("breakwater_state_saves_total", "result=failure")
	if purge(t, p, `{"user":"alice"}`).StateError == "" {
		t.Error("the purge did not say that the state file was not written")
	}
	equal(t, "failed saves", p.Metric("breakwater_state_saves_total", "result=failure"), failures+1)
	want(t, p.Token("good-bob"), "cached_allow")
	check(t, p.Stop())
	awaitLog(t, p, `"warn"`, "state")
}

func TestStateFolderThatOthersCanWriteIsRefused(t *testing.T) {
	t.Parallel()
	options := stateful(t, healthyHook(t))
	dir := filepath.Dir(stateFile(options))
	check(t, os.Mkdir(dir, 0o700))
	check(t, os.Chmod(dir, 0o777))
	check(t, harness.Files{harness.ConfigName: []byte(options.Config)}.Write(options.Dir))
	got := harness.Run(t, "", "serve", "--config", filepath.Join(options.Dir, harness.ConfigName))
	equal(t, "exit code", got.Code, 1)
	contains(t, "the message", got.Stderr, dir)
}

func TestTimedSaveSurvivesAKill(t *testing.T) {
	t.Parallel()
	hook := healthyHook(t)
	options := stateful(t, hook)
	p := harness.Start(t, options)
	harness.Eventually(t, "the save at the start is done", func() bool { return p.Metric("breakwater_state_saves_total") > 0 })
	saves := p.Metric("breakwater_state_saves_total")
	want(t, p.Token("good-alice"), "allowed")
	if !harness.Poll(2*harness.Patience, func() bool {
		time.Sleep(500 * time.Millisecond)
		return p.Metric("breakwater_state_saves_total") > saves
	}) {
		t.Fatal("the state was never saved")
	}
	p.Kill()
	equal(t, "still in", standing(hook, harness.Start(t, options), "good-alice"), true)
}

func TestKillDuringSavesLeavesAWholeFile(t *testing.T) {
	t.Parallel()
	hook := healthyHook(t)
	options := stateful(t, hook)
	p := harness.Start(t, options)
	for _, review := range tokenReviews("good", 300) {
		want(t, p.Post("/", review), "allowed")
	}
	for range 5 {
		// Each purge is a save, so one is nearly always under way.
		client := socketClient(p)
		stop := repeatedly(t, 2, 0, func(int) { _, _ = harness.Post(t.Context(), client, purgeURL, []byte(`{"user":"nobody"}`)) })
		harness.Eventually(t, "saves are under way", func() bool { return p.Metric("breakwater_state_saves_total") >= 3 })
		p.Kill()
		stop()
		p = harness.Start(t, options)
		equal(t, "allows restored", p.Status().Webhooks[0].Cache.Allows, 300)
	}
	left, err := os.ReadDir(filepath.Dir(stateFile(options)))
	check(t, err)
	if len(left) > 2 {
		t.Errorf("the kills left files behind: %v", left)
	}
}

func TestColdStartWithThousandsOfTokensStaysWithinTheCap(t *testing.T) {
	t.Parallel()
	const tokens, clients = 5000, 250
	hook := fakehook.Start(t, fakehook.Options{}, slowly(time.Millisecond))
	options := stateful(t, hook, "limits: {maxConcurrent: 13}", "cache: {allowTTL: 10m}")
	p := harness.Start(t, options)
	var group sync.WaitGroup
	for client := range clients {
		group.Go(func() {
			for n := client; n < tokens && !t.Failed(); n += clients {
				if !harness.Poll(harness.Patience, func() bool { return p.Token(fmt.Sprint("good-", n)).User() != "" }) {
					t.Errorf("token %d never got in", n)
				}
			}
		})
	}
	group.Wait()
	equal(t, "calls", hook.Calls(), tokens)
	if hook.Peak() > 13 {
		t.Errorf("the webhook had %d calls at once", hook.Peak())
	}
	check(t, p.Stop())
	equal(t, "allows restored", harness.Start(t, options).Status().Webhooks[0].Cache.Allows, tokens)
	equal(t, "calls after the restart", hook.Calls(), tokens)
}
