package setup

import (
	"net/netip"
	"os"
	"reflect"
	"strings"
	"testing"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/breakwater/breakwater/cmd/breakwater/internal/apiserver"
	"github.com/breakwater/breakwater/config"
)

func TestEachFormStartsInObserveModeAndKeepsSecretsPrivate(t *testing.T) {
	for form, name := range map[Form]string{StaticPod: configFile, Systemd: configFile, Sidecar: "breakwater.yaml"} {
		n := newNode(t, nil)
		o := n.first()
		o.Form, o.WebhookPort = form, 5000
		plan, _ := n.apply(o)
		cfg, err := config.Load(n.path("out/" + name))
		must(t, err)
		if cfg.Webhooks[0].Mode != config.ModeObserve || len(cfg.Warnings) > 0 || !strings.Contains(plan.Steps(), "The way back") {
			t.Errorf("%s: mode %s, warnings %q, steps:\n%s", form, cfg.Webhooks[0].Mode, cfg.Warnings, plan.Steps())
		}
		for name, text := range n.snapshot() {
			info, err := os.Stat(n.path(name))
			must(t, err)
			secret := strings.Contains(text, "PRIVATE KEY") || strings.Contains(text, "key-data") || strings.Contains(text, "hook-secret")
			if secret && info.Mode() != 0o600 || strings.Contains(text, "unrelated-secret") {
				t.Errorf("%s (%v) gives a secret away", name, info.Mode())
			}
		}

		n.edit("out/"+name, "mode: observe", "mode: enforce\n  refuse: [{user: mallory}]")
		o.Force = true
		n.apply(o)
		n.contains("out/"+name, "mode: enforce", "user: mallory")
	}
}

