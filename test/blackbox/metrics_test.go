package blackbox

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/breakwater/breakwater/test/internal/certs"
	"github.com/breakwater/breakwater/test/internal/fakehook"
	"github.com/breakwater/breakwater/test/internal/group"
	"github.com/breakwater/breakwater/test/internal/harness"
)

// documented reads the table under a heading of docs/monitoring.md, by its first column.
func documented(t *testing.T, heading string) map[string][]string {
	t.Helper()
	_, section, _ := strings.Cut(readDoc(t, "monitoring.md"), "\n## "+heading+"\n")
	section, _, _ = strings.Cut(section, "\n## ")
	rows := map[string][]string{}
	for line := range strings.Lines(section) {
		if strings.HasPrefix(line, "| `") {
			cells := strings.Split(line, "|")
			rows[quotedWords(cells[1])[0]] = cells[2:]
		}
	}
	if len(rows) == 0 {
		t.Fatalf("docs/monitoring.md has no table under %q", heading)
	}
	return rows
}

func quotedWords(text string) []string {
	var words []string
	for _, match := range regexp.MustCompile("`([^`]+)`").FindAllStringSubmatch(text, -1) {
		words = append(words, match[1])
	}
	return words
}

func TestMetricsAreThoseDocumented(t *testing.T) {
	t.Parallel()
	hook := healthyHook(t)
	options := secured(certs.NewCA("front"), harness.Config{State: "dir: state", Webhooks: []harness.Webhook{
		{Name: "enforced", URL: hook.URL, Settings: []string{"path: /a", patient, alwaysAsk}},
		{Name: "observed", URL: hook.URL, Upstream: "replicas: ['" + hook.Address + "']", Settings: []string{"path: /b", observe}},
	}})
	g := newGroup(t, 2)
	options.Config += fmt.Sprintf("peers: {address: %q, join: [%q], keyFile: %s}\n", g.Addresses[0], g.Addresses[1], group.KeyFile)
	maps.Copy(options.Files, group.Keys(g.Key))
	harness.Start(t, g.Options(1, harness.Simple(hook.URL)))
	p := harness.Start(t, options)
	awaitMetric(t, p, 1, "breakwater_peer_config_differs")
	for _, script := range []fakehook.Script{fakehook.Healthy, fakehook.Broken} {
		hook.Set(script)
		for _, path := range []string{"/a/from-a-request", "/b", "/from-a-request"} {
			for _, review := range [][]byte{
				harness.TokenReview("good-alice"), harness.AccessReview("alice"), harness.AdmissionReview("uid", 1),
				[]byte(`{"kind":"FromARequest"}`), nil,
			} {
				p.Post(path, review)
			}
		}
	}

	rows := documented(t, "Metrics")
	values := map[string][]string{"outcome": slices.Collect(maps.Keys(documented(t, "Outcomes")))}
	values["cause"] = values["outcome"]
	for label, cells := range documented(t, "Labels") {
		values[label] = quotedWords(cells[0])
	}
	values["webhook"] = []string{"enforced", "observed", ""}
	values["peer"] = g.Addresses
	values["replica"] = []string{hook.Address}

	metrics := p.Metrics()
	for name := range rows {
		if metrics[name] == nil {
			t.Errorf("%s is documented but not served", name)
		}
	}
	for name, family := range metrics {
		if strings.HasPrefix(name, "go_") || strings.HasPrefix(name, "process_") {
			continue
		}
		row := rows[name]
		if row == nil {
			t.Errorf("%s is served but not documented", name)
			continue
		}
		equal(t, name+"'s type", strings.ToLower(family.GetType().String()), strings.TrimSpace(row[0]))
		for _, series := range family.GetMetric() {
			var labels []string
			for _, pair := range series.GetLabel() {
				label, value := pair.GetName(), pair.GetValue()
				labels = append(labels, label)
				if label != "version" && label != "fingerprint" && !slices.Contains(values[label], value) && !slices.Contains(quotedWords(row[2]), value) {
					t.Errorf("%s has the undocumented label %s=%q", name, label, value)
				}
			}
			equal(t, name+"'s labels", strings.Join(labels, " "), strings.Join(slices.Sorted(slices.Values(quotedWords(row[1]))), " "))
		}
	}
}
