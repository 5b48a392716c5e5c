package inject

import (
	"cmp"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/breakwater/breakwater/config"
)

const usual = "9440 9443 gate-tls tls.crt tls.key"

func plus(document string) []string { return []string{lastLine, "---\n" + document + "\n" + lastLine} }

func secondSecret(name string, edits ...string) []string {
	return append(edits, volumeLine, volumeLine+"      - {name: "+name+", secret: {secretName: "+name+"}}\n",
		mountLine, mountLine+"            - {name: "+name+", mountPath: /other}\n")
}

const canary = "{apiVersion: apps/v1, kind: Deployment, metadata: {name: canary}, spec: {template: {metadata: {labels: {app: gate}}, spec: {containers: [{name: c, ports: [{name: admit, containerPort: 1}]}]}}}}"

const podIP = "\n          env: [{name: IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}]"

const onPods = "rules: [{apiGroups: [''], resources: [pods]}]"

// unnamedWith takes the name off the webhook's port, and registers the webhook.
func unnamedWith(fields string) []string {
	return append(plus("{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, webhooks: [{clientConfig: {service: {name: gate}}, "+fields+"}]}"),
		"targetPort: admit", "targetPort: 9443", ", name: admit", "")
}

func confirm(fact string) Options { return Options{Confirmed: []string{fact}} }

func amounts(t *testing.T, text string) (a Amounts) {
	must(t, a.Set(text))
	return a
}

// secretFor adds a Secret whose certificate is for one name.
func secretFor(t *testing.T, secret, name string) []string {
	public, private, err := ed25519.GenerateKey(nil)
	must(t, err)
	template := &x509.Certificate{DNSNames: []string{name}}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	must(t, err)
	return plus(fmt.Sprintf("{kind: Secret, metadata: {name: %s}, stringData: {tls.key: '', tls.crt: %q}}", secret, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})))
}

type variant struct {
	edits   []string
	options Options
	// wiring defaults to usual. The output has each of has.
	wiring, note string
	has          []string
}

func (v variant) check(t *testing.T) {
	got := injected(t, sample(t, v.edits...), v.options)
	if got.wiring != cmp.Or(v.wiring, usual) {
		t.Errorf("wired as %q in\n%s", got.wiring, got.text)
	}
	if !strings.Contains(got.notes, v.note) {
		t.Errorf("noted %q, want %q", got.notes, v.note)
	}
	contains(t, got.text, v.has...)
}

func TestFindsTheWorkloadAndPort(t *testing.T) {
	for name, v := range map[string]variant{
		"a named port":     {note: "on port 9440, not 9443", has: []string{"targetPort: admit ", "targetPort: metrics", "name: admit-direct", "serverName: gate.guard.svc", "  port: 9443\n", "terminationGracePeriodSeconds: 56"}},
		"a StatefulSet":    {edits: []string{"Deployment", "StatefulSet"}},
		"a DaemonSet":      {edits: []string{"Deployment", "DaemonSet"}},
		"no namespace":     {edits: []string{", namespace: guard", ""}, has: []string{"serverName: gate\n"}},
		"a numeric target": {edits: []string{"targetPort: admit", "targetPort: 9443"}, has: []string{"targetPort: admit # not"}},
		"no target":        {edits: []string{"      targetPort: admit   # not métrics\n", "", "9443", "443"}, wiring: "9440 443 gate-tls tls.crt tls.key"},
		"a port with no name": {
			edits: []string{"targetPort: admit", "targetPort: 9443", ", name: admit", ""}, note: "has no name",
		},
		"no name, and the webhook fails open":  {edits: unnamedWith("failurePolicy: Ignore, " + onPods)},
		"no name, and its own pods are exempt": {edits: unnamedWith("namespaceSelector: {matchLabels: {judged: 'yes'}}, " + onPods)},
		"no name, and it judges other kinds":   {edits: unnamedWith("rules: [{apiGroups: [example.com], resources: ['*']}]")},
		"no name, and it is not running":       {edits: unnamedWith(onPods), options: confirm("not-running")},
		"a port that is not listed": {
			edits: []string{"targetPort: admit", "targetPort: 7000"}, options: Options{Container: "manager"},
			wiring: "9440 7000 gate-tls tls.crt tls.key",
		},
		"the only port": {edits: []string{"port: 443", "port: 8443", "    - {name: metrics, port: 8080, targetPort: metrics}\n", ""}},
		"a chosen port": {edits: []string{"port: 443", "port: 8443"}, options: Options{Port: "https"}},
		"our ports in use": {
			edits: []string{"9443", "9440", noArgs, `args: ["--pprof=:9441"]`}, wiring: "9442 9440 gate-tls tls.crt tls.key",
		},
		"our names in use": {
			edits: append(plus("{apiVersion: v1, kind: ConfigMap, metadata: {name: gate-breakwater, namespace: guard}}"), "serving", "breakwater-config", "metrics", "breakwater"), options: Options{TLSVolume: "breakwater-config"},
			has: []string{"name: breakwater2\n", "port: breakwater2\n"},
		},
		"a chosen workload": {edits: plus(canary), options: Options{Workload: "deployment/gate"}},
		"a chart's test pod": {
			edits: append(plus("{apiVersion: v1, kind: Pod, metadata: {name: t, labels: {app: gate}, annotations: {helm.sh/hook: test}}}"), "targetPort: admit", "targetPort: 9443"),
		},
		"a namesake elsewhere": {edits: plus("{apiVersion: v1, kind: Service, metadata: {name: gate, namespace: other}}"), options: Options{Namespace: "guard"}},
	} {
		t.Run(name, v.check)
	}
}

