package setup

import (
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"io/fs"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/util/keyutil"

	"github.com/breakwater/breakwater/config"
)

const inGit = `apiVersion: breakwater/v1
peers: {address: ":9442", join: ["127.0.0.1:9442", "203.0.113.2:9442"], keyFile: peers.key}
webhooks:
- name: ldap # ours
  mode: observe
  upstream: {kubeconfig: @DIR@/kubeconfig}
  canary: {tokenFile: @DIR@/canary}
`

func gitNode(t *testing.T) node {
	return newNode(t, map[string]string{"git.yaml": inGit, "canary": "first-canary"})
}

func TestOneConfigServesEveryNodeAndAChangeAppliesAlone(t *testing.T) {
	one, two := gitNode(t), gitNode(t)
	one.apply(one.fromGit())
	o := two.fromGit()
	o.PeerAddress, o.PeerKey = "203.0.113.2", one.path("out/proxy/peers.key")
	two.apply(o)
	two.settled(two.fromGit())
	if a, b := one.config().Peers.Address, two.config().Peers.Address; a != "127.0.0.1:9442" || b != "203.0.113.2:9442" || one.read("git.yaml") != inGit {
		t.Errorf("got %s and %s", a, b)
	}

	one.edit("git.yaml", "observe", "enforce")
	plan, changed := one.apply(one.fromGit())
	if !slices.Equal(changed, []string{one.path("out/" + configFile)}) || plan.NeedsSteps(changed) || one.config().Webhooks[0].Mode != config.ModeEnforce {
		t.Errorf("changed %q", changed)
	}
	one.write("canary", "second-canary")
	must(t, one.refresh(false))
	one.contains("out/proxy/ldap.canary.token", "second-canary")
}

func TestGitUndoesNoEditAndDropsNoWebhookUnasked(t *testing.T) {
	n := gitNode(t)
	o := n.fromGit()
	n.apply(o)
	n.edit("out/"+configFile, "mode: observe", "mode: observe\n  refuse: [{user: mallory}]")
	n.apply(n.bare())
	n.refuses(o, "webhooks[ldap].refuse")
	o.Force = true
	n.apply(o)
	n.contains("out/"+configFile+".old", "mallory")
	if len(n.config().Webhooks[0].Refuse) > 0 {
		t.Error("--force did not replace it")
	}
	n.edit("git.yaml", "name: ldap", "name: renamed")
	n.refuses(n.fromGit(), "drops the webhook ldap")
	n.edit("git.yaml", "mode: observe", "mood: observe")
	n.refuses(n.fromGit(), "git.yaml:5:")
}

func TestADroppedWebhooksCredentialsAreRemoved(t *testing.T) {
	const second = "- {name: audit, path: /audit, upstream: {kubeconfig: @DIR@/kubeconfig}, callback: {tokenFile: @DIR@/canary}}\n"
	n := gitNode(t)
	n.write("token", "hook-secret")
	n.edit("kubeconfig", "token: hook-secret", "tokenFile: token")
	n.write("git.yaml", inGit+second)
	o := n.fromGit()
	n.apply(o)
	n.write("out/proxy/audit.callback.token", "put here by hand")
	n.write("git.yaml", inGit)
	o.Force = true
	n.apply(o)
	files := n.snapshot()
	for name, stays := range map[string]bool{
		"audit.upstream.kubeconfig": false, "audit.upstream.token": false, "audit.callback.token": true,
		"ldap.upstream.kubeconfig": true, "ldap.upstream.token": true, "ldap.canary.token": true, "peers.key": true,
	} {
		if _, there := files["out/proxy/"+name]; there != stays {
			t.Errorf("%s is there: %t", name, there)
		}
	}
	must(t, n.refresh(false))
	n.unchanged(files)
}

func TestAValueOfTheWrongShapeIsNotPaintedOver(t *testing.T) {
	for _, mistake := range []string{"state: /var/lib/mine", "state: {dir: {{ unfilled }}}", "listen: {tls: yes}", "admin: {address: [a]}"} {
		n := gitNode(t)
		n.write("git.yaml", inGit+mistake+"\n")
		n.refuses(n.fromGit(), "git.yaml:8:")
	}
}

func TestAWebhooksOwnKeysWinOverAMerge(t *testing.T) {
	n := newNode(t, map[string]string{"events": strings.Replace(kubeconfig, "hook.example", "events.example", 1), "git.yaml": `apiVersion: breakwater/v1
webhooks:
- &first {name: authentication, upstream: {kubeconfig: @DIR@/kubeconfig}}
- {name: audit, path: /audit, upstream: {kubeconfig: @DIR@/events}, <<: *first}
`})
	n.apply(n.fromGit())
	n.contains("out/proxy/authentication.upstream.kubeconfig", "hook.example")
	n.contains("out/proxy/audit.upstream.kubeconfig", "events.example")
}

func TestTheFlagsWriteAConfigThatSetsUpAnotherNode(t *testing.T) {
	one, two := gitNode(t), gitNode(t)
	o := one.first()
	o.Peers, o.Canary, o.Mode = []string{"127.0.0.1", "203.0.113.2"}, one.path("canary"), config.ModeEnforce
	plan, _ := one.apply(o)
	portable, err := plan.Portable()
	must(t, err)
	one.write("git.yaml", string(portable))
	one.settled(one.fromGit())

	two.write("git.yaml", one.read("git.yaml"))
	o = two.fromGit()
	o.PeerAddress = "203.0.113.2"
	two.apply(o)
	if got, want := two.read("out/"+configFile), strings.Replace(one.read("out/"+configFile), "address: 127.0.0.1:9442", "address: 203.0.113.2:9442", 1); got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
	two.contains("out/proxy/canary.token", "first-canary")
}

