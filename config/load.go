package config

import (
	"fmt"
	"path/filepath"

	"go.yaml.in/yaml/v4"

	"github.com/breakwater/breakwater/config/userfile"
)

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
	data, err := readFile(path)
	if err != nil {
		return Source{}, err
	}
	return parse(path, data)
}

func parse(path string, data []byte) (Source, error) {
	d, err := newDecoder(path)
	if err != nil {
		return Source{}, err
	}
	root := d.document(data)
	if root == nil {
		return Source{}, d.problems
	}
	cfg, err := d.config(root)
	return Source{cfg, d.warnings, d}, err
}

func (d *decoder) config(root *yaml.Node) (*Config, error) {
	cfg := defaultConfig()
	cfg.File = d.absolute
	d.given[""] = positionOf(root)
	configKeys(cfg).decode(d, "", root)
	if d.budget < 0 {
		return nil, d.problems[:1]
	}
	d.deriveDefaults(cfg)
	d.validate(cfg)
	if len(d.problems) > 0 {
		return nil, d.problems.sorted()
	}
	d.advise(cfg)
	for _, warning := range d.warnings.sorted() {
		cfg.Warnings = append(cfg.Warnings, warning.String())
	}
	return cfg, nil
}

func newDecoder(path string) (*decoder, error) {
	d := &decoder{file: path, given: map[string]position{}, files: map[string]string{}, broken: map[string]bool{}, budget: maxValues}
	absolute, err := filepath.Abs(path)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	// Symlinks stay unresolved: behind a ConfigMap's is a folder that the next update deletes.
	d.absolute, d.dir = absolute, filepath.Dir(absolute)
	if path == "" {
		d.absolute, d.dir = "", absolute
	}
	return d, nil
}

func readFile(path string) ([]byte, error) {
	data, err := userfile.Read(path, userfile.Settings)
	if err != nil {
		return nil, fmt.Errorf("cannot read the config: %w", err)
	}
	return data, nil
}
