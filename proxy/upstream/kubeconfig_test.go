package upstream

import (
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"

	"github.com/breakwater/breakwater/config"
)

func TestByteOrderMarkNeverReachesTheWebhook(t *testing.T) {
	hook := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Seen", r.Header.Get("Authorization")+" at "+r.URL.Path)
	}))
	defer hook.Close()
	for name, editor := range map[string]encoding.Encoding{"UTF-8": unicode.UTF8BOM, "UTF-16": unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)} {
		dir := t.TempDir()
		for file, text := range map[string]string{
			"ca":    string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: hook.Certificate().Raw})),
			"token": "plain\r\n",
			"kubeconfig": "clusters: [{cluster: {server: '" + hook.URL + "//a//b/', certificate-authority: ca}}]\n" +
				"users: [{user: {tokenFile: token}}]\n",
		} {
			saved, _ := editor.NewEncoder().String(text)
			if err := os.WriteFile(filepath.Join(dir, file), []byte(saved), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		client := load(t, config.Upstream{Kubeconfig: filepath.Join(dir, "kubeconfig")}, nil)
		resp, err := client.Post(t.Context(), Route{}, []byte("{}"), false)
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		_ = resp.Body.Close()
		if seen := resp.Header.Get("Seen"); seen != "Bearer plain at /a/b" || len(client.Files) != 3 {
			t.Errorf("%s: the webhook saw %q, and the files are %q", name, seen, client.Files)
		}
	}
}

func TestEndlessFileIsRefused(t *testing.T) {
	const server = "server: 'https://hook.test'"
	for _, settings := range []config.Upstream{
		{Kubeconfig: "/dev/zero"},
		kubeconfig(t, server+", certificate-authority: /dev/zero", ""),
		kubeconfig(t, server, "tokenFile: /dev/zero"),
	} {
		if _, err := New(settings, nil); err == nil || !strings.Contains(err.Error(), "/dev/zero is larger than 4 MiB") {
			t.Errorf("%s: %v", settings.Kubeconfig, err)
		}
	}
}
