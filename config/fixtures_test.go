package config

import (
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "rewrite the expected messages in testdata")

// eachFixture checks the files in a folder of testdata. Each ends with the
// messages it must draw, as comments that start with "#> ".
func eachFixture(t *testing.T, folder string, messages func(t *testing.T, data []byte) []string) {
	files, err := filepath.Glob(filepath.Join("testdata", folder, "*.yaml"))
	if err != nil || len(files) == 0 {
		t.Fatalf("no fixtures in %s: %v", folder, err)
	}
	for _, file := range files {
		t.Run(filepath.Base(file), func(t *testing.T) {
			want := string(mustRead(t, file))
			input, _, _ := strings.Cut(want, "#> ")
			lines := messages(t, []byte(input))
			report := "#> " + strings.Join(lines, "\n#> ") + "\n"
			if strings.Contains(report, "SECRET") {
				t.Errorf("a secret was printed:\n%s", report)
			}
			if *update {
				if err := os.WriteFile(file, []byte(input+report), 0o644); err != nil {
					t.Fatal(err)
				}
			} else if input+report != want {
				t.Errorf("got:\n%s\nwant:\n%s", input+report, want)
			}
		})
	}
}

func TestMistakes(t *testing.T) {
	eachFixture(t, "mistakes", func(t *testing.T, data []byte) []string {
		cfg, err := Parse("f.yaml", data)
		if err == nil || cfg != nil {
			t.Fatalf("accepted:\n%s", data)
		}
		return strings.Split(err.Error(), "\n")
	})
}

func TestWarnings(t *testing.T) {
	eachFixture(t, "warnings", func(t *testing.T, data []byte) []string {
		cfg, err := Parse("f.yaml", data)
		if err != nil || len(cfg.Warnings) == 0 {
			t.Fatalf("want a valid config with a warning, got error %v", err)
		}
		return cfg.Warnings
	})
}

func mustRead(t testing.TB, file string) []byte {
	t.Helper()
	data, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	return data
}
