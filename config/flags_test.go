package config

import (
	"strings"
	"testing"
)

func TestFlagsMatchAFile(t *testing.T) {
	got, err := FromFlags(Flags{UpstreamKubeconfig: "/etc/hook.yaml", Listen: "[::1]:0", AdminListen: ":0", Insecure: true})
	if err != nil {
		t.Fatal(err)
	}
	want := mustParse(t, `
listen: {address: "[::1]:0", insecure: true}
admin: {address: ":0"}
webhooks: [{name: default, upstream: {kubeconfig: /etc/hook.yaml}}]`)
	want.File = ""
	wantEqual(t, got, want)
}

func TestFlagMistakesNameFlags(t *testing.T) {
	const hook = "http://127.0.0.1:5000"
	for flags, want := range map[Flags]string{
		{}: "give one of",
		{Upstream: hook, UpstreamKubeconfig: "k"}: "give one of",
		{Upstream: "https://a:SECRET@b"}:          "--upstream holds a user name or password",
		{Upstream: "null"}:                        "--upstream does not start with",
		{Upstream: hook, Listen: ":9440"}:         "or --insecure",
		{Upstream: hook, AdminListen: "9441"}:     "--admin-listen is not host:port",
	} {
		if _, err := FromFlags(flags); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "SECRET") {
			t.Errorf("%+v: got %v, want %q", flags, err, want)
		}
	}
}