func TestFindsTheCertificate(t *testing.T) {
	const pems = "9440 9443 gate-tls cert.pem key.pem"
	for name, v := range map[string]variant{
		"items":                         {edits: []string{"gate-tls}", "gate-tls, items: [{key: a, path: cert.pem}, {key: b, path: key.pem}, {key: c, path: ca.pem}]}"}, wiring: pems},
		"the Secret's keys":             {edits: plus("{apiVersion: v1, kind: Secret, metadata: {name: gate-tls}, data: {cert.pem: '', key.pem: '', ca.crt: ''}}"), wiring: pems},
		"an empty Secret":               {edits: plus("{apiVersion: v1, kind: Secret, metadata: {name: gate-tls}}")},
		"flags":                         {edits: secondSecret("db-tls", noArgs, "args: [--tlsCertFile=/id/cert.pem, --tls-key, /id/key.pem, --client-cert=/other/c.pem]"), wiring: pems},
		"plain flags":                   {edits: []string{noArgs, "command: [sh, -c, 'gate -cert /id/cert.pem -key /id/key.pem']"}, wiring: pems},
		"variables":                     {edits: []string{noArgs, "env: [{name: TLS_CERT, value: /id/cert.pem}, {name: TLS_KEY, value: /id/key.pem}]"}, wiring: pems},
		"a folder's flag":               {edits: secondSecret("db-tls", noArgs, "args: [--cert-dir=/id/]")},
		"a folder and names":            {edits: []string{noArgs, "args: [--cert-dir=/id, --cert-name=cert.pem, --key-name=key.pem, --ca-name=ca.pem]"}, wiring: pems},
		"no extensions":                 {edits: []string{noArgs, "args: [--tls-cert-path=/id/cert, --webhook-key=/id/key]"}, wiring: "9440 9443 gate-tls cert key"},
		"kubebuilder":                   {edits: append(secondSecret("db-tls"), "/id}", controllerRuntimeDir+"}")},
		"cert-manager":                  {edits: secondSecret("db-tls", plus("{apiVersion: cert-manager.io/v1, kind: Certificate, spec: {secretName: gate-tls, dnsNames: [gate.guard.svc]}}")...)},
		"an identity":                   {edits: []string{"serving", "identity", "gate-tls", "gate-id"}, wiring: "9440 9443 gate-id tls.crt tls.key"},
		"a lone Secret":                 {edits: []string{"serving", "certs", "gate-tls", "acme-prod"}, wiring: "9440 9443 acme-prod tls.crt tls.key"},
		"OpenShift":                     {edits: secondSecret("misc", "kind: Service\nmetadata:", "kind: Service\nmetadata: {name: gate, annotations: {service.beta.openshift.io/serving-cert-secret-name: misc}}\nx:"), wiring: "9440 9443 misc tls.crt tls.key"},
		"its name":                      {edits: secondSecret("db-tls"), note: `until "tls.crt" and "tls.key" are there`},
		"not the metrics' pair":         {edits: secondSecret("server-cert", noArgs, "args: [--metrics-cert-path=/other, --webhook-cert-path=/id]")},
		"not a backend's pair":          {edits: secondSecret("certs", noArgs, "args: [--ldap-cert=/other/tls.crt]")},
		"variables in flags":            {edits: secondSecret("certs", noArgs, "args: [--cert-dir=$(D)]\n          env: [{name: D, value: /id}]")},
		"variables with its name":       {edits: secondSecret("certs", noArgs, "env: [{name: GATE_TLS_CERT_FILE, value: /id/cert.pem}, {name: GATE_TLS_KEY_FILE, value: /id/key.pem}]"), wiring: pems},
		"optional, and filled by a job": {edits: append(plus("{kind: Job, spec: {template: {spec: {containers: [{args: [--secret-name=gate-tls]}]}}}}"), "gate-tls}", "gate-tls, optional: yes}")},
		"optional, and chosen":          {edits: []string{"gate-tls}", "gate-tls, optional: true}"}, options: Options{TLSVolume: "serving"}},
		"its content":                   {edits: secondSecret("misc", secretFor(t, "misc", "gate.guard.svc")...), wiring: "9440 9443 misc tls.crt tls.key"},
		"another name":                  {edits: secretFor(t, "gate-tls", "auth.example"), options: Options{ServerName: "auth.example"}, has: []string{"serverName: auth.example"}},
		"projected":                     {edits: []string{"secret: {secretName: gate-tls}", "projected: {sources: [{secret: {name: gate-tls, items: [{key: a, path: a/s.crt}, {key: b, path: a/s.key}]}}]}"}, wiring: "9440 9443 gate-tls a/s.crt a/s.key"},
		"subPaths": {
			edits:  []string{mountLine, "            - {name: serving, mountPath: /a, subPath: cert.pem}\n            - {name: serving, mountPath: /b, subPath: key.pem}\n"},
			wiring: pems,
		},
		"for root alone": {edits: []string{"gate-tls}", "gate-tls, defaultMode: 0400}"}, has: []string{"- name: breakwater-tls\n        secret:\n          secretName: gate-tls\n", "defaultMode: 0400"}},
		"made by the webhook": {
			edits:  []string{"secret: {secretName: gate-tls}", "emptyDir: {}", noArgs, "args: [--cert-dir=/id/made, --cert-name=tls.crt]\n          securityContext: {runAsUser: 1001}"},
			wiring: "9440 9443 none made/tls.crt made/tls.key", has: []string{"  runAsUser: 1001\n"},
		},
		"chosen": {edits: secondSecret("b"), options: Options{TLSVolume: "b", CertFile: "c", KeyFile: "k"}, wiring: "9440 9443 b c k"},
		"not mounted": {
			edits:   []string{"      volumes:\n" + volumeLine, "      volumes:  # none\n", "          volumeMounts:\n" + mountLine, ""},
			options: Options{TLSSecret: "gate-tls"}, has: []string{"# none\n", "optional: true\n"}, note: "do not show the files",
		},
	} {
		t.Run(name, v.check)
	}
}

