package cli

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/breakwater/breakwater/test/internal/certs"
	"github.com/breakwater/breakwater/test/internal/fakehook"
	"github.com/breakwater/breakwater/test/internal/harness"
)

const goodToken = "alice-" + marker

func always(status int, body string) fakehook.Script {
	return func(fakehook.Call) fakehook.Reply { return fakehook.Text(status, body) }
}

// denying allows the good token, and leaves the others to deny.
func denying(deny fakehook.Script) fakehook.Script {
	return func(c fakehook.Call) fakehook.Reply {
		if c.Token == goodToken {
			return c.Allow("alice")
		}
		return deny(c)
	}
}

const tokenV1 = "authentication.k8s.io/v1"

func allowAll(c fakehook.Call) fakehook.Reply { return c.Allow("anyone") }

// inV1 replies in v1, whichever version it was asked in.
func inV1(script fakehook.Script) fakehook.Script {
	return func(c fakehook.Call) fakehook.Reply {
		c.APIVersion = tokenV1
		return script(c)
	}
}

func onlyV1(script, otherwise fakehook.Script) fakehook.Script {
	return func(c fakehook.Call) fakehook.Reply {
		if c.APIVersion == tokenV1 {
			return script(c)
		}
		return otherwise(c)
	}
}

func TestDoctorLearnsHowAWebhookAnswers(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		script   fakehook.Script
		settings string
		upstream string
		args     string
		code     int
		want     []string
	}{
		"plain denial": {script: named, args: "--token-stdin --strict",
			want: []string{"ok tcp", "HTTP 200 and authenticated: false", `allowed as "alice"`, "Passed: 0 failures, 0 warnings"}},
		"no good token": {script: named, want: []string{"note good token none was tried"}},
		"status.error": {script: denying(always(200, `{"status":{"error":"no"}}`)), args: "--token-stdin",
			want: []string{"HTTP 200 and status.error"}},
		"listed status": {script: denying(always(403, "")), args: "--token-stdin", want: []string{"HTTP 403, which is in denyStatuses"}},
		"unlisted status": {script: denying(always(404, "")), args: "--token-stdin", code: 1,
			want: []string{"add 404 to upstream.denyStatuses"}},
		"denial by 500": {script: denying(always(500, "")), args: "--token-stdin", code: 1, want: []string{"cannot be told from an outage"}},
		"wrong path":    {script: always(404, ""), code: 1, want: []string{"HTTP 404 Not Found at /", "the upstream URL has no path"}},
		"not a webhook": {script: always(200, "<html>"), code: 1, want: []string{"not a JSON review"}},
		"throttled":     {script: always(429, ""), code: 1, want: []string{"maxPerSecond"}},
		"endless":       {script: always(200, strings.Repeat(" ", 2<<20)), code: 1, want: []string{"larger than 1 MiB"}},
		"hung":          {script: fakehook.Hung, args: "--timeout 2s", code: 1, want: []string{"no answer within 2s"}},
		"denies everyone": {script: func(c fakehook.Call) fakehook.Reply { return fakehook.Text(401, c.Token) }, args: "--token-stdin", code: 1,
			want: []string{"FAIL good token denied", "refuses our credentials"}},
		"allows everyone": {script: func(c fakehook.Call) fakehook.Reply { return c.Allow("\x1b[2J" + c.Token) }, args: "--token-stdin", code: 1,
			want: []string{"ALLOWED a made-up token", `"\x1b[2J[redacted]"`}},
		"slow": {script: func(c fakehook.Call) fakehook.Reply { return named(c).After(50 * time.Millisecond) },
			settings: "deadline: 10ms", args: "--token-stdin --strict", code: 1, want: []string{"past the deadline (10ms)", "0 failures, 2 warnings"}},
		"v1 only": {script: onlyV1(named, always(http.StatusBadRequest, "")), args: "--token-stdin", want: []string{"--authentication-token-webhook-version=v1;"}},
		"refused by a rule": {script: named, settings: "refuse: [{issuer: other}, {prefix: alice-}]", args: "--token-stdin", code: 1,
			want: []string{"refuse[1] matches it"}},
		"canary":        {script: named, settings: "canary: {tokenFile: good}", want: []string{`ok canary allowed as "alice"`}},
		"broken canary": {script: named, settings: "canary: {tokenFile: bad}", code: 1, want: []string{"FAIL canary denied"}},
		"authorizer that denies": {script: func(c fakehook.Call) fakehook.Reply { return c.Answer(`{"allowed":false,"denied":true}`) },
			args: "--review access --strict", want: []string{"ok access denied a made-up user"}},
		"slow, for an authorizer": {script: func(c fakehook.Call) fakehook.Reply { return c.Answer("{}").After(3100 * time.Millisecond) },
			settings: "deadline: auto", args: "--review access --strict", want: []string{"ok access had no opinion"}},
		"slow, on auto": {script: func(c fakehook.Call) fakehook.Reply { return named(c).After(3100 * time.Millisecond) },
			settings: "deadline: auto", args: "--token-stdin", want: []string{"WARN bad token", "until Breakwater has learnt"}},
		"open, replying in v1":   {script: inV1(allowAll), code: 1, want: []string{"ALLOWED a made-up token"}},
		"open, in v1 only":       {script: onlyV1(allowAll, always(400, "")), code: 1, want: []string{"ALLOWED a made-up token"}},
		"open, 404 but for v1":   {script: onlyV1(allowAll, always(404, "")), args: "--token-stdin", code: 1, want: []string{"ALLOWED a made-up token"}},
		"open, denying v1beta1":  {script: onlyV1(allowAll, fakehook.Call.Deny), args: "--token-stdin", code: 1, want: []string{"ALLOWED a made-up token"}},
		"sound, replying in v1":  {script: inV1(named), args: "--token-stdin", want: []string{"webhook-version=v1;", `allowed as "alice"`}},
		"always 500, and listed": {script: always(500, ""), upstream: "denyStatuses: [500]", code: 1, want: []string{"pipe a good token to --token-stdin"}},
		"admission":              {script: fakehook.Broken, args: "--review none", want: []string{"ok tcp", "a wrong path would go unseen", "Passed"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			hook := fakehook.Start(t, fakehook.Options{}, c.script)
			if c.settings == "" {
				c.settings = "deadline: 20s"
			}
			config := withSocket(hook.URL, c.settings)
			config.Webhooks[0].Upstream = c.upstream
			config.Shutdown = "timeout: 30s"
			file := configFile(t, config.YAML(), harness.Files{"good": []byte(goodToken + "\n"), "bad": []byte(marker)})
			expect(t, run(t, goodToken+"\n", append([]string{"doctor", "--config", file}, strings.Fields(c.args)...)...), c.code, c.want...)
		})
	}
}

