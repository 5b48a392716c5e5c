package config

import (
	"crypto/tls"
	"encoding/binary"
	"errors"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"
	"unicode/utf16"
)

const (
	testFile = "/etc/breakwater/breakwater.yaml"
	minimal  = "webhooks:\n- upstream: {url: http://127.0.0.1:5000}\n"
)

func mustParse(t testing.TB, text string) *Config {
	t.Helper()
	cfg, err := Parse(testFile, []byte(text))
	if err != nil {
		t.Fatalf("%v\nin:\n%s", err, text)
	}
	return cfg
}

func exact[T comparable](value T) Adaptive[T] { return Adaptive[T]{Value: value} }

func auto[T comparable](value T) Adaptive[T] { return Adaptive[T]{value, true} }

func wantEqual[T any](t testing.TB, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("\n got %+v\nwant %+v", got, want)
	}
}

func TestFormatV1(t *testing.T) {
	const s = time.Second
	legacy := mustParse(t, minimal).Webhooks[0] // TestDefaults holds these
	legacy.Upstream.URL = nil
	legacy.Name, legacy.Upstream.Kubeconfig = "legacy", "/etc/breakwater/webhook.kubeconfig"
	legacy.Cache.MaxBytes.Value = 50_000 * 2 << 10
	wantEqual(t, mustParse(t, string(mustRead(t, "testdata/v1.yaml"))), &Config{
		File: testFile, APIVersion: "breakwater/v1",
		Listen: Listen{Address: "10.0.0.1:8443", Insecure: true, HTTP2: true, TLS: ListenTLS{
			"/etc/breakwater/pki/serving.crt", "/etc/breakwater/pki/serving.key", "", "/etc/kubernetes/pki/ca.crt", tls.VersionTLS12, nil, nil,
		}},
		Admin:    Admin{"[::1]:8081", "/run/breakwater/admin.sock"},
		Log:      Log{"debug", FormatConsole},
		Shutdown: Shutdown{Delay: 7 * s, Timeout: 45 * s},
		State:    State{"/etc/state"},
		Webhooks: []Webhook{{
			Name: "keystone", Path: "/keystone", Mode: ModeObserve,
			Upstream: Upstream{
				URL:     &url.URL{Scheme: "https", Host: "10.0.0.2:8443", Path: "/webhook"},
				TLS:     UpstreamTLS{"/etc/breakwater/pki/webhook-ca.crt", "/etc/breakwater/pki/client.crt", "/etc/breakwater/pki/client.key", "keystone.example.com"},
				Timeout: 90 * s, DenyStatuses: []int{401, 404}, Attempts: 5,
			},
			Deadline:      exact(4 * s),
			Limits:        Limits{MaxConcurrent: exact(13), GrowTo: auto(13), MaxBodySize: auto(20 << 20), MaxQueue: 64, MaxQueueWait: exact(1500 * time.Millisecond), MaxPerSecond: 2.5},
			Breaker:       Breaker{Failures: exact(3), OpenFor: 6 * s},
			Cache:         Cache{AllowTTL: 120 * s, DenyTTL: exact(11 * s), StaleFor: time.Hour, MaxAllows: exact(1000), MaxDenials: exact(2000), MaxBytes: auto(4 << 20)},
			Canary:        Canary{"/etc/breakwater/canary.token"},
			Refuse:        []RefuseRule{{Issuer: "https://kubernetes.default.svc"}, {Prefix: "0123"}},
			Authorization: Authorization{OnFailure: OnFailureDeny, AllowTTL: 31 * s, DenyTTL: 12 * s, StaleFor: 300 * s},
			Admission:     Admission{OnFailureDeny},
		}, legacy},
	})
}

func TestAdditionsToV1(t *testing.T) {
	cfg := mustParse(t, string(mustRead(t, "testdata/v1-additions.yaml")))
	w := cfg.Webhooks[0]
	wantEqual(t, cfg.Listen.HTTP2, false)
	wantEqual(t, cfg.Listen.TLS, ListenTLS{
		"/etc/breakwater/serving.crt", "/etc/breakwater/serving.key", "gate.guard.svc", "/etc/breakwater/ca.crt",
		tls.VersionTLS12, []uint16{tls.TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256, tls.TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384}, []string{"kube-apiserver"},
	})
	wantEqual(t, cfg.Audit.File, AuditStdout)
	wantEqual(t, cfg.Peers, Peers{"10.0.0.1:9442", []string{"10.0.0.2:9442", "cp3:9442"}, "/etc/breakwater/peers.key"})
	wantEqual(t, w.Upstream.Replicas, []string{"10.0.0.1:5000", "hook.internal:5000"})
	wantEqual(t, w.Upstream.Identity, "legacy")
	wantEqual(t, []int{w.Upstream.Attempts, w.Limits.MaxBodySize.Value, w.Cache.MaxBytes.Value}, []int{2, 1536 << 10, 200e6})
	wantEqual(t, w.Cache.StaleAfterSet, true)
	wantEqual(t, w.Callback.TokenFile, "/etc/breakwater/callback.token")
	wantEqual(t, w.Refuse, []RefuseRule{{User: "mallory"}, {TokenSHA256: "50d858e0985ecc7f60418aaf0cc5ab587f42c2570a884095a9e8ccacd0f6545c"}})

	printed, err := cfg.YAML()
	if err != nil {
		t.Fatal(err)
	}
	wantEqual(t, mustParse(t, string(printed)), cfg)
}

