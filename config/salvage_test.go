package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestSalvageAdmin(t *testing.T) {
	const block = "admin:\n  address: 127.0.0.1:7\n\n# for purge\n  socket: /run/b.sock\n"
	found := Admin{"127.0.0.1:7", "/run/b.sock"}
	for text, want := range map[string]Admin{
		block + minimal + "  deadline: 3\n":                          found,
		"log: {level: [\n" + block + minimal:                         found,
		strings.ReplaceAll(block+"webhooks: \"open\n", "\n", "\r\n"): found,
		"admin: {address: 7, socket: /run/b.sock}":                   {"127.0.0.1:9441", "/run/b.sock"},
		"": {Address: "127.0.0.1:9441"},
	} {
		file := filepath.Join(t.TempDir(), "breakwater.yaml")
		if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if got, err := SalvageAdmin(file); err != nil || got != want {
			t.Errorf("%q: got %+v, %v; want %+v", text, got, err, want)
		}
	}
}
