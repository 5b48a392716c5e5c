package cli

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/breakwater/breakwater/test/internal/certs"
	"github.com/breakwater/breakwater/test/internal/fakehook"
	"github.com/breakwater/breakwater/test/internal/harness"
	"github.com/breakwater/breakwater/test/internal/tools"
)

const peersKey = "BBBBBBBBBBBBBBBBBBBBBBBBBBBBBBBBBBBBBBBBBBA="

func TestDoctorFailsWhileAnotherConfigRuns(t *testing.T) {
	t.Parallel()
	config := withSocket(fakehook.Start(t, fakehook.Options{}, named).URL, "deadline: 20s")
	p := serve(t, config)
	after := func(text string) harness.Result {
		p.Write(harness.Files{harness.ConfigName: []byte(text)})
		return run(t, "", "doctor", "--config", p.ConfigFile)
	}
	expect(t, after(config.YAML()), 0, "ok running", fmt.Sprintf("ok access run by /proc/%d", p.PID()))
	config.Webhooks[0].Settings = append(config.Webhooks[0].Settings, "refuse: [{user: mallory}]")
	harness.Eventually(t, "a change that reloads passes", func() bool { return after(config.YAML()).Code == 0 })
	moved := after(config.YAML() + "state: {dir: state}\n")
	harness.Eventually(t, "the reload is tried", func() bool { return !p.Status().Reload.OK })
	expect(t, moved, 1, "FAIL running")
	expect(t, run(t, "", "doctor", "--config", p.ConfigFile), 1, "the change to state.dir is not in force")

	// A copy is not the file that runs, so an edit can be tried first.
	p.Write(harness.Files{"copy.yaml": []byte(config.YAML())})
	expect(t, run(t, "", "doctor", "--config", p.Dir+"/copy.yaml"), 0, "no Breakwater on this host serves this file")
}

func TestDoctorNamesThePeerWhoseConfigDiffers(t *testing.T) {
	t.Parallel()
	var addresses [2]string
	for i := range addresses {
		address, err := tools.ReserveAddress()
		if err != nil {
			t.Fatal(err)
		}
		addresses[i] = address
	}
	hook, key := fakehook.Start(t, fakehook.Options{}, named), harness.Files{"key": []byte(peersKey)}
	config := func(own string, settings ...string) string {
		return withSocket(hook.URL, settings...).YAML() + fmt.Sprintf("peers: {address: %q, join: [%q], keyFile: key}", own, addresses[0])
	}
	peer := harness.Start(t, harness.Options{Dir: shortDir(t), Config: config(addresses[0]), Files: key})
	same, other := configFile(t, config(addresses[1]), key), configFile(t, config(addresses[1], "refuse: [{user: mallory}]"), key)
	harness.Eventually(t, "the peer answers", func() bool { return strings.Contains(run(t, "", "doctor", "--config", same).Stdout, "agrees") })
	expect(t, run(t, "", "doctor", "--config", other, "--strict"), 1, addresses[0]+" runs another config", addresses[0]+" encrypts with the peers' key")
	expect(t, run(t, "", "doctor", "--config", peer.ConfigFile), 0, "this instance encrypts with the peers' key")
}

func TestDoctorJudgesAPlainProcessAsWhatItIs(t *testing.T) {
	t.Parallel()
	dir := shortDir(t)
	file := dir + "/proxy/breakwater.yaml"
	write(t, dir, harness.Files{
		"proxy/breakwater.yaml": []byte(withSocket(fakehook.Start(t, fakehook.Options{}, named).URL, "deadline: 20s").YAML()),
		"breakwater-pod.yaml":   []byte("kind: Pod\nspec: {containers: [{name: breakwater, args: [serve, --config=" + file + "]}]}"),
	})
	expect(t, run(t, "", "doctor", "--config", file), 1, "is in no hostPath volume", "--breakwater-manifest with that file, or none")
	expect(t, run(t, "", "doctor", "--config", file, "--breakwater-manifest", "none"), 0)
	harness.Start(t, harness.Options{Dir: dir + "/proxy", Args: []string{"serve", "--config", "breakwater.yaml"}})
	expect(t, run(t, "", "doctor", "--config", file), 0, "ok access run by /proc/")
}

