package cli

import (
	"strings"
	"testing"

	"github.com/breakwater/breakwater/test/internal/harness"
)

// Whatever goes wrong, nothing but whole manifests may reach the pipe to kubectl.
func TestInjectKeepsStandardOutputForManifests(t *testing.T) {
	t.Parallel()
	const manifests = `---
{apiVersion: v1, kind: Service, metadata: {name: gate}, spec: {selector: {app: gate}, ports: [{port: 443}]}}
---
{apiVersion: v1, kind: Pod, metadata: {name: gate, labels: {app: gate}}, spec: {containers: [{name: gate}]}}
`
	for flags, want := range map[string]harness.Result{
		"--image=b --tls-secret=s": {Code: 0, Stdout: "gate-breakwater", Stderr: "warning: port 443"},
		"--image=b":                {Code: 1, Stderr: "pass --tls-secret"},
		"--image=b --overrides=no": {Code: 1, Stderr: "--overrides: open no"},
		"":                         {Code: 2, Stderr: `"image" not set`},
		"--image=":                 {Code: 2, Stderr: "is not an image"},
		"--image=b --mode=on":      {Code: 2, Stderr: "observe or enforce"},
		"--image=b --key-file=/k":  {Code: 2, Stderr: "inside the volume"},
		"--image=b webhook.yaml":   {Code: 2, Stderr: "standard input"},
	} {
		got := harness.Run(t, manifests, strings.Fields("inject --service=gate "+flags)...)
		if got.Code != want.Code || !strings.Contains(got.Stderr, want.Stderr) || !strings.Contains(got.Stdout, want.Stdout) || got.Code != 0 && got.Stdout != "" {
			t.Errorf("%s: got %+v, want %+v", flags, got, want)
		}
	}
}
