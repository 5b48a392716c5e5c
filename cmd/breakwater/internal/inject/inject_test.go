package inject

import (
	"cmp"
	"strings"
	"testing"

	"github.com/breakwater/breakwater/config"
)

const usual = "9440 9443 gate-id tls.crt tls.key"

func plus(document string) []string { return []string{lastLine, "---\n" + document + "\n" + lastLine} }

func secondSecret(name string, edits ...string) []string {
	return append(edits, volumeLine, volumeLine+"      - {name: "+name+", secret: {secretName: "+name+"}}\n",
		mountLine, mountLine+"            - {name: "+name+", mountPath: /other}\n")
}

const canary = "{apiVersion: apps/v1, kind: Deployment, metadata: {name: canary}, spec: {template: {metadata: {labels: {app: gate}}, spec: {containers: [{name: c, ports: [{name: admit, containerPort: 1}]}]}}}}"

type variant struct {
	edits   []string
	options Options
	// wiring defaults to usual. The output has each of has.
	wiring, warning string
	has             []string
}

func (v variant) check(t *testing.T) {
	got := injected(t, sample(t, v.edits...), v.options)
	if got.wiring != cmp.Or(v.wiring, usual) {
		t.Errorf("wired as %q in\n%s", got.wiring, got.text)
	}
	if !strings.Contains(got.warnings, v.warning) || v.warning == "" && got.warnings != "" {
		t.Errorf("warned %q, want %q", got.warnings, v.warning)
	}
	contains(t, got.text, v.has...)
}