func TestDoctorJudgesWhatAUnitOrPodLetsBreakwaterDo(t *testing.T) {
	t.Parallel()
	const (
		unit   = "[Service]\nExecStart=breakwater serve --config=DIR/breakwater.yaml\n"
		strict = unit + "ProtectSystem=strict\n"
		pod    = `kind: Pod
spec:
  containers:
  - {name: breakwater, args: [serve, --config=DIR/breakwater.yaml], resources: {limits: {memory: 256Mi}}, volumeMounts: [{name: c, mountPath: DIR, readOnly: true}, {name: s, mountPath: DIR/data}]}
  volumes: [{name: c, hostPath: {path: DIR}}, {name: s, emptyDir: {}}]`
		peers = "peers: {address: ':9442', keyFile: key}"
	)
	for name, c := range map[string]struct {
		manifest, top, webhook string
		code                   int
		want                   string
	}{
		"socket, read-only":  {manifest: strict, top: "admin: {socket: /run/breakwater-test/admin.sock}", code: 1, want: "make admin.socket: /run/breakwater-test is read-only"},
		"socket, provided":   {manifest: strict + "RuntimeDirectory=breakwater-test", top: "admin: {socket: /run/breakwater-test/admin.sock}", want: "ok access"},
		"state, read-only":   {manifest: strict, top: "state: {dir: a/b}", code: 1, want: "write state.dir"},
		"state, writable":    {manifest: strict + "ReadWritePaths=DIR", top: "state: {dir: a/b}", want: "ok access"},
		"state, no volume":   {manifest: strict + "ReadWritePaths=DIR/a", top: "state: {dir: a/b}", code: 1, want: "must exist before the start"},
		"audit, in the pod":  {manifest: pod, top: "audit: {file: audit.log}", code: 1, want: "write audit.file"},
		"audit, in a volume": {manifest: pod, top: "audit: {file: data/audit.log}", want: "ok access"},
		"no netlink":         {manifest: unit + "RestrictAddressFamilies=AF_INET AF_UNIX", top: peers, code: 1, want: "AF_NETLINK socket, which it needs for peers.address"},
		"netlink":            {manifest: unit + "RestrictAddressFamilies=AF_INET\nRestrictAddressFamilies=AF_NETLINK", top: peers, want: "ok access"},
		"no unix":            {manifest: unit + "RestrictAddressFamilies=~AF_UNIX", top: "admin: {socket: admin.sock}", code: 1, want: "AF_UNIX socket"},
		"cache, in the pod":  {manifest: pod, webhook: "cache: {maxBytes: 1Gi}", want: "a memory limit of 204 MiB leaves"},
		"cache, tight":       {manifest: unit + "MemoryMax=512M", webhook: "cache: {maxBytes: 230Mi}", want: "a memory limit of 409 MiB leaves"},
		"cache, roomy":       {manifest: unit + "MemoryMax=4G", webhook: "cache: {maxBytes: 1Gi}", want: "0 warnings"},
		"GOMEMLIMIT":         {manifest: unit + "MemoryMax=128M\nEnvironment=GOMEMLIMIT=400MiB", webhook: "cache: {maxBytes: 100Mi}", want: "a memory limit of 102 MiB leaves"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			hook := fakehook.Start(t, fakehook.Options{}, named)
			file := configFile(t, fmt.Sprintf("%s\nwebhooks: [{upstream: {url: %s}, %s}]", c.top, hook.URL, c.webhook), harness.Files{"key": []byte(peersKey)})
			dir := filepath.Dir(file)
			write(t, dir, harness.Files{"manifest": []byte(strings.ReplaceAll(c.manifest, "DIR", dir))})
			expect(t, run(t, "", "doctor", "--config", file, "--breakwater-manifest", dir+"/manifest"), c.code, c.want)
		})
	}
}

func TestDoctorJudgesTheListenersCertificate(t *testing.T) {
	t.Parallel()
	ca := certs.NewCA("ours")
	for name, c := range map[string]struct {
		hosts    []string
		settings string
		code     int
		want     string
	}{
		"for the address": {hosts: []string{"127.0.0.1"}, want: "0 warnings"},
		"for no host":     {code: 1, want: "names no host"},
		"name unknown":    {hosts: []string{"a.ns.svc"}, want: "set listen.tls.serverName"},
		"for the name":    {hosts: []string{"a.ns.svc"}, settings: "serverName: a.ns.svc", want: "0 warnings"},
		"for another":     {hosts: []string{"a.ns.svc"}, settings: "serverName: b.ns.svc", code: 1, want: "b.ns.svc"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			pair, hook := ca.Issue(certs.Spec{Name: "serving", Hosts: c.hosts}), fakehook.Start(t, fakehook.Options{}, named)
			file := configFile(t, fmt.Sprintf("listen: {tls: {certFile: crt, keyFile: key, %s}}\nwebhooks: [{upstream: {url: %s}}]", c.settings, hook.URL), harness.Files{"crt": pair.CertPEM, "key": pair.KeyPEM})
			expect(t, run(t, "", "doctor", "--config", file), c.code, c.want)
		})
	}
}