func TestKeepsWhatSurroundsTheWebhookWorking(t *testing.T) {
	policy := func(selector, ports string) []string {
		return plus("{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, spec: {podSelector: {matchLabels: {app: " + selector + "}}, ingress: [{ports: [" + ports + "]}]}}")
	}
	for name, v := range map[string]variant{
		"a policy by number":                {edits: policy("gate", "{port: 9443}"), has: []string{`[{port: 9443}, {protocol: TCP, port: 9440}]`}},
		"a policy by range":                 {edits: policy("gate", "{port: 9442, endPort: 9500}"), has: []string{"port: 9440}"}},
		"a policy by name":                  {edits: policy("gate", "{port: admit}"), has: []string{"[{port: admit}]"}},
		"a policy for metrics":              {edits: policy("gate", "{port: 8080}"), has: []string{"[{port: 8080}]"}},
		"a policy for other pods":           {edits: policy("other", "{port: 9443}"), has: []string{"[{port: 9443}]"}},
		"a plugin's policy with both ports": {edits: plus("{apiVersion: cilium.io/v2, kind: CiliumNetworkPolicy, spec: {ports: ['9443', '9440']}}")},
		"a mesh's port lists": {
			edits: []string{"{labels: {app: gate}}", "{labels: {app: gate}, annotations: {traffic.sidecar.istio.io/excludeInboundPorts: '9443', " +
				"config.linkerd.io/skip-inbound-ports: '1, 9442-9450', config.linkerd.io/opaque-ports: '8080', config.linkerd.io/skip-outbound-ports: '9443'}}"},
			has: []string{"InboundPorts: '9443,9440'", "'1, 9442-9450,9440'", "opaque-ports: '8080'", "outbound-ports: '9443'"},
		},
		"an API on another port": {edits: plus("{kind: APIService, spec: {service: {name: gate, namespace: guard, port: 8080}}}")},
		"a second Service": {
			edits: plus("{apiVersion: v1, kind: Service, metadata: {name: debug}, spec: {selector: {app: gate}, ports: [{port: 1, targetPort: admit}]}}"),
			note:  "straight to the webhook", has: []string{"{port: 1, targetPort: 9443}"},
		},
		"the node's network": {
			edits: []string{podLine, "      hostNetwork: true\n" + podLine}, options: Options{ListenPort: 7001, AdminPort: 7002, CAFile: "ca.crt"},
			wiring: "7001 9443 gate-tls tls.crt tls.key", note: "on the node", has: []string{"serverName: gate.guard.svc", "caFile: /etc/breakwater/tls/ca.crt"},
		},
		"a pod that runs as root":               {edits: []string{podLine, "      securityContext: {runAsUser: 0}\n" + podLine}, has: []string{"runAsUser: 65532"}},
		"its own sleep":                         {edits: []string{noArgs, "lifecycle: {preStop: {exec: {command: [sleep, '7']}}}"}, has: []string{"[sleep, '7']}}}\n", "delay: 7s"}},
		"its own hook":                          {edits: []string{noArgs, "lifecycle: {preStop: {exec: {command: [bye]}}}"}, has: []string{"[bye]", "delay: 10s"}},
		"its own grace period":                  {edits: []string{podLine, "      terminationGracePeriodSeconds: 10\n" + podLine}, has: []string{"terminationGracePeriodSeconds: 36\n"}},
		"client certificates that are optional": {edits: []string{noArgs, "args: [--client-ca-file=/ca]"}, options: confirm("no-client-cert")},
		"client certificates that are off":      {edits: []string{noArgs, "args: [--client-ca-file=, --tls-client-auth=false, --client-cache=1, --db-client-ca=/ca]"}},
		"a client certificate of its own": {
			edits:   []string{noArgs, "args: [--client-ca-file=/ca]"},
			options: Options{CAFile: "ca.crt", Overrides: []byte("{listen: {tls: {clientCAFile: ca}}, webhooks: [{upstream: {tls: {certFile: c, keyFile: k}}}]}")},
		},
		"other uses of the pod's address": {edits: []string{noArgs, "args: [--metrics-bind-address=$(IP):8080, --advertise-address=$(IP), --bind=0.0.0.0]" + podIP}},
	} {
		t.Run(name, v.check)
	}
}

