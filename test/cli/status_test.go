package cli

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/breakwater/breakwater/test/internal/fakehook"
	"github.com/breakwater/breakwater/test/internal/harness"
)

type statusJSON struct {
	Verdicts []struct{ Webhook, Trouble string }
	harness.Status
}

// status also holds one webhook's report to a terminal of 24 lines by 80 columns.
func status(t *testing.T, p *harness.Proxy) harness.Result {
	t.Helper()
	result := run(t, "", "status", "--config", p.ConfigFile)
	lines := strings.Split(strings.TrimSpace(result.Stdout), "\n")
	rows := 0
	for _, line := range lines {
		rows += max(1, (len(line)+79)/80)
	}
	if rows > 24 {
		t.Errorf("%d rows do not fit one screen:\n%s", rows, result.Stdout)
	}
	return result
}

func TestStatusOfAHealthyWebhook(t *testing.T) {
	t.Parallel()
	hook := fakehook.Start(t, fakehook.Options{}, fakehook.Healthy)
	p := serve(t, withSocket(hook.URL, "deadline: 20s"))
	expect(t, status(t, p), 0, "test: OK, but idle")
	wantOutcome(t, p, "good-"+marker, "allowed")
	wantOutcome(t, p, "bad-"+marker, "denied")
	expect(t, status(t, p), 0, "test: OK 2 reviews", "If the webhook died now", "no canary", "no state.dir", "No peer")
	expect(t, run(t, "", "status", "--config", p.ConfigFile, "--details"), 0, "0 in use, peak 1; limit 8, up to 256", "1 allow, 1 denial", "known closed", "doubtful closed")

	result := run(t, "", "status", "--address", p.AdminURL, "-o", "json")
	var got statusJSON
	if err := json.Unmarshal([]byte(result.Stdout), &got); err != nil || len(got.Verdicts) != 1 {
		t.Fatalf("%v in %+v", err, result)
	}
	if got.Verdicts[0].Trouble != "none" || got.Webhooks[0].Cache.Allows != 1 {
		t.Errorf("got %+v", got)
	}
}

func TestStatusBlamesAWebhookThatFails(t *testing.T) {
	t.Parallel()
	hook := fakehook.Start(t, fakehook.Options{}, fakehook.Healthy)
	p := serve(t, withSocket(hook.URL, "deadline: 20s", "cache: {allowTTL: 1ms}"))
	wantOutcome(t, p, "good-"+marker, "allowed")
	hook.Set(fakehook.Broken)
	harness.Eventually(t, "a stale answer", func() bool { return p.Token("good-"+marker).Outcome == "stale_allow" })
	// Bad tokens arrive in an outage too, and must not take the blame for it.
	for i := range 100 {
		p.Token(fmt.Sprint("bad-", marker, i))
	}
	expect(t, status(t, p), 0, "test: THE WEBHOOK", "They start to run out in", "breakwater doctor")
	hook.Close()
	harness.Eventually(t, "a refused connection", func() bool {
		p.Token("good-" + marker)
		return p.Status().Webhooks[0].Condition("Connects").Reason == "ConnectionRefused"
	})
	expect(t, status(t, p), 0, "test: THE WEBHOOK", hook.Address+" refused the connection")
}

func TestStatusBlamesAFloodThatStalls(t *testing.T) {
	t.Parallel()
	hook := fakehook.Start(t, fakehook.Options{}, func(c fakehook.Call) fakehook.Reply {
		if strings.HasPrefix(c.Token, "good-") {
			return fakehook.Healthy(c)
		}
		return fakehook.Hung(c)
	})
	p := serve(t, withSocket(hook.URL, "deadline: 2s", "cache: {allowTTL: 1ms}"))
	wantOutcome(t, p, "good-alice", "allowed")
	var flood sync.WaitGroup
	for i := range 60 {
		flood.Go(func() { p.Token(harness.ServiceAccountJWT(fmt.Sprint(marker, i))) })
	}
	flood.Wait()
	wantOutcome(t, p, "good-alice", "allowed")
	expect(t, status(t, p), 0, "test: A FLOOD of bad tokens", "Known users are being served", "refuse rule")
}

func TestStatusBlamesOurLimits(t *testing.T) {
	t.Parallel()
	hook := fakehook.Start(t, fakehook.Options{}, fakehook.Healthy)
	p := serve(t, withSocket(hook.URL, "deadline: 20s", "limits: {maxPerSecond: 0.001}"))
	wantOutcome(t, p, "good-alice", "allowed")
	for i := range 40 {
		wantOutcome(t, p, fmt.Sprint("good-", i), "rate_limited")
	}
	expect(t, status(t, p), 0, "test: TOO MUCH LOAD", "40 reviews did not get a turn", "maxPerSecond")
}