func TestOnlyAnUnsetCapGrows(t *testing.T) {
	for limits, want := range map[string][2]int{
		"{}":                                  {8, 256},
		"{maxConcurrent: 8}":                  {8, 8},
		"{maxConcurrent: 300}":                {300, 300},
		"{maxConcurrent: 4, growTo: 16}":      {4, 16},
		"{maxConcurrent: 4, growTo: auto}":    {4, 4},
		"{maxConcurrent: auto, growTo: auto}": {8, 256},
		"{growTo: 16}":                        {8, 16},
		"{growTo: 3}":                         {3, 3},
	} {
		got := mustParse(t, minimal+"  limits: "+limits).Webhooks[0].Limits
		wantEqual(t, [2]int{got.MaxConcurrent.Value, got.GrowTo.Value}, want)
	}
}

func TestDefaults(t *testing.T) {
	got, err := mustParse(t, minimal).YAML()
	if err != nil {
		t.Fatal(err)
	}
	wantEqual(t, string(got), string(mustRead(t, "testdata/defaults.yaml")))
	wantEqual(t, mustParse(t, minimal).Warnings, nil)

	w := mustParse(t, minimal).Webhooks[0]
	wantEqual(t, []Adaptive[time.Duration]{w.Deadline, w.Limits.MaxQueueWait, w.Cache.DenyTTL}, []Adaptive[time.Duration]{auto(3 * time.Second), {Auto: true}, auto(10 * time.Second)})
	wantEqual(t, []Adaptive[int]{w.Limits.MaxBodySize, w.Breaker.Failures, w.Cache.MaxAllows, w.Cache.MaxDenials}, []Adaptive[int]{auto(20 << 20), auto(5), auto(50_000), auto(20_000)})
}

func TestTimersGiveWayButAutoStaysAuto(t *testing.T) {
	const s = time.Second
	for settings, want := range map[string]struct {
		deadline Adaptive[time.Duration]
		timeout  time.Duration
	}{
		"}, deadline: 1ms":                           {exact(time.Millisecond), 60 * s},
		"}, deadline: 3s":                            {exact(3 * s), 60 * s},
		"}, deadline: 90s":                           {exact(90 * s), 180 * s},
		"}, limits: {maxQueueWait: 1h}":              {auto(3 * s), 60 * s},
		", timeout: 1s}":                             {auto(3 * s), s},
		", timeout: 4s}, limits: {maxQueueWait: 5s}": {auto(3 * s), 4 * s},
	} {
		w := mustParse(t, "webhooks: [{upstream: {url: http://127.0.0.1:5000"+settings+"}]").Webhooks[0]
		if w.Deadline != want.deadline || w.Upstream.Timeout != want.timeout {
			t.Errorf("%s: got %v and %v, want %v", settings, w.Deadline, w.Upstream.Timeout, want)
		}
	}
}

func TestNamesFollowPaths(t *testing.T) {
	cfg := mustParse(t, `webhooks:
- {upstream: &u {url: http://127.0.0.1:5000}}
- {upstream: *u, path: /v1/authz}
- {upstream: *u, path: /admit}
- {upstream: *u, path: /other, name: admit}`)
	var names []string
	for _, w := range cfg.Webhooks {
		names = append(names, w.Name)
	}
	wantEqual(t, names, []string{"default", "v1-authz", "admit-2", "admit"})
}

func TestMergeKeys(t *testing.T) {
	cfg := mustParse(t, `webhooks:
- &first
  upstream: {url: http://127.0.0.1:5000}
  limits: &limits {maxConcurrent: 13, maxQueue: 7}
- path: /second
  limits: {maxQueue: 9, <<: [*limits, {maxConcurrent: 1}]}
  <<: *first`)
	wantEqual(t, cfg.Webhooks[1].Limits, Limits{MaxConcurrent: exact(13), GrowTo: auto(13), MaxQueue: 9, MaxQueueWait: auto[time.Duration](0), MaxBodySize: auto(20 << 20)})
	wantEqual(t, cfg.Webhooks[1].Upstream, cfg.Webhooks[0].Upstream)
}

