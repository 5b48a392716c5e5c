package config

import "testing"

func TestLocate(t *testing.T) {
	source, err := parse(testFile, []byte(`listen: {tls: {certFile: tls, keyFile: tls.key}}
webhooks:
- {name: a, upstream: {kubeconfig: k}}
- {name: b, path: /b, upstream: {kubeconfig: k}, limits: {maxBodySize: 1Gi}}`))
	if err != nil {
		t.Fatal(err)
	}
	for message, want := range map[string]Key{
		"listen.tls: /etc/breakwater/tls with /etc/breakwater/tls.key: too short": "listen.tls.keyFile",
		"/etc/breakwater/tls.key does not match /etc/breakwater/tls":              "listen.tls.certFile",
		"listen.tls: expired":                           "listen.tls",
		`webhook "b": open /etc/breakwater/k`:           "webhooks[1].upstream.kubeconfig",
		`webhook "b": limits.maxBodySize is too much`:   "webhooks[1].limits.maxBodySize",
		`webhook "a": the upstream has credentials`:     "webhooks[0].upstream",
		"the caches do not fit in the process's memory": "",
	} {
		wantEqual(t, source.Locate(message).Key, want)
	}
}
