package config

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"go.yaml.in/yaml/v4"
)

// maxFileSize is also the most that a ConfigMap can hold.
const maxFileSize = 1 << 20

// Load reads and parses the config file at path.
func Load(path string) (*Config, error) {
	data, err := readFile(path)
	if err != nil {
		return nil, err
	}
	return Parse(path, data)
}

// Parse reads data as the content of the file at path, which names the file in
// messages and is where relative paths start. The error has a line a problem.
func Parse(path string, data []byte) (*Config, error) {
	d, err := newDecoder(path)
	if err != nil {
		return nil, err
	}
	root := d.document(data)
	if root == nil {
		return nil, d.problems.sorted()
	}
	return d.config(root)
}

func (d *decoder) config(root *yaml.Node) (*Config, error) {
	cfg := defaultConfig()
	cfg.File = d.absolute
	d.given[""] = positionOf(root)
	configSchema(cfg).decode(d, "", root)
	if d.budget < 0 {
		return nil, d.problems.sorted()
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
	d := &decoder{file: path, given: map[string]position{}, broken: map[string]bool{}, budget: maxValues}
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

// readFile stops one byte past the limit, which is enough for Parse to refuse it.
func readFile(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, unreadable(path, err)
	}
	defer func() { _ = f.Close() }()
	data, err := io.ReadAll(io.LimitReader(f, maxFileSize+1))
	if err != nil {
		return nil, unreadable(path, err)
	}
	return data, nil
}

func unreadable(path string, err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return fmt.Errorf("%s: cannot read the config: %w", path, err)
}
