package harness

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// Config writes a config file whose listeners take free ports and whose drain
// has no delay. Each string is the inside of a YAML flow mapping, such as
// `tls: {certFile: tls.crt, keyFile: tls.key}` for Listen.
type Config struct {
	// Listen and Admin are added to the address.
	Listen   string
	Admin    string
	Log      string
	Shutdown string
	State    string
	Webhooks []Webhook
}

// Webhook is one entry of a Config.
type Webhook struct {
	// Name defaults to "test".
	Name string
	// URL and Upstream together make the upstream mapping.
	URL      string
	Upstream string
	// Settings are further lines, such as `limits: {maxConcurrent: 2}`.
	Settings []string
}

// Simple is a Config for one webhook, named "test".
func Simple(url string, settings ...string) Config {
	return Config{Webhooks: []Webhook{{URL: url, Settings: settings}}}
}

// YAML is the file's text.
func (c Config) YAML() string {
	var b strings.Builder
	b.WriteString("apiVersion: breakwater/v1\n")
	b.WriteString(mapping("listen", `address: "127.0.0.1:0"`, c.Listen))
	b.WriteString(mapping("admin", `address: "127.0.0.1:0"`, c.Admin))
	b.WriteString(mapping("log", c.Log))
	b.WriteString(mapping("shutdown", cmp.Or(c.Shutdown, "delay: 0s, timeout: 2s")))
	b.WriteString(mapping("state", c.State))
	b.WriteString("webhooks:\n")
	for _, w := range c.Webhooks {
		url := ""
		if w.URL != "" {
			url = fmt.Sprintf("url: %q", w.URL)
		}
		fmt.Fprintf(&b, "- name: %s\n  %s", cmp.Or(w.Name, "test"), mapping("upstream", url, w.Upstream))
		for _, line := range w.Settings {
			fmt.Fprintf(&b, "  %s\n", line)
		}
	}
	return b.String()
}

func mapping(key string, parts ...string) string {
	inside := strings.Trim(strings.Join(parts, ", "), ", ")
	if inside == "" {
		return ""
	}
	return key + ": {" + inside + "}\n"
}

// Files maps names, relative to a folder, to their contents.
type Files map[string][]byte

// Write puts each file in dir by a rename, so that no reader sees half of one.
func (f Files) Write(dir string) error {
	for name, data := range f {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			return err
		}
		if err := os.WriteFile(path+".new", data, 0o600); err != nil {
			return err
		}
		if err := os.Rename(path+".new", path); err != nil {
			return err
		}
	}
	return nil
}