func inUTF16(text string, order binary.AppendByteOrder) string {
	var data []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		data = order.AppendUint16(data, unit)
	}
	return string(data)
}

func TestSpellingsOfOneFile(t *testing.T) {
	const plain = minimal + "  limits:\n    maxConcurrent: 13 # workers\n"
	const asJSON = "{\n\t\"webhooks\": [{\n\t\t\"upstream\":{\"url\":\"http:\\/\\/127.0.0.1:5000\"},\n\t\t\"limits\": {\"maxConcurrent\": 13}\n\t}]\n}"
	for name, text := range map[string]string{
		"CRLF":           strings.ReplaceAll(plain, "\n", "\r\n"),
		"BOM":            "\ufeff" + plain,
		"UTF-16LE":       inUTF16("\ufeff"+plain, binary.LittleEndian),
		"UTF-16BE":       inUTF16("\ufeff"+plain, binary.BigEndian),
		"JSON":           asJSON,
		"JSON with BOM":  "\ufeff" + asJSON,
		"markers":        "---\n" + plain + "...\n",
		"stray markers":  "---\n---\n" + plain + "---\n",
		"empty sections": "listen:\nstate: {}\n" + plain + "  refuse:\n",
		"quoted number":  strings.Replace(plain, "13", `"13"`, 1),
		"exponent":       strings.Replace(plain, "13", "1.3e+01", 1),
	} {
		t.Run(name, func(t *testing.T) { wantEqual(t, mustParse(t, text), mustParse(t, plain)) })
	}
}

func TestFilesThatAreNotText(t *testing.T) {
	t.Chdir(t.TempDir())
	for text, want := range map[string]string{
		strings.Repeat("#", 1<<20+1):                        "f.yaml is larger than 1 MiB",
		"\ufeff" + minimal + "  refuse: [{user: andr\xe9}]": "f.yaml:3:",
		minimal + "# caf\xe9 au lait\n":                     "f.yaml:3:",
		inUTF16(minimal, binary.LittleEndian):               "save the file as UTF-8",
		strings.Repeat("[", 100_000):                        "not valid YAML",
		"{" + strings.Repeat("a, ", 999) + "}":              "more problems",
	} {
		if err := os.WriteFile("f.yaml", []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := Load("f.yaml"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: got %v, want %q", text, err, want)
		}
	}
}

func TestLoadKeepsTheFolderOfASymlink(t *testing.T) {
	link, target := filepath.Join(t.TempDir(), "breakwater.yaml"), filepath.Join(t.TempDir(), "data.yaml")
	if _, err := Load(link); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("before the file exists: %v", err)
	}
	if err := errors.Join(os.WriteFile(target, []byte(minimal+"state: {dir: state}"), 0o600), os.Symlink(target, link)); err != nil {
		t.Fatal(err)
	}
	t.Chdir(filepath.Dir(link))
	cfg, err := Load("breakwater.yaml")
	if err != nil {
		t.Fatal(err)
	}
	wantEqual(t, []string{cfg.File, cfg.State.Dir}, []string{link, filepath.Join(filepath.Dir(link), "state")})
}

func TestSizes(t *testing.T) {
	for text, want := range map[string]int{
		"1048576": 1 << 20, "2e+06": 2e6, "2000k": 2e6, "2M": 2e6, "1G": 1e9, "1024Ki": 1 << 20, "1.5Mi": 1536 << 10,
		".5Gi": 512 << 20, "+2Mi": 2 << 20, "1e+01Mi": 10 << 20, "1048576.5": 1<<20 + 1, "32Gi": 32 << 30,
	} {
		cfg := mustParse(t, minimal+"  cache: {maxBytes: "+text+"}")
		wantEqual(t, cfg.Webhooks[0].Cache.MaxBytes, exact(want))
		printed, err := cfg.YAML()
		if err != nil {
			t.Fatal(err)
		}
		wantEqual(t, mustParse(t, string(printed)), cfg)
	}
	for _, text := range []string{"Mi", "20m", "2000K", "020Mi", "20 Mi", "20MiB", "2000000e", "1e999999999", "1Ei"} {
		if _, err := Parse(testFile, []byte(minimal+"  cache: {maxBytes: "+text+"}")); err == nil {
			t.Errorf("%s is taken as a size", text)
		}
	}
}
