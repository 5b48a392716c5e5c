package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/breakwater/breakwater/test/internal/certs"
	"github.com/breakwater/breakwater/test/internal/fakehook"
	"github.com/breakwater/breakwater/test/internal/harness"
	"github.com/breakwater/breakwater/test/internal/tools"
)

// installed is a folder that init wrote, for a webhook whose credentials are files.
type installed struct {
	hook             *fakehook.Hook
	dir, out, config string
}

func install(t *testing.T, flags ...string) installed {
	t.Helper()
	ca := certs.NewCA("webhook")
	i := installed{hook: fakehook.Start(t, fakehook.Options{Cert: ca.Server()}, fakehook.Healthy), dir: shortDir(t)}
	i.out = i.dir + "/out"
	i.config = i.out + "/proxy/breakwater.yaml"
	write(t, i.dir, harness.Files{
		"ca.crt": ca.PEM, "token": []byte("first-" + marker),
		"kubeconfig": kubeconfig("server: "+i.hook.URL+"/review, certificate-authority: ca.crt", "tokenFile: token"),
	})
	expect(t, run(t, "", append([]string{"init", "--from-kubeconfig", i.dir + "/kubeconfig", "--out", i.out}, flags...)...), 0)
	return i
}

// doctor takes Breakwater to run as whoever runs the test, who may not be able
// to give files to the pod's user.
func (i installed) doctor(t *testing.T, flags ...string) harness.Result {
	t.Helper()
	write(t, i.dir, harness.Files{"own.service": []byte("[Service]\nExecStart=breakwater serve --config=" + i.config)})
	return run(t, "", append([]string{"doctor", "--config", i.config, "--breakwater-manifest", i.dir + "/own.service"}, flags...)...)
}

func TestDoctorNoticesARenewalAndRefreshCarriesItOver(t *testing.T) {
	t.Parallel()
	i := install(t)
	expect(t, i.doctor(t), 0, "ok copies")
	write(t, i.dir, harness.Files{"token": []byte("second-" + marker)})
	expect(t, i.doctor(t), 1, "FAIL copies out of date", "init refresh --out "+i.out)
	expect(t, run(t, "", "init", "refresh", "--out", i.out), 0, "refreshed "+i.out+"/proxy/upstream.token")
	expect(t, i.doctor(t), 0, "ok copies")
	if got := i.hook.Last().Header.Get("Authorization"); got != "Bearer second-"+marker {
		t.Errorf("the webhook was sent %q", got)
	}
}

func TestDoctorJudgesFilesAsThePodWould(t *testing.T) {
	t.Parallel()
	i := install(t)
	absolute := kubeconfig("server: "+i.hook.URL+"/review, certificate-authority: "+i.dir+"/ca.crt", "")
	write(t, i.out+"/proxy", harness.Files{"upstream.kubeconfig": absolute, "canary.token": []byte("good-canary")})
	config, err := os.ReadFile(i.config)
	if err != nil {
		t.Fatal(err)
	}
	write(t, i.out+"/proxy", harness.Files{"breakwater.yaml": []byte(string(config) + "  canary: {tokenFile: canary.token}\n")})
	expect(t, run(t, "", "doctor", "--config", i.config), 1, "ca.crt is in no hostPath volume", "canary.token is closed to user 65532", "ok canary")
}

func TestDoctorPassesWhatInitWritesForEachDistribution(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ distribution, kind, want string }{
		{"kubeadm", "authentication", "ok bad token"}, {"kubeadm", "audit", "ok audit took an empty batch"},
		{"k3s", "authentication", "sends token reviews here"}, {"rke2", "authentication", "sends token reviews here"},
	} {
		i := install(t, "--distribution", c.distribution, "--kind", c.kind)
		flags := i.out + "/kubeadm.yaml"
		if c.distribution != "kubeadm" {
			flags = filepath.Join(i.dir, c.distribution, "config.yaml")
			dropIns, _ := filepath.Glob(i.out + "/90-*")
			if err := os.MkdirAll(flags+".d", 0o755); err != nil {
				t.Fatal(err)
			}
			for _, file := range dropIns {
				if err := os.Rename(file, flags+".d/"+filepath.Base(file)); err != nil {
					t.Fatal(err)
				}
			}
		}
		expect(t, i.doctor(t, "--apiserver-manifest", flags), 0, c.want)
	}
}

func TestMistakesInInitsFlagsAreNamed(t *testing.T) {
	t.Parallel()
	i := install(t)
	for args, want := range map[string]string{
		"--kind tokens":    "is not one of",
		"--form daemonset": "is not one of",
		"--distribution charmed --form static-pod": "runs no static pods",
		"--dns-policy ClusterFirst":                "ClusterFirstWithHostNet",
		"--form systemd --dns-policy Default":      "no effect with --form systemd",
		"--config file":                            "make the change in that file",
		"--add --name ../up":                       "goes into file names",
		"--peer-key key":                           "need --peer",
		"--from-webhook-config file":               "give one of",
	} {
		expect(t, run(t, "", append([]string{"init", "--from-kubeconfig", i.dir + "/kubeconfig", "--out", i.out}, strings.Fields(args)...)...), 2, want)
	}
}

func TestNodesThatInitGaveOneKeyBecomePeers(t *testing.T) {
	t.Parallel()
	address := func() string {
		reserved, err := tools.ReserveAddress()
		if err != nil {
			t.Fatal(err)
		}
		return reserved
	}
	node := func(own string, flags ...string) installed {
		return install(t, append([]string{"--listen", address(), "--admin-listen", address(), "--peer-address", own}, flags...)...)
	}
	own := address()
	first := node(own, "--peer", own)
	harness.Start(t, harness.Options{Args: []string{"serve", "--config", first.config}})
	same := []string{"--from-kubeconfig", first.dir + "/kubeconfig", "--peer", own}
	withKey, without := node(address(), append(same, "--peer-key", first.out+"/proxy/peers.key")...), node(address(), same...)
	harness.Eventually(t, "doctor reaches the first node", func() bool { return withKey.doctor(t, "--strict").Code == 0 })
	expect(t, withKey.doctor(t), 0, "agrees on the key")
	expect(t, without.doctor(t, "--strict"), 1, "peers WARN", "key")
}

func TestAFilesNameDoesNotActOnTheTerminal(t *testing.T) {
	t.Parallel()
	dir := shortDir(t)
	for _, flag := range []string{"--from-kubeconfig", "--from-webhook-config", "--config"} {
		result := run(t, "", "init", flag, dir+"/\x1b[2Jmissing", "--out", dir+"/out")
		expect(t, result, 1, `\x1b[2Jmissing`)
		if strings.Contains(result.Stdout+result.Stderr, "\x1b") {
			t.Errorf("%s: got %q", flag, result.Stderr)
		}
	}
}
