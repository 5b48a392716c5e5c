package config

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/breakwater/breakwater/config/userfile"
)

// A Source is a valid config, and the file that it came from.
type Source struct {
	Config   *Config
	Warnings Problems
	decoder  *decoder
}

// Load reads and parses the config file at path.
func Load(path string) (*Config, error) {
	source, err := Open(path)
	return source.Config, err
}

// Parse reads data as the content of the file at path, which names the file in
// messages and is where relative paths start. A mistake in it gives Problems.
func Parse(path string, data []byte) (*Config, error) {
	source, err := parse(path, data)
	return source.Config, err
}

// Open is Load for a caller that will point at places in the file.
func Open(path string) (Source, error) {
	data, err := userfile.Read(path, userfile.Settings)
	if err != nil {
		return Source{}, fmt.Errorf("cannot read the config: %w", err)
	}
	return parse(path, data)
}

func parse(path string, data []byte) (Source, error) {
	d, cfg := read(path, data)
	if d.has("") {
		d.deriveDefaults(cfg)
		d.validate(cfg)
	}
	if len(d.problems) > 0 {
		return Source{}, d.problems.sorted()
	}
	d.advise(cfg)
	for _, warning := range d.warnings.sorted() {
		cfg.Warnings = append(cfg.Warnings, warning.String())
	}
	return Source{cfg, d.warnings, d}, nil
}

// read returns what it could decode, with the defaults for the rest. An empty path stands for flags.
func read(path string, data []byte) (*decoder, *Config) {
	d := &decoder{file: path, given: map[string]position{}, files: map[string]string{}, broken: map[string]bool{}, around: map[string]bool{}}
	cfg := new(Config)
	settingsOf(cfg).fillDefaults()
	// Symlinks stay unresolved: behind a ConfigMap's is a folder that the next update deletes.
	absolute, err := filepath.Abs(path)
	if err != nil {
		d.reportAt(position{}, "", "%v", err)
	}
	d.dir = absolute
	if path != "" {
		cfg.File, d.dir = absolute, filepath.Dir(absolute)
	}
	if root := d.document(data); root != nil {
		d.decode(settingsOf(cfg), root, root)
	}
	return d, cfg
}

// adminBlock matches the top-level admin key and the lines that belong to it.
var adminBlock = regexp.MustCompile(`(?m)^admin:.*(\n([ \t#].*|\r?$))*`)

// SalvageAdmin finds the admin settings in a file that Load may refuse, with the
// default for any that it cannot read. After a bad edit the process serves on,
// and its operator must still be able to reach it.
func SalvageAdmin(path string) (Admin, error) {
	data, err := userfile.Read(path, userfile.Settings)
	if err != nil {
		return Admin{}, fmt.Errorf("cannot read the config: %w", err)
	}
	d, cfg := read(path, data)
	if !d.has("") {
		_, cfg = read(path, adminBlock.Find(data))
	}
	return cfg.Admin, nil
}

// Flags are the settings of a serve that has no file. Empty means the default.
type Flags struct {
	Upstream, UpstreamKubeconfig string
	Listen, AdminListen          string
	Insecure                     bool
}

// inFlagTerms rewords a message about a config that was made from flags.
var inFlagTerms = strings.NewReplacer(
	"webhooks[0].upstream.url", "--upstream", "webhooks[0].upstream.kubeconfig", "--upstream-kubeconfig",
	"listen.address", "--listen", "admin.address", "--admin-listen",
	"listen.insecure", "--insecure", "listen.tls", "listen.tls in a config file",
)

// FromFlags makes a Config with one webhook, named "default", under the same
// rules as a file. Relative paths start at the working directory.
func FromFlags(f Flags) (*Config, error) {
	if (f.Upstream == "") == (f.UpstreamKubeconfig == "") {
		return nil, errors.New("give one of --config, --upstream and --upstream-kubeconfig")
	}
	type section map[string]any
	given := func(s section) section {
		maps.DeleteFunc(s, func(_ string, value any) bool { return value == "" })
		return s
	}
	data, _ := json.Marshal(section{ // strings and booleans always encode
		"listen":   given(section{"address": f.Listen, "insecure": f.Insecure}),
		"admin":    given(section{"address": f.AdminListen}),
		"webhooks": []section{{"upstream": given(section{"url": f.Upstream, "kubeconfig": f.UpstreamKubeconfig})}},
	})
	return Parse("", data)
}

// Locate places a message that came of using the config. It goes to the key whose file
// it names last, since a cause comes last; or else to the key that it starts with, or
// to its webhook's upstream.
func (s Source) Locate(message string) Problem {
	within, best, subject := "", "", message
	for i, w := range s.Config.Webhooks {
		if rest, ok := strings.CutPrefix(message, fmt.Sprintf("webhook %q: ", w.Name)); ok {
			within, subject = element("webhooks", i), rest
			best = within + ".upstream"
		}
	}
	if key, _ := before(subject, " :,"); s.decoder.has(child(within, key)) {
		best = child(within, key)
	}
	furthest := 0
	for _, key := range slices.Sorted(maps.Keys(s.decoder.files)) {
		file := s.decoder.files[key]
		if at := strings.LastIndex(message, file); at >= 0 && at+len(file) > furthest && strings.HasPrefix(key, within) {
			best, furthest = key, at+len(file)
		}
	}
	return s.decoder.problem(s.decoder.locate(best), best, message)
}
