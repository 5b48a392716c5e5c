// Package userfile is the one way in which a file that a user names is read: under
// a size limit, and as UTF-8 whichever byte-order mark an editor gave it.
package userfile

import (
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Limit is the largest size of one kind of input, in MiB.
type Limit int64

// Each limit is well above what users bring.
const (
	// Settings is for Breakwater's config, and is the most that a ConfigMap holds.
	Settings Limit = 1
	// Secret is for a token or a list of keys.
	Secret Limit = 1
	// Document is for a kubeconfig, a PEM file, a unit or one manifest. A system's
	// whole bundle of CAs is about a quarter of a MiB.
	Document Limit = 4
	// Manifests is for a rendered chart. The largest public ones are near 10 MB.
	Manifests Limit = 32
)

// ErrTooLarge is wrapped by the error for an input past its limit.
var ErrTooLarge = errors.New("check that it is the right one")

// Read returns the text of a file.
func Read(path string, limit Limit) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	return ReadFrom(f, path, limit)
}

// ReadFrom returns the text of a stream, which errors call by name.
func ReadFrom(r io.Reader, name string, limit Limit) ([]byte, error) {
	size := int64(limit) << 20
	data, err := io.ReadAll(io.LimitReader(r, size+1))
	if err != nil {
		return nil, err
	}
	if int64(len(data)) > size {
		return nil, fmt.Errorf("%s is larger than %d MiB; %w", name, limit, ErrTooLarge)
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	return text, err
}
