package config

import (
	"errors"
	"strings"
	"testing"
)

const onNode1 = `
listen: {address: 127.0.0.1:9440}
peers: {address: 10.0.0.1:9442, join: [10.0.0.2:9442], keyFile: peers.key}
webhooks:
- {name: a, upstream: {url: "https://10.0.0.1:5000", identity: legacy}, refuse: [{user: x}, {prefix: y}]}
- {name: b, path: /b, upstream: {kubeconfig: b.kubeconfig}}`

func TestFingerprintIgnoresTheNodeAndTheSpelling(t *testing.T) {
	other, err := Parse("/srv/bw/config.yaml", []byte(`# the same, on another node
webhooks:
- {upstream: {kubeconfig: /srv/bw/b.kubeconfig, attempts: 5}, path: /b/, name: b, deadline: auto, refuse: []}
- {name: a, upstream: {url: "https://10.0.0.2:5000", identity: legacy}, refuse: [{prefix: y}, {user: x}], cache: {allowTTL: 60s}}
admin: {address: 10.0.0.2:9441}
peers: {address: ":9442", join: [10.0.0.1:9442, 10.0.0.2:9442], keyFile: ./peers.key}
listen: {address: 127.0.0.2:9440}`))
	if err != nil {
		t.Fatal(err)
	}
	wantEqual(t, other.Fingerprint(), mustParse(t, onNode1).Fingerprint())
}

func TestAChangeShowsInFingerprintAndDiff(t *testing.T) {
	before := mustParse(t, onNode1)
	wantEqual(t, Diff(before, before), nil)
	for _, c := range []struct {
		old, new string
		want     []Key
	}{
		{"{user: x}, {prefix: y}", "{user: y}, {prefix: x}", []Key{"webhooks[a].refuse"}},
		{"{user: x}, ", "", []Key{"webhooks[a].refuse"}},
		{"name: b,", "name: b, deadline: 3s,", []Key{"webhooks[b].deadline"}},
		{"name: b,", "name: b, cache: {staleAfter: 0s},", []Key{"webhooks[b].cache.staleAfter"}},
		{"name: b,", "name: c,", []Key{"webhooks[b]", "webhooks[c]"}},
		{"b.kubeconfig", "c.kubeconfig", []Key{"webhooks[b].upstream.kubeconfig"}},
		{"listen:", "log: {format: console}\nstate: {dir: s}\nlisten:", []Key{"log.format", "state.dir"}},
	} {
		after := mustParse(t, strings.Replace(onNode1, c.old, c.new, 1))
		wantEqual(t, Diff(before, after), c.want)
		if before.Fingerprint() == after.Fingerprint() {
			t.Errorf("%s has the same fingerprint", c.new)
		}
	}
}

func TestRedactedQuotesNothing(t *testing.T) {
	for text, want := range map[string]string{
		minimal + "  refuse: [{SECRET: x, user: y}]": "f.yaml:3:13: webhooks[0].refuse[0] has a mistake",
		minimal + "  mode: SECRET":                   "f.yaml:3:9: webhooks[0].mode has a mistake",
		minimal + "  refuse: [{user: *SECRET}]":      "f.yaml:3:19: the file has a mistake",
		minimal + "  cache: {SECRET: 1, SECRET: 2}":  "f.yaml:3:11: webhooks[0].cache has a mistake\nf.yaml:3:22: webhooks[0].cache has a mistake",
	} {
		_, err := Parse("f.yaml", []byte(text))
		problems, _ := errors.AsType[Problems](err)
		wantEqual(t, problems.Redacted(), want)
	}
}
