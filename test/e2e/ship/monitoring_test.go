package ship

import (
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/breakwater/breakwater/test/internal/certs"
	"github.com/breakwater/breakwater/test/internal/fakehook"
	"github.com/breakwater/breakwater/test/internal/group"
	"github.com/breakwater/breakwater/test/internal/harness"
	"github.com/breakwater/breakwater/test/internal/tools"
)

type alert struct {
	Alert, Expr string
	Annotations struct {
		Runbook string `json:"runbook_url" yaml:"runbook_url"`
	}
}

func alerts(t *testing.T) []alert {
	t.Helper()
	return decode[struct{ Groups []struct{ Rules []alert } }](t, read(t, inCheckout(t, "deploy/monitoring/alerts.yaml"))).Groups[0].Rules
}

func TestEachAlertHasAUnitTestAndARunbookEntry(t *testing.T) {
	t.Parallel()
	dir := inCheckout(t, "deploy/monitoring")
	run(t, dir, "promtool", "check", "config", "prometheus.yaml")
	run(t, dir, "promtool", "test", "rules", "alerts_test.yaml")
	tests, runbook := read(t, dir+"/alerts_test.yaml"), read(t, inCheckout(t, "docs/runbook.md"))
	for _, rule := range alerts(t) {
		if !regexp.MustCompile(`alertname: ` + rule.Alert + `\s+exp_alerts:`).MatchString(tests) {
			t.Errorf("no unit test sees %s fire", rule.Alert)
		}
		if !strings.Contains(runbook, "\n## "+rule.Alert+"\n") || !strings.HasSuffix(rule.Annotations.Runbook, "/docs/runbook.md#"+strings.ToLower(rule.Alert)) {
			t.Errorf("%s does not lead to an entry in the runbook", rule.Alert)
		}
	}
}

// troubledProxy has everything wrong that an alert looks for. The troubles last
// for as long as traffic is called.
func troubledProxy(t *testing.T) (proxy *harness.Proxy, traffic func()) {
	t.Helper()
	healthy := fakehook.Start(t, fakehook.Options{}, fakehook.Healthy)
	failing := fakehook.Start(t, fakehook.Options{}, fakehook.Healthy)
	denying := fakehook.Start(t, fakehook.Options{}, fakehook.Healthy)
	dir := get(os.MkdirTemp("", "bw"))(t) // t.TempDir is too long for a socket
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	ca := certs.NewCA("serving")
	expiring := ca.Issue(certs.Spec{Name: "serving", Hosts: []string{"127.0.0.1"}, NotAfter: time.Now().Add(24 * time.Hour)})
	g := get(group.New(3))(t) // the second has another config, and the third never starts
	t.Cleanup(g.Remove)
	harness.Start(t, g.Options(1, harness.Simple(healthy.URL)))
	peers := fmt.Sprintf("peers: {address: %q, join: [%q, %q], keyFile: peers.key}\n", g.Addresses[0], g.Addresses[1], g.Addresses[2])
	proxy = harness.Start(t, harness.Options{
		Dir:   dir,
		TLS:   ca.ClientConfig(nil),
		Files: harness.Files{"tls.crt": expiring.CertPEM, "tls.key": expiring.KeyPEM, "peers.key": group.Keys(g.Key)[group.KeyFile]},
		Config: harness.Config{Listen: "tls: {certFile: tls.crt, keyFile: tls.key}", Admin: "socket: admin.sock", State: "dir: state", Webhooks: []harness.Webhook{
			{Name: "failing", URL: failing.URL, Settings: []string{"path: /failing", "cache: {allowTTL: 100ms, staleFor: 4m}", "breaker: {failures: 1}"}},
			{Name: "denying", URL: denying.URL, Settings: []string{"path: /denying"}},
			{Name: "cramped", URL: healthy.URL, Settings: []string{"path: /cramped", "cache: {maxAllows: 1}"}},
			{Name: "paced", URL: healthy.URL, Settings: []string{"path: /paced", "limits: {maxPerSecond: 0.01}"}},
			{Name: "replicated", URL: healthy.URL, Upstream: fmt.Sprintf("replicas: [%q, %q]", healthy.Address, failing.Address), Settings: []string{"path: /replicated"}},
			{Name: "healthy", URL: healthy.URL, Settings: []string{"path: /healthy"}},
			{Name: "observed", URL: healthy.URL, Settings: []string{"path: /observed", "mode: observe"}},
			{Name: "idle", URL: healthy.URL, Settings: []string{"path: /idle"}},
		}}.YAML() + peers + "audit: {file: missing/audit.log}\n",
	})
	for _, path := range []string{"/failing", "/denying"} {
		for _, user := range []string{"alice", "first", "second", "third"} {
			if reply := proxy.Post(path, harness.TokenReview("good-"+user)); reply.User() != user {
				t.Fatalf("got %v", reply)
			}
		}
	}
	check(t, os.Rename(dir+"/state", dir+"/moved"))
	proxy.Write(harness.Files{"state": []byte("not a folder")})
	denying.Set(fakehook.Call.Deny)
	failing.Set(fakehook.Broken)
	proxy.Write(harness.Files{harness.ConfigName: []byte("not a config")})
	distrustful, logins := harness.NewClient(certs.NewCA("another").ClientConfig(nil)), 0
	return proxy, func() {
		logins++
		harness.Run(t, "", "purge", "--socket", dir+"/admin.sock", "--user", "nobody") // a line for the audit trail
		for _, path := range []string{"/failing", "/denying", "/cramped", "/replicated"} {
			proxy.Post(path, harness.TokenReview(fmt.Sprint("good-login", logins)))
		}
		proxy.Post("/failing", harness.AccessReview("alice"))
		if _, err := harness.Post(t.Context(), distrustful, proxy.URL, nil); err == nil {
			t.Fatal("a caller that trusts another CA got through")
		}
		for _, path := range []string{"/failing", "/paced", "/healthy", "/observed"} {
			proxy.Post(path, harness.TokenReview("good-alice"))
		}
		proxy.Post("/paced", harness.TokenReview("good-bob"))
	}
}