func TestAChangeOfFormKeepsTheStateAndGivesItToTheNewUser(t *testing.T) {
	n := newNode(t, nil)
	n.apply(n.first())
	n.write("out/state/allows", "saved")
	for _, c := range []struct {
		Choices
		uid          int
		there, gone  string
		delay, notes string
	}{
		{Choices{Form: Systemd, User: "nobody"}, 65534, unitFile, podFile, "0s", "rm /etc/kubernetes/manifests/"},
		{Choices{Form: StaticPod}, podID, podFile, unitFile, "5s", "systemctl disable"},
	} {
		o := n.first()
		o.Choices, o.Force = c.Choices, true
		plan, _ := n.apply(o)
		if files := n.snapshot(); files["out/state/allows"] != "saved" || files["out/"+c.there] == "" || files["out/"+c.gone] != "" ||
			n.config().Shutdown.Delay.String() != c.delay || !strings.Contains(strings.Join(plan.Notices, ""), c.notes) {
			t.Errorf("%s: delay %s, notices %q", c.Form, n.config().Shutdown.Delay, plan.Notices)
		}
		if os.Geteuid() != 0 {
			n.contains("out/STEPS.txt", "chown -R")
			continue
		}
		for name, forProxy := range map[string]bool{"proxy/serving.key": true, "proxy/upstream.kubeconfig": true, "state/allows": true, "proxy": false, "ca/ca.key": false, "apiserver/webhook.kubeconfig": false} {
			info, err := os.Stat(n.path("out/" + name))
			must(t, err)
			if uid := ownerOfFile(info).uid; (uid == c.uid) != forProxy {
				t.Errorf("%s: %s belongs to %d", c.Form, name, uid)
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
		n := newNode(t, map[string]string{"kubeconfig": text, "token": "\uFEFFhook-secret"})
		n.apply(n.first())
		must(t, os.Remove(n.path("token")))
		got, err := clientcmd.BuildConfigFromFlags("", n.path("out/proxy/upstream.kubeconfig"))
		must(t, err)
		if got.Host != "https://hook.example:5000/v1beta1" || got.BearerToken != "hook-secret" {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestBadInputIsNamedAndNothingIsWritten(t *testing.T) {
	edit := func(from, to string) string { return strings.Replace(kubeconfig, from, to, 1) }
	plugin := edit("token: hook-secret", "exec: {command: helper, apiVersion: client.authentication.k8s.io/v1beta1}")
	sidecar := func(o *Options) { o.Form, o.WebhookPort = Sidecar, 5000 }
	for _, c := range []struct {
		want, kubeconfig string
		change           func(*Options)
	}{
		{"no such file", kubeconfig, func(o *Options) { o.Kubeconfig += ".missing" }},
		{"is empty", "", nil},
		{"names no server", edit("current-context: hook", ""), nil},
		{"not a usable webhook kubeconfig", "a: [", nil},
		{"missing.crt", edit("server:", "certificate-authority: missing.crt, server:"), nil},
		{"root certificates", edit("server:", "certificate-authority-data: anVuaw==, server:"), nil},
		{"not an http or https URL", edit("https://hook.example:5000", "ftp://hook.example"), nil},
		{"where Breakwater itself would listen", edit("hook.example:5000", "localhost:9440"), nil},
		{"give --dns-policy", edit("hook.example", "hook.auth.svc"), nil},
		{"holds no other program", plugin, nil},
		{"in its sandbox; if it can, give --force", plugin, func(o *Options) { o.Form = Systemd }},
		{"no certificate for a sidecar", edit("https:", "http:"), sidecar},
		{"the webhook's CA", edit("server:", "certificate-authority: missing.crt, server:"), sidecar},
		{"needs --webhook-port", kubeconfig, func(o *Options) { o.Form = Sidecar }},
		{"use only letters", kubeconfig, func(o *Options) { o.Dir += "/a b" }},
		{"use only letters", kubeconfig, func(o *Options) { o.StateDir = o.Dir + "/$(id)" }},
		{"not an image name", kubeconfig, func(o *Options) { o.Image = "a\"\n  b: c" }},
		{"admin.socket", kubeconfig, func(o *Options) { o.Dir += strings.Repeat("/long", 20) }},
		{"where keys are kept", kubeconfig, func(o *Options) { o.StateDir = o.Dir }},
		{"not on loopback", kubeconfig, func(o *Options) { o.Listen = netip.MustParseAddrPort("192.0.2.1:9440") }},
		{"port", kubeconfig, func(o *Options) { o.Admin = netip.MustParseAddrPort(DefaultListen) }},
		{"is not empty", kubeconfig, func(o *Options) { o.StateDir = newNode(t, nil).dir }},
		{"peers.join", kubeconfig, func(o *Options) { o.Peers = []string{"127.0.0.1", "$(id):x"} }},
		{"earlier init", kubeconfig, func(o *Options) { o.Add = true }},
		{"--apiserver-manifest", kubeconfig, func(o *Options) { o.APIServer = o.Kubeconfig + ".missing" }},
	} {
		n := newNode(t, map[string]string{"kubeconfig": c.kubeconfig})
		o := n.first()
		if c.change != nil {
			c.change(&o)
		}
		n.refuses(o, c.want)
	}
}

func TestAddingAWebhookChangesNothingOfTheFirst(t *testing.T) {
	const tuned = "    -   name: webhook # mine\n        upstream: {kubeconfig: upstream.kubeconfig}\n        deadline: 7s"
	for name, tail := range map[string]string{
		"no final newline":  tuned,
		"a key after it":    tuned + "\n\n# Louder.\nlog: {level: debug}\n",
		"Windows line ends": strings.ReplaceAll(tuned+"\n", "\n", "\r\n"),
		"brackets, a merge": "  [{name: webhook, <<: {deadline: &d 7s}, upstream: {kubeconfig: upstream.kubeconfig}}]\nshutdown: {timeout: *d} # mine\n",
	} {
		n := newNode(t, map[string]string{"audit": strings.Replace(kubeconfig, "/v1beta1", "", 1)})
		n.apply(n.first())
		head, _, _ := strings.Cut(n.read("out/"+configFile), "webhooks:\n")
		n.write("out/"+configFile, head+"webhooks:\n"+tail)
		before, files := n.config(), n.snapshot()

		o := n.bare()
		o.Kind, o.Kubeconfig = apiserver.Audit, n.path("audit")
		n.refuses(o, "choose another --name")
		o.Add = true
		n.apply(o)
		after := n.config()
		if len(after.Webhooks) != 2 || after.Webhooks[1].Path != "/audit" || !reflect.DeepEqual(after.Webhooks[0], before.Webhooks[0]) ||
			after.Log != before.Log || after.Shutdown != before.Shutdown || n.read("out/apiserver/webhook.kubeconfig") != files["out/apiserver/webhook.kubeconfig"] {
			t.Errorf("%s: got:\n%s", name, n.read("out/"+configFile))
		}
		n.contains("out/"+configFile, "# mine")
		n.contains("out/proxy/audit.upstream.kubeconfig", "hook.example:5000/\n") // or it would be sent our path
	}
}

func TestTheFirstPeerMakesTheKeyAndTheOthersTakeIt(t *testing.T) {
	first, other := newNode(t, nil), newNode(t, nil)
	o := first.first()
	o.Peers = []string{"127.0.0.1\ncp2:7000\r\n", "2001:db8::3"}
	plan, _ := first.apply(o)
	want := config.Peers{Address: "127.0.0.1:9442", Join: []string{"127.0.0.1:9442", "cp2:7000", "[2001:db8::3]:9442"}, KeyFile: first.path("out/proxy/peers.key")}
	if got := first.config().Peers; !reflect.DeepEqual(got, want) {
		t.Fatalf("got %+v", got)
	}

	other.apply(other.first())
	later := other.bare()
	later.Add, later.Peers, later.PeerKey = true, []string{"cp1"}, other.path("kubeconfig")
	other.refuses(later, "--peer-address")
	later.PeerAddress = "203.0.113.2"
	other.refuses(later, "is not a peers' key")
	later.PeerKey = want.KeyFile
	other.apply(later)
	if key := first.read("out/proxy/peers.key"); other.read("out/proxy/peers.key") != key || len(key) != 45 || strings.Contains(plan.Steps()+plan.Notices[0], key[:40]) {
		t.Error("want one key of 32 bytes on both nodes, and never printed")
	}
}

func TestSidecarNeedsNoFileOfAPod(t *testing.T) {
	for cluster, force := range map[string]bool{"insecure-skip-tls-verify: true": false, "certificate-authority: /only/in/the/pod/ca.crt": true} {
		n := newNode(t, map[string]string{"kubeconfig": strings.NewReplacer("server:", cluster+", server:", "token: hook-secret", "tokenFile: /only/in/the/pod/token", "/v1beta1", "/$(id)").Replace(kubeconfig)})
		o := n.first()
		o.Form, o.WebhookPort, o.Force, o.Dir = Sidecar, 5000, force, n.path("out")
		n.apply(o)
		n.contains("out/upstream.kubeconfig", "https://127.0.0.1:5000", "insecure-skip-tls-verify: true")
		n.contains("out/kustomization.yaml", "upstream.kubeconfig")
		n.contains("out/STEPS.txt", "--path '/$(id)'")
		_, err := config.Load(n.path("out/breakwater.yaml"))
		must(t, err)
	}
}