func TestStatusReportsWhatWasObserved(t *testing.T) {
	t.Parallel()
	hook := fakehook.Start(t, fakehook.Options{}, fakehook.Healthy)
	p := serve(t, withSocket(hook.URL, "mode: observe", "deadline: 20s", "cache: {allowTTL: 1h}"))
	for n := range 4 {
		wantOutcome(t, p, "good-"+marker, "forwarded")
		harness.Eventually(t, "the review to be counted", func() bool { return p.Metric("breakwater_observed_total", "event=review") == float64(n+1) })
	}
	expect(t, status(t, p), 0, "nothing is protected yet", "TOO EARLY", "Nobody would stay in", "Set mode: enforce")
	expect(t, run(t, "", "status", "--config", p.ConfigFile, "--details"), 0, "Of 4 reviews observed", "3 75.0% would have come from the cache")
}

func TestStatusWorksWhileTheConfigIsBroken(t *testing.T) {
	t.Parallel()
	hook := fakehook.Start(t, fakehook.Options{}, fakehook.Healthy)
	config := withSocket(hook.URL)
	p := serve(t, config)
	p.Write(harness.Files{harness.ConfigName: []byte(config.YAML() + "  deadline: 3\n")})
	harness.Eventually(t, "the reload to fail", func() bool { return !p.Status().Reload.OK })
	expect(t, status(t, p), 0, "RELOAD FAILED", "(3) has no unit", "best guess")

	// With the socket out of reach, as it is without root, the address will do.
	elsewhere := configFile(t, "admin: {socket: gone.sock, address: "+strings.TrimPrefix(p.AdminURL, "http://")+"}", nil)
	expect(t, run(t, "", "status", "--config", elsewhere), 0, "RELOAD FAILED")
}

func TestStatusOfSomethingElse(t *testing.T) {
	t.Parallel()
	answering := func(code int, body string) string {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(code)
			fmt.Fprint(w, body)
		}))
		t.Cleanup(server.Close)
		return server.URL
	}
	expect(t, run(t, "", "status", "--address", answering(404, marker)), 1, "HTTP 404")
	expect(t, run(t, "", "status", "--address", answering(200, "{}")), 1, "did not answer as Breakwater does")

	const evil = `"\u001b]0;x\u0007\u009b\u202e\r"`
	hostile := answering(200, strings.ReplaceAll(`{"version":E,"reload":{"error":E},"webhooks":[{"name":E,"mode":E,"upstream":E,"path":E,
		"conditions":[{"type":E,"status":E,"reason":E,"message":E}],"lanes":[{"kind":E,"flow":E,"circuit":E}]}]}`, "E", evil))
	expect(t, run(t, "", "status", "--address", hostile, "--details"), 0, `\x1b]0;x`)
	expect(t, run(t, "", "status", "--address", hostile, "-o", "json"), 0, `\u009b\u202e`)
}

func TestWatchOutlastsARestart(t *testing.T) {
	t.Parallel()
	hook := fakehook.Start(t, fakehook.Options{}, fakehook.Healthy)
	config := withSocket(hook.URL, "deadline: 20s")
	p := serve(t, config)
	binary, err := harness.Binary()
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 3*harness.Patience)
	defer cancel()
	watch := exec.CommandContext(ctx, binary, "status", "--config", p.ConfigFile, "--watch", "--interval", "50ms", "-o", "json")
	pipe, err := watch.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	watch.Stderr = watch.Stdout
	if err := watch.Start(); err != nil {
		t.Fatal(err)
	}
	lines := bufio.NewScanner(pipe)
	await := func(phrase string) {
		t.Helper()
		for lines.Scan() {
			if strings.Contains(lines.Text(), phrase) {
				return
			}
		}
		t.Fatalf("the watch ended before %s", phrase)
	}
	await(`"trouble":"idle"`)
	if err := p.Stop(); err != nil {
		t.Fatal(err)
	}
	await("nothing listens there")
	wantOutcome(t, harness.Start(t, harness.Options{Dir: p.Dir, Config: config.YAML()}), "good-alice", "allowed")
	await(`"trouble":"none"`)
	if err := watch.Process.Signal(os.Interrupt); err != nil {
		t.Fatal(err)
	}
	if err := watch.Wait(); err != nil {
		t.Errorf("after Ctrl-C: %v", err)
	}
}
