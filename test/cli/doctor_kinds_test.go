package cli

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/breakwater/breakwater/test/internal/certs"
	"github.com/breakwater/breakwater/test/internal/fakehook"
	"github.com/breakwater/breakwater/test/internal/harness"
)

func redirecting(status int, location string) fakehook.Script {
	return func(c fakehook.Call) fakehook.Reply {
		if c.URL.Path == "/moved" {
			return fakehook.Healthy(c)
		}
		return fakehook.Text(status, "").WithHeader("Location", location)
	}
}

func TestDoctorTriesEveryKindOfReview(t *testing.T) {
	t.Parallel()
	onlyAt := func(c fakehook.Call) fakehook.Reply {
		if c.URL.Path != "/validate" || !strings.Contains(string(c.Body), `"dryRun":true`) {
			return fakehook.Text(http.StatusNotFound, "")
		}
		return c.Admit(false)
	}
	for name, c := range map[string]struct {
		script fakehook.Script
		args   string
		code   int
		want   string
	}{
		"admission path": {onlyAt, "--review admission --path /validate", 0, "rejected a dry run of a Pod at /validate"},
		"wrong path":     {onlyAt, "--review admission --path /mutate", 1, "HTTP 404 Not Found at /mutate"},
		"wrong uid":      {func(c fakehook.Call) fakehook.Reply { c.UID = "other"; return c.Admit(true) }, "--review admission", 1, "request's uid"},
		"no response":    {always(200, "{}"), "--review admission", 1, "not an AdmissionReview"},
		"image":          {always(200, `{"status":{"allowed":true}}`), "--review image", 0, "admitted a made-up image"},
		"audit":          {fakehook.Broken, "--review audit", 1, "FAIL audit"},
		"authorizer, v1 only": {func(c fakehook.Call) fakehook.Reply {
			if c.APIVersion != "authorization.k8s.io/v1" {
				return fakehook.Text(http.StatusInternalServerError, "")
			}
			return c.Answer("{}")
		}, "--review access", 0, "had no opinion"},
		"takes no Pod": {always(400, ""), "--review admission", 1, "pass --webhook-config"},
		"needs groups": {func(c fakehook.Call) fakehook.Reply {
			if !strings.Contains(string(c.Spec), `"group":["system:authenticated"]`) {
				return fakehook.Reply{Raw: func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }}
			}
			return c.Answer("{}")
		}, "--review access", 0, "had no opinion"},
		"307":           {redirecting(307, "/moved"), "", 0, "ok bad token"},
		"302":           {redirecting(302, "/moved"), "", 1, "would turn the POST into a GET"},
		"307 elsewhere": {redirecting(307, unused(t)+"/moved"), "", 1, "to another scheme, host or port"},
		"307 for ever":  {redirecting(307, "/again"), "", 1, "more times than Breakwater follows"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			file := configFile(t, harness.Simple(fakehook.Start(t, fakehook.Options{}, c.script).URL, "deadline: 20s").YAML(), nil)
			expect(t, run(t, "", append([]string{"doctor", "--config", file}, strings.Fields(c.args)...)...), c.code, c.want)
		})
	}
}

func TestDoctorTriesEveryReplica(t *testing.T) {
	t.Parallel()
	good, broken := fakehook.Start(t, fakehook.Options{}, named), fakehook.Start(t, fakehook.Options{}, fakehook.Broken)
	byName := strings.Replace(good.Address, "127.0.0.1", "localhost", 1)
	file := configFile(t, fmt.Sprintf("webhooks: [{name: w, upstream: {url: %s, replicas: [%q, %q, %q]}}]", unused(t), broken.Address, byName, good.Address), nil)
	expect(t, run(t, "", "doctor", "--config", file), 1, byName+" resolves to",
		"webhook w at "+broken.Address+" ok tcp connected to "+broken.Address+" FAIL bad token",
		"webhook w at "+good.Address+" ok tcp connected to "+good.Address+" ok bad token")
	if good.Calls() != 1 {
		t.Errorf("a replica that is listed twice got %d calls", good.Calls())
	}
}