func TestRefusesWithTheWayOut(t *testing.T) {
	for want, v := range map[string]variant{
		`--service with one that it has ("gate")`: {options: Options{Service: "gates"}},
		"--namespace with one of":                 {edits: plus("{apiVersion: v1, kind: Service, metadata: {name: gate, namespace: other}}")},
		"has no selector":                         {edits: []string{"  selector: {app: gate}\n", ""}},
		"headless":                                {edits: []string{"  selector: {app: gate}\n", "  selector: {app: gate}\n  clusterIP: None\n"}},
		`--port with the one that takes reviews ("8080", "8443")`: {edits: []string{"port: 443", "port: 8443"}},
		"no workload":                                   {edits: []string{"{labels: {app: gate}}", "{labels: {app: other}}"}},
		"--workload":                                    {edits: plus(canary)},
		`a port named "nowhere"`:                        {edits: []string{"targetPort: admit", "targetPort: nowhere"}},
		"--container":                                   {edits: []string{"targetPort: admit", "targetPort: 7000"}},
		`files of "serving" (["password"])`:             {edits: plus("{apiVersion: v1, kind: Secret, metadata: {name: gate-tls}, data: {password: ''}}")},
		"--tls-volume with one of":                      {edits: secondSecret("webhook-cert")},
		"nothing shows that the webhook serves with it": {edits: []string{"gate-tls", "gate-client-tls"}},
		`volume "serving": nothing shows`:               {edits: []string{"gate-tls", "db-tls"}},
		`volume "login": nothing shows`:                 {edits: []string{"serving", "login", "gate-tls", "gate-password"}},
		"mounts no certificate":                         {edits: []string{noArgs, "args: [--tls-cert-file=/baked/in.crt]"}},
		"optional, and nothing here fills it":           {edits: []string{"gate-tls}", "gate-tls, optional: true}"}},
		"keeps only in memory":                          {edits: []string{noArgs, "args: [--serving-ca-secret-name=root]"}, options: Options{TLSSecret: "root"}},
		`names "pair"`:                                  {edits: []string{mountLine, "", noArgs, "args: [--tlsSecretName=pair]"}},
		"it is a CA":                                    {edits: plus("{apiVersion: cert-manager.io/v1, kind: Certificate, spec: {secretName: gate-tls, isCA: true}}"), options: Options{TLSVolume: "serving"}},
		"it is a client's":                              {edits: plus("{apiVersion: cert-manager.io/v1, kind: Certificate, spec: {secretName: gate-tls, dnsNames: [gate.guard.svc], usages: [client auth]}}")},
		"pass --server-name":                            {edits: secretFor(t, "gate-tls", "db.guard.svc")},
		"no runAsUser":                                  {edits: []string{"secret: {secretName: gate-tls}", "emptyDir: {}", noArgs, "args: [--cert-dir=/id]"}},
		"--confirm loopback":                            {edits: []string{noArgs, "args: [--bind=$(IP)]" + podIP}},
		`"--webhook" of Deployment "gate" binds`:        {edits: []string{noArgs, "command: [sh, -c, 'gate --webhook $IP:9443']" + podIP}},
		"--confirm no-client-cert":                      {edits: []string{noArgs, "args: [--tls-client-ca-file=/id/ca.crt]"}},
		"--confirm not-running":                         {edits: unnamedWith(onPods)},
		"--confirm port-open":                           {edits: plus("{apiVersion: security.istio.io/v1, kind: PeerAuthentication, spec: {portLevelMtls: {9443: {mode: DISABLE}}}}")},
		"--confirm reviews-only":                        {edits: plus("{kind: APIService, spec: {service: {name: gate, namespace: guard}}}")},
		"sends its own traffic":                         {edits: plus("{kind: Ingress, spec: {defaultBackend: {service: {name: gate, port: {name: https}}}}}")},
		"gRPC":                                          {edits: []string{"port: 443", "port: 443\n      appProtocol: grpc"}},
		"whose pods would leave it":                     {edits: append(plus(canary), "{name: admit, containerPort: 1}", "{containerPort: 9443}", "targetPort: admit", "targetPort: 9443"), options: Options{Workload: "gate"}},
		"than --limits allows":                          {options: Options{Requests: amounts(t, "cpu=2"), Limits: amounts(t, "cpu=1")}},
		"aliases stand for":                             {edits: plus("a: &a [*a]")},
		"second document":                               {edits: plus("a: 1\n--- {b: 2}")},
		`has no volume "tls"`:                           {options: Options{TLSVolume: "tls"}},
		"--cert-file and --key-file":                    {edits: plus("{apiVersion: v1, kind: Secret, metadata: {name: gate-tls}, data: {a.crt: '', a.key: '', b.crt: '', b.key: ''}}")},
		"--listen-port and":                             {edits: []string{podLine, "      hostNetwork: true\n" + podLine}},
		"already uses port 8080":                        {options: Options{AdminPort: 8080}},
		"--namespace or --server-name":                  {edits: []string{", namespace: guard", ""}, options: Options{CAFile: "ca.crt"}},
		"already has a container":                       {edits: []string{"name: logs", "name: breakwater"}},
		"carriage return":                               {edits: []string{"\n", "\r"}},
		"line 27":                                       {edits: []string{`image: "gate:1"`, "image: a: b"}},
		"containerPort":                                 {edits: []string{"containerPort: 9443", "containerPort: high"}},
		"not a Kubernetes object":                       {edits: plus("no such chart")},
		"deadlin":                                       {options: Options{Overrides: []byte("webhooks: [{deadlin: 1s}]")}},
		"in one document":                               {options: Options{Overrides: []byte("log: {level: debug}\n---\nlog: {level: warn}")}},
		"one entry":                                     {options: Options{Overrides: []byte("webhooks: {deadline: 1s}")}},
	} {
		if result, err := run(sample(t, v.edits...), v.options); err == nil || !strings.Contains(err.Error(), want) || result.Manifests != "" {
			t.Errorf("got %v, want %q and no output", err, want)
		}
	}
}

