package config

import (
	"path/filepath"
	"strings"
	"testing"
	"unicode"
)

// FuzzParse holds that a refusal is printable and names the file, and that what
// is accepted has ordered timers and prints as a file that means the same.
func FuzzParse(f *testing.F) {
	seeds, err := filepath.Glob("testdata/[mw]*/*.yaml")
	if err != nil {
		f.Fatal(err)
	}
	for _, seed := range append(seeds, "testdata/v1.yaml", "testdata/defaults.yaml") {
		if !strings.Contains(seed, "bomb") { // its mutants would take all the time
			input, _, _ := strings.Cut(string(mustRead(f, seed)), "#> ")
			f.Add([]byte(input))
		}
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		cfg, err := Parse(testFile, data)
		if err != nil {
			for line := range strings.SplitSeq(err.Error(), "\n") {
				if !strings.HasPrefix(line, testFile+":") || strings.ContainsFunc(line, unicode.IsControl) {
					t.Fatalf("bad message %q", line)
				}
			}
			return
		}
		for _, w := range cfg.Webhooks {
			if !w.Deadline.Auto && (w.Limits.MaxQueueWait.Value > w.Deadline.Value || w.Deadline.Value > w.Upstream.Timeout) || (w.Upstream.URL == nil) == (w.Upstream.Kubeconfig == "") {
				t.Fatalf("accepted %+v", w)
			}
		}
		printed, err := cfg.YAML()
		if err != nil {
			t.Fatal(err)
		}
		again := mustParse(t, string(printed))
		cfg.Warnings, again.Warnings = nil, nil // they hold line numbers
		wantEqual(t, again, cfg)
	})
}
