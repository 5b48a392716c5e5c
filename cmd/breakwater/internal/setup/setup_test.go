package setup

import (
	"bytes"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/breakwater/breakwater/config"
)

const kubeconfig = `apiVersion: v1
kind: Config
current-context: hook
contexts:
- {name: hook, context: {cluster: hook, user: apiserver}}
clusters:
- {name: hook, cluster: {server: "https://hook.example:5000/v1beta1"}}
users:
- {name: apiserver, user: {token: hook-secret}}
- {name: admin, user: {token: unrelated-secret}}
`

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func options(t *testing.T, kubeconfig string) Options {
	t.Helper()
	// Shorter than t.TempDir, which may leave no room for the socket's name.
	dir, err := os.MkdirTemp("", "init")
	must(t, err)
	t.Cleanup(func() { must(t, os.RemoveAll(dir)) })
	must(t, os.WriteFile(dir+"/kubeconfig", []byte(kubeconfig), 0o600))
	return Options{
		Form: StaticPod, Kubeconfig: dir + "/kubeconfig", Dir: dir + "/out", Image: Image("v1+meta"), User: "no-such-user", WebhookPort: 5000,
		Listen: netip.MustParseAddrPort(DefaultListen), Admin: netip.MustParseAddrPort(DefaultAdmin),
	}
}

func apply(o Options) (*Plan, error) {
	o, err := o.Resolve()
	if err != nil {
		return nil, err
	}
	plan, err := New(o)
	if err != nil {
		return nil, err
	}
	return plan, plan.Write()
}

func mustApply(t *testing.T, o Options) *Plan {
	t.Helper()
	plan, err := apply(o)
	must(t, err)
	return plan
}

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	must(t, err)
	return string(data)
}

func TestEachFormStartsInObserveModeAndKeepsSecretsPrivate(t *testing.T) {
	for form, name := range map[Form]string{StaticPod: "proxy/breakwater.yaml", Systemd: "proxy/breakwater.yaml", Sidecar: "breakwater.yaml"} {
		t.Run(string(form), func(t *testing.T) {
			o := options(t, kubeconfig)
			o.Form = form
			plan := mustApply(t, o)
			cfg, err := config.Load(filepath.Join(o.Dir, name))
			must(t, err)
			if cfg.Webhooks[0].Mode != config.ModeObserve || len(cfg.Warnings) > 0 {
				t.Errorf("mode %s, warnings %q", cfg.Webhooks[0].Mode, cfg.Warnings)
			}
			if read(t, o.Dir+"/STEPS.txt") != plan.Steps || !strings.Contains(plan.Steps, "The way back") {
				t.Errorf("the steps are not saved, or give no way back:\n%s", plan.Steps)
			}
			for _, f := range plan.files {
				info, err := os.Stat(f.path)
				must(t, err)
				secret := bytes.Contains(f.data, []byte("PRIVATE KEY")) || bytes.Contains(f.data, []byte("key-data")) || bytes.Contains(f.data, []byte("hook-secret"))
				if secret && info.Mode() != 0o600 || bytes.Contains(f.data, []byte("unrelated-secret")) {
					t.Errorf("%s (%v) gives a secret away", f.path, info.Mode())
				}
			}
		})
	}
}

func TestFilesAreOwnedByTheirReaderOrTheStepsSaySo(t *testing.T) {
	for _, form := range []Form{StaticPod, Systemd} {
		o := options(t, kubeconfig)
		o.Form = form
		plan := mustApply(t, o)
		for name, forProxy := range map[string]bool{"proxy/serving.key": true, "proxy/upstream.kubeconfig": true, "state": true, "ca/ca.key": false, "apiserver/webhook.kubeconfig": false} {
			info, err := os.Stat(filepath.Join(o.Dir, name))
			must(t, err)
			given := info.Sys().(*syscall.Stat_t).Uid == podID
			for line := range strings.Lines(plan.Steps) {
				given = given || strings.Contains(line, "chown ") && strings.HasSuffix(line, name+"\n")
			}
			if given != forProxy {
				t.Errorf("%s: %s given to Breakwater: %t", form, name, given)
			}
		}
	}
}

