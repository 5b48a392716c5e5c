package setup

import (
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/breakwater/breakwater/config"
)

func second(first Options, kind Kind) Options {
	return Options{Add: true, Kind: kind, Dir: first.Dir, Kubeconfig: first.Kubeconfig, Image: first.Image}
}

func TestEachKindAndDistributionGetsItsOwnSteps(t *testing.T) {
	settings := map[Kind]string{
		Authentication: "authentication-token-webhook-config-file=", Authorization: "authorization-webhook-config-file=",
		Admission: "admission.yaml", ImagePolicy: "kubeConfigFile: ", Audit: "audit-webhook-config-file=",
	}
	places := map[Distribution]string{
		Kubeadm: "kubeadm-config", K3s: "restart k3s", RKE2: "restart rke2-server", Charmed: "/root/cdk/breakwater", Other: "restart kube-apiserver",
	}
	for kind, setting := range settings {
		for distribution, place := range places {
			o := options(t, kubeconfig)
			o.Form, o.Kind, o.Distribution = "", kind, distribution
			plan := mustApply(t, o)
			forward, back, _ := strings.Cut(plan.Steps, "The way back")
			if name := plan.options.dropIn(); name != "" {
				forward += read(t, o.Dir+"/"+name)
			}
			if !strings.Contains(forward, setting) || !strings.Contains(forward, place) || back == "" {
				t.Errorf("%s on %s: want %q and %q in:\n%s", kind, distribution, setting, place, plan.Steps)
			}
			// Only a webhook that calls back needs a cap.
			for _, text := range []string{plan.Steps, read(t, o.Dir+"/proxy/breakwater.yaml")} {
				if want := kind == Authentication && distribution == Charmed; strings.Contains(text, "maxConcurrent") != want {
					t.Errorf("%s on %s: want a cap: %t, in:\n%s", kind, distribution, want, text)
				}
			}
			if kind != Authentication && strings.Contains(forward+back, "authentication-") {
				t.Errorf("%s on %s is given the token flags:\n%s", kind, distribution, plan.Steps)
			}
		}
	}
}

func TestAddingAWebhookChangesNothingOfTheFirst(t *testing.T) {
	const tuned = "    -   name: webhook # mine\n        upstream: {kubeconfig: upstream.kubeconfig}\n        deadline: 7s"
	for name, edit := range map[string]func(head string) string{
		"no final newline":  func(head string) string { return head + "webhooks:\n" + tuned },
		"a key after it":    func(head string) string { return head + "webhooks:\n" + tuned + "\n\n# Louder.\nlog: {level: debug}\n" },
		"Windows line ends": func(head string) string { return strings.ReplaceAll(head+"webhooks:\n"+tuned+"\n", "\n", "\r\n") },
	} {
		t.Run(name, func(t *testing.T) {
			o := options(t, kubeconfig)
			first := mustApply(t, o)
			head, _, _ := strings.Cut(read(t, o.configFile()), "webhooks:\n")
			must(t, os.WriteFile(o.configFile(), []byte(edit(head)), 0o644))
			before, err := config.Load(o.configFile())
			must(t, err)

			mustApply(t, second(o, Authorization))
			after, err := config.Load(o.configFile())
			must(t, err)
			if len(after.Webhooks) != 2 || after.Webhooks[1].Path != "/authorization" || !reflect.DeepEqual(after.Webhooks[0], before.Webhooks[0]) ||
				after.Log != before.Log || !strings.Contains(read(t, o.configFile()), "# mine") {
				t.Errorf("got:\n%s", read(t, o.configFile()))
			}
			for _, f := range first.files {
				if f.path != o.configFile() && !strings.HasSuffix(f.path, recordFile) && read(t, f.path) != string(f.data) {
					t.Errorf("%s changed", f.path)
				}
			}
		})
	}
}

func TestAnAddedWebhookIsNeverReplacedOrDropped(t *testing.T) {
	o := options(t, strings.Replace(kubeconfig, "/v1beta1", "", 1))
	if _, err := apply(second(o, Audit)); err == nil || !strings.Contains(err.Error(), "earlier init") {
		t.Errorf("with no first run: %v", err)
	}
	mustApply(t, o)
	mustApply(t, second(o, Audit))
	if got := read(t, o.Dir+"/proxy/audit.upstream.kubeconfig"); !strings.Contains(got, "hook.example:5000/\n") {
		t.Errorf("a webhook with no path would be sent ours:\n%s", got)
	}
	before := read(t, o.configFile())
	o.Force = true
	for want, again := range map[string]Options{"choose another --name": second(o, Audit), "would drop the added webhook audit": o} {
		if _, err := apply(again); err == nil || !strings.Contains(err.Error(), want) || read(t, o.configFile()) != before {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestTheFirstPeerMakesTheKeyAndTheOthersTakeIt(t *testing.T) {
	first := options(t, kubeconfig)
	first.Peers = []string{"127.0.0.1", "cp2:7000", "2001:db8::3"}
	mustApply(t, first)
	cfg, err := config.Load(first.configFile())
	must(t, err)
	if want := (config.Peers{Address: "127.0.0.1:9442", Join: []string{"127.0.0.1:9442", "cp2:7000", "[2001:db8::3]:9442"}, KeyFile: first.Dir + "/proxy/peers.key"}); !reflect.DeepEqual(cfg.Peers, want) {
		t.Fatalf("got %+v", cfg.Peers)
	}
	key := read(t, cfg.Peers.KeyFile)

	other := options(t, kubeconfig)
	mustApply(t, other)
	later := Options{Add: true, Dir: other.Dir, Image: other.Image, Peers: []string{"cp1"}, PeerKey: other.Kubeconfig}
	for _, want := range []string{"--peer-address", "is not a peers' key"} {
		if _, err := apply(later); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
		later.PeerAddress = "192.0.2.2"
	}
	later.PeerKey = cfg.Peers.KeyFile
	plan := mustApply(t, later)
	first.Force = true
	mustApply(t, first)
	if read(t, other.Dir+"/proxy/peers.key") != key || read(t, cfg.Peers.KeyFile) != key || len(key) != 45 || strings.Contains(plan.Steps, key[:40]) {
		t.Error("want one key of 32 bytes on both nodes, kept by --force and never printed")
	}
}

func TestSidecarNeedsNoFileOfAPod(t *testing.T) {
	for _, cluster := range []string{"insecure-skip-tls-verify: true", "certificate-authority: /only/in/the/pod/ca.crt"} {
		o := options(t, strings.NewReplacer("server:", cluster+", server:", "token: hook-secret", "tokenFile: /only/in/the/pod/token").Replace(kubeconfig))
		o.Form = Sidecar
		plan := mustApply(t, o)
		cfg, err := config.Load(o.Dir + "/breakwater.yaml")
		must(t, err)
		hook, err := loadWebhook(cfg.Webhooks[0].Upstream.Kubeconfig, StaticPod)
		must(t, err)
		if hook.url.String() != "https://127.0.0.1:5000" || !hook.cluster.InsecureSkipTLSVerify || len(plan.Warnings) != 1 ||
			!strings.Contains(read(t, o.Dir+"/kustomization.yaml"), "upstream.kubeconfig") {
			t.Errorf("%s: got %v, warnings %q", cluster, hook.url, plan.Warnings)
		}
	}
}