func TestLaterRunChangesOnlyWhatItIsGiven(t *testing.T) {
	first := injected(t, sample(t), Options{Overrides: []byte("log: {level: debug}\nwebhooks: [{limits: {maxConcurrent: 4}}]")})
	second := injected(t, first.text, Options{Image: "breakwater:2", Mode: config.ModeEnforce})
	if want := strings.NewReplacer("breakwater:1", "breakwater:2", "mode: observe", "mode: enforce").Replace(first.text); second.text != want {
		t.Errorf("got\n%s\nwant\n%s", second.text, want)
	}
	if hook := second.settings.Webhooks[0]; hook.Limits.MaxConcurrent.Value != 4 || hook.Mode != config.ModeEnforce || second.settings.Log.Level != "debug" {
		t.Errorf("got %+v", second.settings)
	}
}

func TestTakesWhatAnEarlierReleaseWrote(t *testing.T) {
	old, err := os.ReadFile("testdata/injected-b4dabcb.yaml")
	must(t, err)
	if same := injected(t, string(old), Options{}); same.text != string(old) {
		t.Errorf("with no new flag it became\n%s", same.text)
	}
	got := injected(t, string(old), Options{Image: "breakwater:2", Mode: config.ModeEnforce, ServerName: "gate.guard.svc"})
	if got.wiring != usual || got.pod.Containers[2].Image != "breakwater:2" || got.settings.Webhooks[0].Mode != config.ModeEnforce || got.settings.Listen.TLS.ServerName != "gate.guard.svc" {
		t.Errorf("got\n%s", got.text)
	}
}

