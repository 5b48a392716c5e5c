package inject

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/breakwater/breakwater/config"
	"github.com/breakwater/breakwater/config/yamldoc"
)

const (
	volumeLine = "      - {name: serving, secret: {secretName: gate-tls}}\n"
	mountLine  = "            - {name: serving, mountPath: /id}\n"
	podLine    = "      containers:\n"
	noArgs     = "args: []"
	// lastLine is where a case adds documents.
	lastLine = "--- # untouched\n"
)

// sample is the test manifest with each old text replaced by the new.
func sample(t testing.TB, oldNew ...string) string {
	t.Helper()
	data, err := os.ReadFile("testdata/webhook.yaml")
	must(t, err)
	text := string(data)
	for pair := range slices.Chunk(oldNew, 2) {
		if !strings.Contains(text, pair[0]) {
			t.Fatalf("the sample has no %q", pair[0])
		}
		text = strings.ReplaceAll(text, pair[0], pair[1])
	}
	return text
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type result struct {
	Manifests string
	Notes     []string
}

func run(input string, options Options) (got result, err error) {
	options.Service, options.Image = cmp.Or(options.Service, "gate"), cmp.Or(options.Image, "breakwater:1")
	got.Manifests, got.Notes, err = Run(input, options)
	return got, err
}

// outcome is a result as a cluster would follow it.
type outcome struct {
	text, notes string
	pod         corev1.PodSpec
	settings    *config.Config
	// wiring is: the sidecar's port, the webhook's, the Secret, and the two files.
	wiring string
}

// injected also checks what holds of every result: that the Service leads to the
// sidecar, that all it mounts exists, and that a second run changes nothing.
func injected(t *testing.T, input string, options Options) outcome {
	t.Helper()
	result, err := run(input, options)
	must(t, err)
	got := outcome{text: result.Manifests, notes: strings.Join(result.Notes, "\n")}
	if again, err := run(got.text, options); err != nil || again.Manifests != got.text {
		t.Fatalf("a second run gave %v\n%s\nafter\n%s", err, again.Manifests, got.text)
	}
	parsed, err := yamldoc.Parse(got.text)
	must(t, err)
	in := &injection{Options: options}
	in.Service = "gate"
	must(t, in.findTarget(parsed))
	got.pod = in.pod
	if in.webhook.Name != sidecarName {
		t.Fatalf("the Service leads to %s in\n%s", in.webhook.Name, got.text)
	}
	var data map[string]string
	secret := "none"
	for _, mount := range in.webhook.VolumeMounts {
		volumes := filter(in.pod.Volumes, func(v corev1.Volume) bool { return v.Name == mount.Name })
		if len(volumes) != 1 || mount.SubPath != "" {
			t.Fatalf("%+v has the volumes %+v", mount, volumes)
		}
		switch volume := volumes[0]; {
		case mount.MountPath == configDir:
			data = configMapData(t, in, volume.ConfigMap.Name)
		case volume.Secret != nil:
			secret = volume.Secret.SecretName
		case volume.Projected != nil:
			secret = volume.Projected.Sources[0].Secret.Name
		}
	}
	got.settings, err = config.Parse(configDir+"/"+configKey, []byte(data[configKey]))
	must(t, err)
	if got.settings.Listen.Address != fmt.Sprint(":", in.webhookPort) || got.settings.Listen.HTTP2 {
		t.Errorf("the Service leads to %d, and the sidecar has %+v", in.webhookPort, got.settings.Listen)
	}
	_, upstream, _ := strings.Cut(data[kubeconfigKey]+data[configKey], "https://127.0.0.1:")
	files := got.settings.Listen.TLS
	got.wiring = strings.ReplaceAll(fmt.Sprint(in.webhookPort, " ", upstream[:strings.IndexAny(upstream, "\"\n")], " ", secret, " ", files.CertFile, " ", files.KeyFile), tlsDir+"/", "")
	return got
}

func configMapData(t *testing.T, in *injection, name string) map[string]string {
	t.Helper()
	found := filter(in.objects, func(o *yamldoc.Object) bool {
		return o.Kind == "ConfigMap" && o.Name == name && o.Namespace == in.workload.Namespace
	})
	if len(found) != 1 {
		t.Fatalf("%d ConfigMaps are named %s beside the workload", len(found), name)
	}
	return found[0].Get("data").Strings()
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in:\n%s", part, text)
		}
	}
}
