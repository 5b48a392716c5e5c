package cli

import (
	"encoding/binary"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/breakwater/breakwater/test/internal/harness"
)

const gateManifests = `---
{apiVersion: v1, kind: Service, metadata: {name: gate}, spec: {selector: {app: gate}, ports: [{port: 443}]}}
---
{apiVersion: v1, kind: Pod, metadata: {name: gate, labels: {app: gate}}, spec: {containers: [{name: gate}]}}
`

// Whatever goes wrong, nothing but whole manifests may reach the pipe to kubectl.
func TestInjectKeepsStandardOutputForManifests(t *testing.T) {
	t.Parallel()
	for flags, want := range map[string]harness.Result{
		"--image=b --tls-secret=s":        {Code: 0, Stdout: "gate-breakwater", Stderr: "note: reviews now reach the pod on port 9440"},
		"--image=b --confirm=all":         {Code: 2, Stderr: "loopback"},
		"--image=b --limits=cpu":          {Code: 2, Stderr: "cpu=200m"},
		"--image=b --overrides=/dev/zero": {Code: 1, Stderr: "larger than 1 MiB"},
		"--image=b":                       {Code: 1, Stderr: "pass --tls-secret"},
		"--image=b --overrides=no":        {Code: 1, Stderr: "--overrides: open no"},
		"":                                {Code: 2, Stderr: `"image" not set`},
		"--image=":                        {Code: 2, Stderr: "is not an image"},
		"--image=b --mode=on":             {Code: 2, Stderr: "observe or enforce"},
		"--image=b --key-file=/k":         {Code: 2, Stderr: "inside the volume"},
		"--image=b webhook.yaml":          {Code: 2, Stderr: "standard input"},
	} {
		got := harness.Run(t, gateManifests, strings.Fields("inject --service=gate "+flags)...)
		if got.Code != want.Code || !strings.Contains(got.Stderr, want.Stderr) || !strings.Contains(got.Stdout, want.Stdout) || got.Code != 0 && got.Stdout != "" {
			t.Errorf("%s: got %+v, want %+v", flags, got, want)
		}
	}
}

func TestInjectTakesEachByteOrderMark(t *testing.T) {
	t.Parallel()
	args := strings.Fields("inject --service=gate --image=b --tls-secret=s")
	wide, err := binary.Append(nil, binary.LittleEndian, utf16.Encode([]rune("\ufeff"+gateManifests)))
	if err != nil {
		t.Fatal(err)
	}
	want := harness.Run(t, gateManifests, args...)
	for _, input := range []string{"\ufeff" + gateManifests, string(wide)} {
		if got := harness.Run(t, input, args...); got.Code != 0 || got.Stdout != want.Stdout {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}
}