func TestFindsTheWorkloadAndPort(t *testing.T) {
	for name, v := range map[string]variant{
		"a named port":     {has: []string{"targetPort: admit ", "targetPort: metrics", `name: "admit-direct"`, "  port: 9443\n", "terminationGracePeriodSeconds: 56"}},
		"a StatefulSet":    {edits: []string{"Deployment", "StatefulSet"}},
		"a DaemonSet":      {edits: []string{"Deployment", "DaemonSet"}},
		"no namespace":     {edits: []string{", namespace: guard", ""}},
		"a numeric target": {edits: []string{"targetPort: admit", "targetPort: 9443"}, has: []string{"targetPort: admit   # not"}},
		"no target":        {edits: []string{"      targetPort: admit   # not métrics\n", "", "9443", "443"}, wiring: "9440 443 gate-id tls.crt tls.key"},
		"a port with no name": {
			edits: []string{"targetPort: admit", "targetPort: 9443", ", name: admit", ""}, warning: "has no name",
		},
		"a port that is not listed": {
			edits: []string{"targetPort: admit", "targetPort: 7000"}, options: Options{Container: "manager"},
			wiring: "9440 7000 gate-id tls.crt tls.key", warning: "has no name",
		},
		"the only port": {edits: []string{"port: 443", "port: 8443", "    - {name: metrics, port: 8080, targetPort: metrics}\n", ""}},
		"a chosen port": {edits: []string{"port: 443", "port: 8443"}, options: Options{Port: "https"}},
		"our ports in use": {
			edits: []string{"9443", "9440", noArgs, `args: ["--pprof=:9441"]`}, wiring: "9442 9440 gate-id tls.crt tls.key",
		},
		"our names in use": {
			edits: append(plus("{apiVersion: v1, kind: ConfigMap, metadata: {name: gate-breakwater, namespace: guard}}"), "identity", "breakwater-config", "metrics", "breakwater"),
			has:   []string{"name: breakwater2\n", "port: breakwater2\n"},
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
	const pems = "9440 9443 gate-id cert.pem key.pem"
	for name, v := range map[string]variant{
		"items":              {edits: []string{"gate-id}", "gate-id, items: [{key: a, path: cert.pem}, {key: b, path: key.pem}, {key: c, path: ca.pem}]}"}, wiring: pems},
		"the Secret's keys":  {edits: plus("{apiVersion: v1, kind: Secret, metadata: {name: gate-id}, data: {cert.pem: '', key.pem: '', ca.crt: ''}}"), wiring: pems},
		"an empty Secret":    {edits: plus("{apiVersion: v1, kind: Secret, metadata: {name: gate-id}}")},
		"flags":              {edits: secondSecret("db-tls", noArgs, "args: [--tlsCertFile=/id/cert.pem, --tls-key, /id/key.pem, --client-cert=/other/c.pem]"), wiring: pems},
		"plain flags":        {edits: []string{noArgs, "command: [sh, -c, 'gate -cert /id/cert.pem -key /id/key.pem']"}, wiring: pems},
		"variables":          {edits: []string{noArgs, "env: [{name: TLS_CERT, value: /id/cert.pem}, {name: TLS_KEY, value: /id/key.pem}]"}, wiring: pems},
		"a folder's flag":    {edits: secondSecret("db-tls", noArgs, "args: [--cert-dir=/id/]")},
		"a folder and names": {edits: []string{noArgs, "args: [--cert-dir=/id, --cert-name=cert.pem, --key-name=key.pem, --ca-name=ca.pem]"}, wiring: pems},
		"no extensions":      {edits: []string{noArgs, "args: [--tls-cert-path=/id/cert, --webhook-key=/id/key]"}, wiring: "9440 9443 gate-id cert key"},
		"kubebuilder":        {edits: append(secondSecret("db-tls"), "/id}", controllerRuntimeDir+"}")},
		"cert-manager":       {edits: secondSecret("db-tls", plus("{apiVersion: cert-manager.io/v1, kind: Certificate, spec: {secretName: gate-id, dnsNames: [gate.guard.svc]}}")...)},
		"its name":           {edits: secondSecret("serving-cert"), wiring: "9440 9443 serving-cert tls.crt tls.key"},
		"projected":          {edits: []string{"secret: {secretName: gate-id}", "projected: {sources: [{secret: {name: gate-id, items: [{key: a, path: a/s.crt}, {key: b, path: a/s.key}]}}]}"}, wiring: "9440 9443 gate-id a/s.crt a/s.key"},
		"subPaths": {
			edits:  []string{mountLine, "            - {name: identity, mountPath: /a, subPath: cert.pem}\n            - {name: identity, mountPath: /b, subPath: key.pem}\n"},
			wiring: pems,
		},
		"for root alone": {edits: []string{"gate-id}", "gate-id, defaultMode: 0400}"}, has: []string{"- name: breakwater-tls\n        secret:\n          secretName: gate-id\n", "defaultMode: 0400"}},
		"made by the webhook": {
			edits:  []string{"secret: {secretName: gate-id}", "emptyDir: {}", noArgs, "args: [--cert-dir=/id/made]\n          securityContext: {runAsUser: 1001}"},
			wiring: "9440 9443 none made/tls.crt made/tls.key", has: []string{"  runAsUser: 1001\n"},
		},
		"chosen": {edits: secondSecret("b"), options: Options{TLSVolume: "b", CertFile: "c", KeyFile: "k"}, wiring: "9440 9443 b c k"},
		"not mounted": {
			edits:   []string{"      volumes:\n" + volumeLine, "      volumes:  # none\n", "          volumeMounts:\n" + mountLine, ""},
			options: Options{TLSSecret: "gate-id"}, has: []string{"volumes:  # none\n"},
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
		"a policy by number":      {edits: policy("gate", "{port: 9443}"), has: []string{`[{port: 9443}, {"protocol":"TCP","port":9440}]`}},
		"a policy by range":       {edits: policy("gate", "{port: 9442, endPort: 9500}"), has: []string{`"port":9440`}},
		"a policy by name":        {edits: policy("gate", "{port: admit}"), has: []string{"[{port: admit}]"}},
		"a policy for metrics":    {edits: policy("gate", "{port: 8080}"), has: []string{"[{port: 8080}]"}},
		"a policy for other pods": {edits: policy("other", "{port: 9443}"), has: []string{"[{port: 9443}]"}},
		"a plugin's policy":       {edits: plus("{apiVersion: cilium.io/v2, kind: CiliumNetworkPolicy}"), warning: "admit port 9440"},
		"a second Service": {
			edits:   plus("{apiVersion: v1, kind: Service, metadata: {name: debug}, spec: {selector: {app: gate}, ports: [{port: 1, targetPort: admit}]}}"),
			warning: "straight to the webhook", has: []string{"{port: 1, targetPort: 9443}"},
		},
		"the node's network": {
			edits: []string{podLine, "      hostNetwork: true\n" + podLine}, options: Options{ListenPort: 7001, AdminPort: 7002, CAFile: "ca.crt"},
			wiring: "7001 9443 gate-id tls.crt tls.key", warning: "on the node", has: []string{"serverName: gate.guard.svc", "caFile: /etc/breakwater/tls/ca.crt"},
		},
		"a pod that runs as root": {edits: []string{podLine, "      securityContext: {runAsUser: 0}\n" + podLine}, has: []string{"runAsUser: 65532"}},
		"its own sleep":           {edits: []string{noArgs, "lifecycle: {preStop: {exec: {command: [sleep, '7']}}}"}, has: []string{"[sleep, '7']}}}\n", "delay: 7s"}},
		"its own hook":            {edits: []string{noArgs, "lifecycle: {preStop: {exec: {command: [bye]}}}"}, warning: "preStop", has: []string{"delay: 0s"}},
		"its own grace period":    {edits: []string{podLine, "      terminationGracePeriodSeconds: 10\n" + podLine}, has: []string{"terminationGracePeriodSeconds: 36\n"}},
		"client certificates":     {edits: []string{noArgs, "args: [--client-ca-file=/ca]"}, warning: "client certificate"},
		"bound to the pod's address": {
			edits: []string{noArgs, "args: [--bind=$(IP)]\n          env: [{name: IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}]"}, warning: "127.0.0.1",
		},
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
		"no workload":                  {edits: []string{"{labels: {app: gate}}", "{labels: {app: other}}"}},
		"--workload":                   {edits: plus(canary)},
		`a port named "nowhere"`:       {edits: []string{"targetPort: admit", "targetPort: nowhere"}},
		"--container":                  {edits: []string{"targetPort: admit", "targetPort: 7000"}},
		"mounts no certificate":        {edits: plus("{apiVersion: v1, kind: Secret, metadata: {name: gate-id}, data: {password: ''}}")},
		"--tls-volume with one of":     {edits: secondSecret("database")},
		`has no volume "tls"`:          {options: Options{TLSVolume: "tls"}},
		"--cert-file and --key-file":   {edits: plus("{apiVersion: v1, kind: Secret, metadata: {name: gate-id}, data: {a.crt: '', a.key: '', b.crt: '', b.key: ''}}")},
		"--listen-port and":            {edits: []string{podLine, "      hostNetwork: true\n" + podLine}},
		"already uses port 8080":       {options: Options{AdminPort: 8080}},
		"--namespace or --server-name": {edits: []string{", namespace: guard", ""}, options: Options{CAFile: "ca.crt"}},
		"already has a container":      {edits: []string{"name: logs", "name: breakwater"}},
		"carriage return":              {edits: []string{"\n", "\r"}},
		"line 27":                      {edits: []string{`image: "gate:1"`, "image: a: b"}},
		"containerPort":                {edits: []string{"containerPort: 9443", "containerPort: high"}},
		"not a Kubernetes object":      {edits: plus("no such chart")},
		"deadlin":                      {options: Options{Overrides: []byte("webhooks: [{deadlin: 1s}]")}},
		"one entry":                    {options: Options{Overrides: []byte("webhooks: {deadline: 1s}")}},
	} {
		if result, err := run(sample(t, v.edits...), v.options); err == nil || !strings.Contains(err.Error(), want) || result.Manifests != nil {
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
	if hook := second.settings.Webhooks[0]; hook.Limits.MaxConcurrent.Value != 4 || hook.Mode != config.ModeEnforce || second.settings.Log.Level != config.LevelDebug {
		t.Errorf("got %+v", second.settings)
	}
}