// startPrometheus runs the example config with other targets and a faster
// clock. query returns how many series an expression has now.
func startPrometheus(t *testing.T, targets ...string) (query func(string) int) {
	t.Helper()
	dir, address := t.TempDir(), get(tools.ReserveAddress())(t)
	check(t, harness.Files{
		"alerts.yaml": []byte(read(t, inCheckout(t, "deploy/monitoring/alerts.yaml"))),
		"prometheus.yaml": []byte(replace(t, read(t, inCheckout(t, "deploy/monitoring/prometheus.yaml")),
			"15s", "1s", `"192.0.2.11:9441", "192.0.2.12:9441", "192.0.2.13:9441"`, strings.Join(targets, ", "))),
	}.Write(dir))
	process := get(tools.Start(dir, "prometheus", "--config.file=prometheus.yaml", "--storage.tsdb.path=data", "--web.listen-address="+address))(t)
	t.Cleanup(process.Kill)
	check(t, process.Await(t.Context(), answers("http://"+address+"/-/ready")))
	client := harness.NewClient(nil)
	t.Cleanup(client.CloseIdleConnections)
	return func(expr string) int {
		reply := get(harness.Get(client, "http://"+address+"/api/v1/query?query="+url.QueryEscape(expr)))(t)
		var body struct {
			Status string
			Data   struct{ Result []json.RawMessage }
		}
		if err := json.Unmarshal(reply.Body, &body); err != nil || body.Status != "success" {
			t.Fatalf("%s: %v", expr, reply)
		}
		return len(body.Data.Result)
	}
}

func dashboardQueries(t *testing.T) (queries []string) {
	t.Helper()
	var dashboard struct {
		Panels []struct {
			Type, Title string
			Targets     []struct{ Expr string }
		}
		Templating struct {
			List []struct{ Type, Query string }
		}
	}
	check(t, json.Unmarshal([]byte(read(t, inCheckout(t, "deploy/monitoring/dashboard.json"))), &dashboard))
	all := strings.NewReplacer("$instance", ".*", "$webhook", ".*", "$__rate_interval", "1m")
	for _, panel := range dashboard.Panels {
		if panel.Type != "row" && len(panel.Targets) == 0 {
			t.Errorf("%q has no query", panel.Title)
		}
		for _, target := range panel.Targets {
			queries = append(queries, all.Replace(target.Expr))
		}
	}
	for _, variable := range dashboard.Templating.List {
		if variable.Type == "query" {
			queries = append(queries, regexp.MustCompile(`^label_values\((\w+), (\w+)\)$`).ReplaceAllString(variable.Query, `$1{$2!=""}`))
		}
	}
	return queries
}

// A misspelt name or label is no error to Prometheus, only an empty result. So
// every query must have data, and every alert must become active.
func TestEveryQueryFindsDataOnARealPrometheus(t *testing.T) {
	t.Parallel()
	proxy, traffic := troubledProxy(t)
	down := fakehook.Start(t, fakehook.Options{}, fakehook.Broken).Address
	query := startPrometheus(t, strings.TrimPrefix(proxy.AdminURL, "http://"), down)

	empty := dashboardQueries(t)
	for _, rule := range alerts(t) {
		empty = append(empty, rule.Expr, fmt.Sprintf("ALERTS{alertname=%q}", rule.Alert))
	}
	empty = append(empty, regexp.MustCompile(`\b(breakwater|process|go)_\w+`).FindAllString(strings.Join(empty, " "), -1)...)
	slices.Sort(empty)
	empty = slices.Compact(empty)
	harness.Poll(3*harness.Patience, func() bool {
		traffic()
		for len(empty) > 0 && query(empty[0]) > 0 {
			empty = empty[1:]
		}
		return len(empty) == 0
	})
	for _, expr := range empty {
		if query(expr) == 0 {
			t.Errorf("no data for %s", expr)
		}
	}
}