func TestWhatTheConfigWritesToIsWritable(t *testing.T) {
	for form, wants := range map[Form]map[string][]string{
		Systemd: {unitFile: {"RuntimeDirectory=breakwater-test\n", "ReadWritePaths=@DIR@/log\n", "ReadWritePaths=@DIR@/out/state\n", "PrivateTmp=no", "AF_NETLINK", "TimeoutStopSec=95s"}},
		StaticPod: {
			podFile:      {"mountPath: /run/breakwater-test, readOnly: false", "mountPath: @DIR@/log, readOnly: false", "terminationGracePeriodSeconds: 95"},
			tmpfilesFile: {"d /run/breakwater-test 0700 65532 65532"},
		},
	} {
		n := gitNode(t)
		n.write("git.yaml", inGit+"admin: {socket: /run/breakwater-test/admin.sock}\naudit: {file: @DIR@/log/audit}\nshutdown: {delay: 1m}\n")
		o := n.fromGit()
		o.Form = form
		plan, err := New(o)
		must(t, err)
		for name, want := range wants { // Only planned, since writing would touch /run.
			n.write(name, string(plan.read(name)))
			n.contains(name, want...)
		}
	}
}

func TestARenewalLeavesARunningAPIServerWorking(t *testing.T) {
	n := newNode(t, nil)
	issuer := new(Plan)
	made := pair{key: issuer.encoded(keyutil.MakeEllipticPrivateKeyPEM())}
	made.cert = issuer.encoded(certify(&x509.Certificate{
		Subject: pkix.Name{CommonName: "breakwater-ca"}, NotAfter: time.Now().Add(30 * 24 * time.Hour),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign, SubjectKeyId: []byte("another way"),
	}, made.key, nil))
	old, err := tls.X509KeyPair(made.cert, made.key)
	must(t, err)
	client := issuer.keepOrIssue(old, pair{}, "kube-apiserver", x509.ExtKeyUsageClientAuth)
	serving := issuer.keepOrIssue(old, pair{}, "breakwater", x509.ExtKeyUsageServerAuth, []byte{127, 0, 0, 1})
	must(t, issuer.encodeErr)
	n.apply(n.first())
	for name, data := range map[string][]byte{"ca/ca.crt": made.cert, "ca/ca.key": made.key, "proxy/ca.crt": made.cert, "proxy/serving.crt": serving.cert, "proxy/serving.key": serving.key} {
		n.write("out/"+name, string(data))
	}

	plan, _ := n.apply(n.bare())
	verify := func(cert, roots []byte, at time.Time) {
		t.Helper()
		pool := x509.NewCertPool()
		pool.AppendCertsFromPEM(roots)
		_, err := parseLeaf(t, cert).Verify(x509.VerifyOptions{Roots: pool, CurrentTime: at, KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageAny}})
		must(t, err)
	}
	renewed, later := []byte(n.read("out/proxy/ca.crt")), time.Now().Add(5*renewWithin)
	verify([]byte(n.read("out/proxy/serving.crt")), made.cert, time.Now())
	verify(client.cert, renewed, time.Now())
	verify([]byte(n.read("out/proxy/serving.crt")), renewed, later)
	verify(plan.clientIn("webhook.kubeconfig").ClientCertificateData, renewed, later)
	if !strings.Contains(strings.Join(plan.Notices, ""), "Restart kube-apiserver before") {
		t.Errorf("got %q", plan.Notices)
	}

	must(t, os.Remove(n.path("out/ca/ca.key")))
	n.refuses(n.bare(), "cannot keep the CA")
}

func parseLeaf(t *testing.T, text []byte) *x509.Certificate {
	t.Helper()
	block, _ := pem.Decode(text)
	cert, err := x509.ParseCertificate(block.Bytes)
	must(t, err)
	return cert
}

// The fixtures hold what each release wrote, but for keys and certificates, whose form has not changed.
func earlierFolder(t *testing.T, fixture string) node {
	n := newNode(t, nil)
	n.apply(n.first())
	for name := range n.snapshot() {
		if !strings.HasSuffix(name, ".crt") && !strings.HasSuffix(name, ".key") && !strings.Contains(name, "/apiserver/") {
			must(t, os.Remove(n.path(name)))
		}
	}
	files := os.DirFS("testdata/" + fixture)
	must(t, fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		if data, _ := fs.ReadFile(files, name); err == nil && !entry.IsDir() {
			n.write("out/"+name, string(data))
		}
		return err
	}))
	n.write("out/state/allows", "saved")
	n.edit("out/"+configFile, "mode: observe", "mode: enforce\n  refuse: [{user: mallory}]")
	return n
}

func TestAnEarlierReleasesFolderIsTakenOverWhole(t *testing.T) {
	for fixture, wants := range map[string][]string{
		"with-record": {podFile, "registry.example/breakwater:1", "dnsPolicy: ClusterFirstWithHostNet", "terminationGracePeriodSeconds: 80"},
		"no-record":   {unitFile, "User=nobody", "AF_NETLINK"},
	} {
		n := earlierFolder(t, fixture)
		before := n.snapshot()
		plan, _ := n.apply(n.first())
		for name, text := range before {
			if kept := strings.Count(name, "/") > 1; kept && n.read(name) != text {
				t.Errorf("%s: %s changed", fixture, name)
			}
		}
		n.contains("out/"+wants[0], wants[1:]...)
		portable, err := plan.Portable()
		must(t, err)
		n.write("git.yaml", string(portable))
		n.contains("git.yaml", "kubeconfig: @DIR@/kubeconfig", "mallory")
		loaded := n.config()
		n.apply(n.fromGit())
		if keys := config.Diff(loaded, n.config()); len(keys) > 0 {
			t.Errorf("%s: %v changed on the way through Git", fixture, keys)
		}
	}
}