func TestDoctorNamesTheStageThatFails(t *testing.T) {
	t.Parallel()
	ca := certs.NewCA("webhook")
	start := func(options fakehook.Options) *fakehook.Hook { return fakehook.Start(t, options, named) }
	expiring := func(in time.Duration) fakehook.Options {
		return fakehook.Options{Cert: ca.Issue(certs.Spec{Name: "hook", Hosts: []string{"127.0.0.1"}, NotAfter: time.Now().Add(in)})}
	}
	plain, secure := start(fakehook.Options{}), start(fakehook.Options{Cert: ca.Server()})
	const trusted = "tls: {caFile: ca.crt}"
	for name, c := range map[string]struct {
		webhook harness.Webhook
		code    int
		want    string
	}{
		"trusted":            {harness.Webhook{URL: secure.URL, Upstream: trusted}, 0, "ok tls"},
		"unknown authority":  {harness.Webhook{URL: secure.URL}, 1, "FAIL tls the certificate of " + secure.Address + " is not trusted"},
		"expired":            {harness.Webhook{URL: start(expiring(-time.Minute)).URL, Upstream: trusted}, 1, "has expired"},
		"expiring":           {harness.Webhook{URL: start(expiring(30 * time.Minute)).URL, Upstream: trusted}, 0, "WARN expiry the webhook's certificate expires"},
		"https to http":      {harness.Webhook{URL: "https://" + plain.Address}, 1, "does not speak TLS"},
		"http to https":      {harness.Webhook{URL: "http://" + secure.Address}, 1, "change the upstream URL to https"},
		"client certificate": {harness.Webhook{URL: start(fakehook.Options{Cert: ca.Server(), ClientCA: ca}).URL, Upstream: trusted}, 1, "client certificate"},
		"missing file":       {harness.Webhook{URL: secure.URL, Upstream: "tls: {caFile: gone.crt}"}, 1, "FAIL files"},
	} {
		t.Run(name, func(t *testing.T) {
			file := configFile(t, harness.Config{Webhooks: []harness.Webhook{c.webhook}}.YAML(), harness.Files{"ca.crt": ca.PEM})
			expect(t, run(t, "", "doctor", "--config", file), c.code, c.want)
		})
	}
}

func TestDoctorSendsATokenOnlyToItsWebhookAndReportsInJSON(t *testing.T) {
	t.Parallel()
	own, other := fakehook.Start(t, fakehook.Options{}, named), fakehook.Start(t, fakehook.Options{}, named)
	file := configFile(t, harness.Config{Webhooks: []harness.Webhook{
		{Name: "other", URL: other.URL, Settings: []string{"path: /other"}},
		{Name: "own", URL: own.URL},
	}}.YAML(), nil)
	expect(t, run(t, goodToken, "doctor", "--config", file, "--token-stdin", "--webhook", "own"), 0)
	if own.CallsFor(goodToken) != 1 || other.Calls() != 0 {
		t.Errorf("own webhook: %+v; the other: %+v", own.Stats(), other.Stats())
	}

	own.Close()
	result := run(t, "", "doctor", "--config", file, "-o", "json")
	var report struct {
		Passed   bool
		Findings []struct{ Subject, Check, Result, Remedy string }
	}
	if err := json.Unmarshal([]byte(result.Stdout), &report); err != nil || report.Passed || result.Code != 1 {
		t.Fatalf("%v in %+v", err, result)
	}
	if last := report.Findings[len(report.Findings)-1]; last.Subject != "webhook own" || last.Check != "tcp" || last.Result != "fail" || last.Remedy == "" {
		t.Errorf("got %+v", last)
	}
}
