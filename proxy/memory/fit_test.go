package memory

import (
	"strings"
	"testing"

	"github.com/breakwater/breakwater/config"
)

func TestOnlySizesThatWereSetAndCannotFitWarn(t *testing.T) {
	for settings, want := range map[string]string{
		"mode: enforce":                "",
		"cache: {maxAllows: 200000}":   "",
		"cache: {maxAllows: 400000}":   "add up to about 305 MiB",
		"cache: {maxBytes: 128Mi}":     "add up to about 256 MiB",
		"limits: {maxBodySize: 64Mi}":  "",
		"limits: {maxBodySize: 200Mi}": `webhook "b": limits.maxBodySize is 200 MiB`,
	} {
		entry := "upstream: {url: 'http://127.0.0.1:1'}, " + settings
		cfg, err := config.Parse("test.yaml", []byte("apiVersion: breakwater/v1\nwebhooks: [{name: a, path: /a, "+entry+"}, {name: b, path: /b, "+entry+"}]"))
		if err != nil {
			t.Fatal(err)
		}
		got := strings.Join(Default.Warnings(cfg.Webhooks), "\n")
		if (got == "") != (want == "") || !strings.Contains(got, want) {
			t.Errorf("%s: %q, want %q", settings, got, want)
		}
		if roomy := (4 * Default).Warnings(cfg.Webhooks); len(roomy) > 0 {
			t.Errorf("%s under four times the limit: %q", settings, roomy)
		}
	}
}