func TestDoctorFollowsEachWayToAWebhook(t *testing.T) {
	t.Parallel()
	ca := certs.NewCA("ours")
	serving, client := ca.Server(), ca.Client("kube-apiserver")
	const (
		here        = "server: https://127.0.0.1:9440, certificate-authority: ca.crt"
		user        = "client-certificate: client.crt, client-key: client.key"
		image       = "{imagePolicy: {kubeConfigFile: /etc/hook/kubeconfig, defaultAllow: true}}"
		imageFlags  = "--enable-admission-plugins=ImagePolicyWebhook --enable-admission-plugins=NodeRestriction --admission-control-config-file=/etc/hook/"
		tokenFlags  = "--authentication-token-webhook-config-file=/etc/hook/"
		accessFlags = "--authorization-webhook-config-file=/etc/hook/kubeconfig "
	)
	files := harness.Files{
		"ca.crt": ca.PEM, "tls.crt": serving.CertPEM, "tls.key": serving.KeyPEM, "client.crt": client.CertPEM, "client.key": client.KeyPEM,
		"kubeconfig": kubeconfig(here, user), "proxied": kubeconfig(here+", proxy-url: 'http://u:"+marker+"@proxy.invalid'", user),
		"old.yaml":    []byte(image),
		"inline.yaml": []byte("plugins: [{name: ImagePolicyWebhook, configuration: " + image + "}]"),
		"path.yaml":   []byte("plugins: [{name: ImagePolicyWebhook, path: old.yaml}]"),
		"users":       []byte("users: [{name: '127.0.0.1:9440', user: {" + user + "}}]"),
		"static.yaml": []byte("plugins: [{name: MutatingAdmissionWebhook, configuration: {kubeConfigFile: /etc/hook/users, staticManifestsDir: /etc/hook/static}}]"),
		"astray.yaml": []byte("plugins: [{name: ValidatingAdmissionWebhook, configuration: {staticManifestsDir: /etc/static}}]"),
		"users.yaml":  []byte("plugins: [{name: MutatingAdmissionWebhook, configuration: {kubeConfigFile: /etc/hook/users}}]"),
		"short.yaml":  []byte("authorizers: [{webhook: {timeout: 100ms, subjectAccessReviewVersion: v1, connectionInfo: {kubeConfigFile: /etc/hook/kubeconfig}}}]"),
	}
	for name, c := range map[string]struct {
		flags      string
		registered bool
		code       int
		want       string
	}{
		"image, old form":   {imageFlags + "old.yaml", false, 0, "rejected a made-up image"},
		"image, inline":     {imageFlags + "inline.yaml", false, 0, "sends image reviews here"},
		"image, by path":    {imageFlags + "path.yaml", false, 0, "sends image reviews here"},
		"audit":             {"--audit-webhook-config-file=/etc/hook/kubeconfig", false, 0, "no --audit-policy-file"},
		"admission":         {"--admission-control-config-file=/etc/hook/users.yaml", true, 0, "a dry run of a Deployment at /mutate"},
		"static manifests":  {"--admission-control-config-file=/etc/hook/static.yaml", false, 0, "a dry run of a Deployment at /mutate"},
		"static, unmounted": {"--admission-control-config-file=/etc/hook/astray.yaml", false, 1, "/etc/static is in no hostPath volume"},
		"admission, no key": {"--v=2", true, 1, "a user called 127.0.0.1:9440"},
		"short time-out":    {"--authorization-config=/etc/hook/short.yaml", false, 1, "past kube-apiserver's time-out of 100ms"},
		"mode leaves it":    {accessFlags + "--authorization-mode=RBAC", false, 1, "add Webhook to --authorization-mode"},
		"flags and a file":  {accessFlags + "--authorization-config=/etc/hook/short.yaml", false, 1, "would not start with both"},
		"proxy-url":         {tokenFlags + "proxied", false, 1, "FAIL proxy"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			hook := fakehook.Start(t, fakehook.Options{}, func(c fakehook.Call) fakehook.Reply { return fakehook.Healthy(c).After(100 * time.Millisecond) })
			file := configFile(t, "listen: {tls: {certFile: tls.crt, keyFile: tls.key, clientCAFile: ca.crt}}\nwebhooks: [{deadline: 20s, upstream: {url: "+hook.URL+"}}]", files)
			dir := filepath.Dir(file)
			write(t, dir, harness.Files{"pod.yaml": manifest(dir, c.flags), "static/registered.yaml": fmt.Appendf(nil, `kind: MutatingWebhookConfiguration
webhooks:
- name: policy.example.com
  clientConfig: {url: "https://127.0.0.1:9440/mutate", caBundle: %s}
  rules: [{operations: [UPDATE], apiGroups: [apps], apiVersions: [v1], resources: [deployments]}]`, base64.StdEncoding.EncodeToString(ca.PEM))})
			args := []string{"doctor", "--config", file, "--apiserver-manifest", dir + "/pod.yaml"}
			if c.registered {
				args = append(args, "--webhook-config", dir+"/static/registered.yaml")
			}
			expect(t, run(t, "", args...), c.code, c.want)
		})
	}
}

// The URL's host is never dialled: the one replica is.
func TestDoctorKnowsThatBreakwaterIgnoresProxyVariables(t *testing.T) {
	t.Parallel()
	hook := fakehook.Start(t, fakehook.Options{}, named)
	file := configFile(t, "webhooks: [{upstream: {url: 'http://hook.invalid', replicas: ['"+hook.Address+"']}}]", harness.Files{"kubeconfig": kubeconfig("server: http://127.0.0.1:9440", "")})
	dir := filepath.Dir(file)
	write(t, dir, harness.Files{"api.service": []byte("[Service]\nEnvironment=HTTP_PROXY=http://u:" + marker + "@proxy.invalid:3128\nExecStart=kube-apiserver --authentication-token-webhook-config-file=" + dir + "/kubeconfig")})
	expect(t, run(t, "", "doctor", "--config", file, "--apiserver-manifest", dir+"/api.service"), 0, "kube-apiserver's proxy variables send calls for the webhook through proxy.invalid:3128")
}

func TestDoctorAppliesClientNames(t *testing.T) {
	t.Parallel()
	i := install(t)
	config, err := os.ReadFile(i.config)
	if err != nil {
		t.Fatal(err)
	}
	for name, code := range map[string]int{"kube-apiserver": 0, "another": 1} {
		write(t, i.out+"/proxy", harness.Files{"breakwater.yaml": []byte(strings.Replace(string(config), "  tls:\n", "  tls:\n    clientNames: ["+name+"]\n", 1))})
		expect(t, i.doctor(t, "--apiserver-manifest", i.out+"/kubeadm.yaml"), code, []string{"which we trust", "listen.tls.clientNames"}[code])
	}
}
