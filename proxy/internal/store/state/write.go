package state

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"os"
	"slices"
	"syscall"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

func encode(out io.Writer, records iter.Seq[Record]) error {
	lines := jsontext.NewEncoder(out, jsontext.AllowInvalidUTF8(true))
	for r := range records {
		if err := json.MarshalEncode(lines, &r); err != nil {
			return err
		}
	}
	return nil
}

func (d Dir) draft() string { return d.file() + ".tmp" }

// Draft writes a snapshot beside the state file, for Commit to put in its place.
func (d Dir) Draft(snapshot iter.Seq[Record]) error {
	if err := errors.Join(os.MkdirAll(string(d), 0o700), d.Check()); err != nil {
		return err
	}
	_ = os.Remove(d.draft()) // left by a crash, if at all
	f, err := os.OpenFile(d.draft(), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	out, sum := bufio.NewWriterSize(f, 64<<10), sha256.New()
	_, _ = out.WriteString(header) // Flush reports it
	err = encode(io.MultiWriter(out, sum), snapshot)
	if err == nil {
		err = encode(out, slices.Values([]Record{{Checksum: fmt.Sprintf("%x", sum.Sum(nil))}}))
	}
	if err == nil {
		err = out.Flush()
	}
	err = errors.Join(err, f.Sync(), f.Close())
	if err != nil {
		_ = os.Remove(d.draft())
	}
	return err
}

// Commit adds what has happened since Draft began, and replaces the state file
// atomically: a crash leaves the old one or the new one. Sync is due after it.
func (d Dir) Commit(since []Record) error {
	var err error
	if len(since) > 0 {
		err = errors.Join(appendTo(d.draft(), since), syncPath(d.draft()))
	}
	if err == nil {
		err = os.Rename(d.draft(), d.file())
	}
	if err != nil {
		_ = os.Remove(d.draft())
	}
	return err
}

// Append adds records to the state file, if there is one. They outlast a kill at once,
// and a power cut after Sync.
func (d Dir) Append(records []Record) error { return unlessAbsent(appendTo(d.file(), records)) }

func appendTo(path string, records []Record) error {
	var lines bytes.Buffer
	if err := encode(&lines, slices.Values(records)); err != nil {
		return err
	}
	f, err := os.OpenFile(path, os.O_RDWR|os.O_APPEND|syscall.O_NOFOLLOW, 0)
	if err != nil {
		return err
	}
	first := make([]byte, len(header))
	_, _ = f.ReadAt(first, 0) // what is missing differs
	if string(first) != header {
		return errors.Join(fmt.Errorf("%s is in another format", path), f.Close())
	}
	_, err = lines.WriteTo(f)
	return errors.Join(err, f.Close())
}

// Discard removes the state file, which works on a full disk too. Sync is due after it.
func (d Dir) Discard() error { return unlessAbsent(os.Remove(d.file())) }

// Sync makes all changes so far outlast a power cut.
func (d Dir) Sync() error {
	return errors.Join(unlessAbsent(syncPath(d.file())), unlessAbsent(syncPath(string(d))))
}

func syncPath(path string) error {
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

func unlessAbsent(err error) error {
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return nil
	}
	return err
}