// The real kubeadm is the reference: doctor must find in its input what it finds in its output.
func TestDoctorAppliesPatchesAsKubeadmDoes(t *testing.T) {
	t.Parallel()
	kubeadm, err := tools.Find("kubeadm")
	if err != nil {
		t.Fatal(err)
	}
	const (
		flag    = "--authentication-token-webhook-config-file=/etc/hook/kubeconfig"
		volume  = "{name: hook, hostPath: {path: DIR}}"
		mount   = "{name: hook, mountPath: /etc/hook}"
		mounted = "spec: {volumes: [" + volume + "], containers: [{name: kube-apiserver, volumeMounts: [" + mount + "]}]}"
		adds    = "- {op: add, path: /spec/containers/0/command/-, value: " + flag + "}\n"
		ttl     = "[{op: add, path: /spec/containers/0/command/-, value: --authentication-token-webhook-cache-ttl=%s}]"
	)
	for name, c := range map[string]struct {
		patches map[string]string
		code    int
		want    string
	}{
		"json": {map[string]string{"kube-apiserver+json.yaml": adds + "- {op: add, path: /spec/volumes/0, value: " + volume + "}\n" +
			"- {op: add, path: /spec/containers/0/volumeMounts/-, value: " + mount + "}\n- {op: replace, path: /spec/containers/0/livenessProbe/periodSeconds, value: 5}"}, 0, "caches verdicts for 1m0s"},
		"strategic": {map[string]string{"kube-apiserver.yaml": mounted + "\n---\nspec: {containers: [{name: kube-apiserver, args: [" + flag + "]}]}"}, 0, "sends token reviews here"},
		"in order": {map[string]string{"kube-apiserver0+strategic.yaml": mounted, "kube-apiserver1+json.yaml": adds, "kube-apiserver2+json.yaml": fmt.Sprintf(ttl, "20s"),
			"kube-apiserver10+json.yaml": fmt.Sprintf(ttl, "10s"), "kube-apiserver9+json.yml": fmt.Sprintf(ttl, "9s"), "etcd+json.yaml": fmt.Sprintf(ttl, "1s")}, 0, "caches verdicts for 20s"},
		"merge":       {map[string]string{"kube-apiserver.yaml": mounted, "kube-apiserver1+json.yaml": adds, "kube-apiserver2+merge.json": `{"spec":{"hostNetwork":false}}`}, 0, "not on the host's network"},
		"no mount":    {map[string]string{"kube-apiserver+json.yaml": adds}, 1, "is in no hostPath volume"},
		"beside mode": {map[string]string{"kube-apiserver+json.yaml": "[{op: add, path: /spec/containers/0/command/-, value: --authorization-config=/etc/a}]"}, 1, "would not start with both"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			file := configFile(t, "webhooks: [{upstream: {url: "+fakehook.Start(t, fakehook.Options{}, named).URL+"}}]", harness.Files{"kubeconfig": kubeconfig("server: http://127.0.0.1:9440", "")})
			dir, patches := filepath.Dir(file), t.TempDir()
			for name, text := range c.patches {
				write(t, patches, harness.Files{name: []byte(strings.ReplaceAll(text, "DIR", dir))})
			}
			cluster := `apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: v1.34.0
certificatesDir: ` + dir + `
apiServer: {extraArgs: [{name: authentication-token-webhook-cache-ttl, value: 1m}]}`
			write(t, dir, harness.Files{"cluster.yaml": []byte(cluster), "kubeadm.yaml": fmt.Appendf(nil, `%s
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
localAPIEndpoint: {advertiseAddress: 192.0.2.1}
nodeRegistration: {criSocket: "unix://%s/none"}
patches: {directory: %q}`, cluster, dir, patches)})
			generate := exec.Command(kubeadm, "init", "phase", "control-plane", "apiserver", "--dry-run", "--config", dir+"/kubeadm.yaml")
			generate.Env = append(os.Environ(), "KUBEADM_INIT_DRYRUN_DIR="+dir)
			output, err := generate.CombinedOutput()
			if err != nil {
				t.Fatalf("%v\n%s", err, output)
			}
			// Where it writes depends on its version.
			made, _ := filepath.Glob(dir + "/*/kube-apiserver.yaml")
			for _, flags := range [][]string{{append(made, dir+"/kube-apiserver.yaml")[0]}, {dir + "/kubeadm.yaml"}, {dir + "/cluster.yaml", "--kubeadm-patches", patches}} {
				expect(t, run(t, "", append([]string{"doctor", "--config", file, "--apiserver-manifest"}, flags...)...), c.code, c.want)
			}
			expect(t, run(t, "", "doctor", "--config", file, "--apiserver-manifest", dir+"/cluster.yaml"), 1, "pass --kubeadm-patches")
		})
	}
}