func TestKubeconfigVariantsLeadToTheSameWebhook(t *testing.T) {
	for name, text := range map[string]string{
		"Windows line ends": strings.ReplaceAll(kubeconfig, "\n", "\r\n"),
		"byte-order mark":   "\uFEFF" + kubeconfig,
		"leading ---":       "---\n" + kubeconfig,
		"token file":        strings.Replace(kubeconfig, "token: hook-secret", "tokenFile: token", 1),
		"JSON with no names": `{"clusters": [{"cluster": {"server": "https://hook.example:5000/v1beta1"}}],
			"users": [{"user": {"token": "hook-secret"}}]}`,
	} {
		t.Run(name, func(t *testing.T) {
			o := options(t, text)
			token := filepath.Dir(o.Kubeconfig) + "/token"
			must(t, os.WriteFile(token, []byte("hook-secret"), 0o600))
			mustApply(t, o)
			must(t, os.Remove(token))
			got, err := clientcmd.BuildConfigFromFlags("", o.Dir+"/proxy/upstream.kubeconfig")
			must(t, err)
			if got.Host != "https://hook.example:5000/v1beta1" || got.BearerToken != "hook-secret" {
				t.Errorf("got %v", got)
			}
		})
	}
}

func TestBadInputIsNamedAndNothingIsWritten(t *testing.T) {
	edit := func(from, to string) string { return strings.Replace(kubeconfig, from, to, 1) }
	for _, tc := range []struct {
		want, kubeconfig string
		change           func(*Options)
	}{
		{"no such file", kubeconfig, func(o *Options) { o.Kubeconfig += ".missing" }},
		{"leads to no cluster", "", nil},
		{"leads to no cluster", edit("current-context: hook", ""), nil},
		{"not a usable webhook kubeconfig", "a: [", nil},
		{"missing.crt", edit("server:", "certificate-authority: missing.crt, server:"), nil},
		{"root certificates", edit("server:", "certificate-authority-data: anVuaw==, server:"), nil},
		{"not an http or https URL", edit("https://hook.example:5000", "ftp://hook.example"), nil},
		{"where Breakwater itself would listen", edit("hook.example:5000", "localhost:9440"), nil},
		{"holds no other program", edit("token: hook-secret", "exec: {command: helper, apiVersion: client.authentication.k8s.io/v1beta1}"), nil},
		{"no certificate for a sidecar", edit("https:", "http:"), func(o *Options) { o.Form = Sidecar }},
		{"needs --webhook-port", kubeconfig, func(o *Options) { o.Form, o.WebhookPort = Sidecar, 0 }},
		{"is not one of", kubeconfig, func(o *Options) { o.Form = "daemonset" }},
		{"use only letters", kubeconfig, func(o *Options) { o.Dir += "/a b" }},
		{"not an image name", kubeconfig, func(o *Options) { o.Image = "a\"\n  b: c" }},
		{"too long", kubeconfig, func(o *Options) { o.Dir += strings.Repeat("/long", 20) }},
		{"where keys are kept", kubeconfig, func(o *Options) { o.StateDir = o.Dir }},
		{"not on loopback", kubeconfig, func(o *Options) { o.Listen = netip.MustParseAddrPort("192.0.2.1:9440") }},
		{"different ports", kubeconfig, func(o *Options) { o.Admin = o.Listen }},
		{"is not empty", kubeconfig, func(o *Options) { o.StateDir = filepath.Dir(options(t, "").Kubeconfig) }},
	} {
		o := options(t, tc.kubeconfig)
		if tc.change != nil {
			tc.change(&o)
		}
		if _, err := apply(o); err == nil || !strings.Contains(err.Error(), tc.want) {
			t.Errorf("got %v, want %q", err, tc.want)
		}
		if left, _ := fs.Glob(os.DirFS(filepath.Dir(o.Kubeconfig)), "out*"); len(left) > 0 {
			t.Errorf("%q left %v", tc.want, left)
		}
	}
}

func TestOnlyForceReplacesAndItKeepsTheCAAndTheOldConfig(t *testing.T) {
	o := options(t, kubeconfig)
	mustApply(t, o)
	path, ca := o.Dir+"/proxy/breakwater.yaml", read(t, o.Dir+"/ca/ca.key")
	must(t, os.WriteFile(path, []byte("tuned"), 0o644))
	must(t, os.Remove(o.Dir+"/kubeadm.yaml"))

	if _, err := apply(o); err == nil || !strings.Contains(err.Error(), path) || !strings.Contains(err.Error(), "--force") {
		t.Errorf("got %v", err)
	}
	if _, err := os.Stat(o.Dir + "/kubeadm.yaml"); err == nil || read(t, path) != "tuned" {
		t.Error("it wrote without being told to")
	}

	o.Force = true
	plan := mustApply(t, o)
	if read(t, o.Dir+"/ca/ca.key") != ca || read(t, path+".old") != "tuned" || read(t, path) == "tuned" || len(plan.Warnings) != 1 {
		t.Errorf("want the same CA, a new config, the old one kept, and a warning: %q", plan.Warnings)
	}

	must(t, os.Remove(o.Dir+"/ca/ca.key"))
	if _, err := apply(o); err == nil || !strings.Contains(err.Error(), "cannot keep the CA") {
		t.Errorf("with the CA's key gone: %v", err)
	}
}
