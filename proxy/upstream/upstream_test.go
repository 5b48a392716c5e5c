package upstream

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/breakwater/breakwater/config"
)

// exchange returns the requests that one Post made of a webhook that redirects.
func exchange(t *testing.T, connect func(DialFunc) *Client, route Route) []*http.Request {
	t.Helper()
	var seen []*http.Request
	c := connect(says("HTTP/1.1 307 Moved\r\nLocation: http://elsewhere.test/\r\nConnection: close\r\n\r\n", func(r *http.Request) { seen = append(seen, r) }))
	resp, err := c.Post(t.Context(), route, []byte("{}"), true)
	if err != nil {
		t.Fatal(err)
	}
	resp.Body.Close()
	return seen
}

func TestPostGoesToOnePlace(t *testing.T) {
	for address, want := range map[string]string{"http://hook.test": "/caller?timeout=30s", "http://hook.test/own": "/own?timeout=30s"} {
		seen := exchange(t, func(dial DialFunc) *Client { return newClient(t, address, dial) }, Route{Path: "/caller", Query: "timeout=30s"})
		if len(seen) != 1 || seen[0].RequestURI != want {
			t.Errorf("%s: requests %+v, want one for %s", address, seen, want)
		}
	}
}

func kubeconfig(t *testing.T, cluster, user string) config.Upstream {
	t.Helper()
	file := filepath.Join(t.TempDir(), "kubeconfig")
	text := fmt.Sprintf(`{apiVersion: v1, kind: Config, current-context: c, contexts: [{name: c, context: {cluster: k, user: u}}],
  clusters: [{name: k, cluster: {%s}}], users: [{name: u, user: {%s}}]}`, cluster, user)
	if err := os.WriteFile(file, []byte("# a kubeconfig\n"+text), 0o600); err != nil {
		t.Fatal(err)
	}
	return config.Upstream{Kubeconfig: file}
}

func load(t *testing.T, settings config.Upstream, dial DialFunc) *Client {
	t.Helper()
	c, err := New(settings, dial)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.Close)
	return c
}

func TestCallersCredentialTravelsOnlyIfWeHaveNone(t *testing.T) {
	for server, want := range map[string]string{"http://hook.test": "Bearer caller", "http://me:pw@hook.test": "Basic bWU6cHc="} {
		settings := kubeconfig(t, "server: '"+server+"'", "")
		seen := exchange(t, func(dial DialFunc) *Client { return load(t, settings, dial) }, Route{Path: "/", Authorization: "Bearer caller"})
		if got := seen[0].Header.Get("Authorization"); got != want {
			t.Errorf("%s: the webhook saw %q, want %q", server, got, want)
		}
	}
}

func TestIdentityIsTheAuthorityNotTheCredential(t *testing.T) {
	const server = "server: 'https://hook.test/a'"
	base := load(t, kubeconfig(t, server, "token: one"), nil)
	for _, tc := range []struct {
		cluster, user string
		same          bool
	}{
		{server, "token: two", true},
		{"server: 'https://me:" + secret + "@hook.test/a/?q=" + secret + "'", "", true},
		{"server: 'https://hook.test/b'", "token: one", false},
		{server + ", tls-server-name: other.test", "token: one", false},
	} {
		c := load(t, kubeconfig(t, tc.cluster, tc.user), nil)
		if (c.Identity() == base.Identity()) != tc.same || strings.Contains(c.String(), secret) {
			t.Errorf("%s is %q beside %q", c, c.Identity(), base.Identity())
		}
	}
}

func TestSkippedVerificationWarns(t *testing.T) {
	c := load(t, kubeconfig(t, "server: 'https://hook.test', insecure-skip-tls-verify: true", ""), nil)
	if len(c.Warnings) != 1 || !strings.Contains(c.Warnings[0], "insecure-skip-tls-verify") {
		t.Errorf("warnings %q", c.Warnings)
	}
}

func TestBadKubeconfigIsRefusedWithoutQuotingIt(t *testing.T) {
	const server = "server: 'https://hook.test'"
	for name, settings := range map[string]config.Upstream{
		"no server":         kubeconfig(t, "", "token: "+secret),
		"another scheme":    kubeconfig(t, "server: 'ftp://"+secret+"@hook.test'", ""),
		"an empty CA file":  kubeconfig(t, server+", certificate-authority: "+os.DevNull, ""),
		"a mistyped token":  kubeconfig(t, server, "token: ["+secret+"]"),
		"a token as a key":  kubeconfig(t, server, "? ["+secret+"] : x"),
		"a key not base64":  kubeconfig(t, server, "client-key-data: "+secret),
		"broken YAML":       kubeconfig(t, server, "token: '"+secret),
		"an unknown anchor": kubeconfig(t, server, "token: *"+secret),
	} {
		if _, err := New(settings, nil); err == nil || strings.Contains(err.Error(), secret) || !strings.Contains(err.Error(), settings.Kubeconfig) {
			t.Errorf("%s: %v", name, err)
		}
	}
}