func TestResourcesFitThePod(t *testing.T) {
	budget := func(text string) []string { return []string{podLine, "      resources: " + text + "\n" + podLine} }
	for name, v := range map[string]variant{
		"a budget":         {edits: budget("{requests: {cpu: 50m, memory: 64Mi}, limits: {memory: 256Mi}}"), has: []string{"{requests: {cpu: 150m, memory: 192Mi}, limits: {memory: 768Mi}}"}},
		"a guaranteed one": {edits: budget("{requests: {memory: 1Gi}, limits: {memory: 1Gi}}"), has: []string{"{requests: {memory: 1536Mi}, limits: {memory: 1536Mi}}"}},
		"limits alone":     {edits: budget("{limits: {cpu: 1}}"), has: []string{"{limits: {cpu: 1100m}, requests: {cpu: 1100m}}"}},
		"a CPU limit":      {edits: []string{noArgs, "resources: {limits: {cpu: 2}}"}, has: []string{"cpu: 500m"}},
		"a quota":          {edits: plus("{apiVersion: v1, kind: ResourceQuota, spec: {hard: {limits.cpu: 4}}}"), has: []string{"cpu: 500m"}},
		"a small limit":    {options: Options{Limits: amounts(t, "memory=100Mi")}, has: []string{"value: 80MiB", "cpu: 100m\n            memory: 100Mi"}},
	} {
		t.Run(name, v.check)
	}
	first := injected(t, sample(t, budget("{limits: {memory: 256Mi}}")...), Options{})
	if got := injected(t, first.text, Options{Limits: amounts(t, "memory=256Mi")}).pod.Resources.Limits.Memory(); got.String() != "512Mi" {
		t.Errorf("after a smaller sidecar the pod has %s", got)
	}
}
