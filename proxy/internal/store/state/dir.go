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
	"path/filepath"
	"slices"
	"syscall"
)

// Dir is a state folder.
type Dir string

func (d Dir) file() string  { return filepath.Join(string(d), "allows") }
func (d Dir) draft() string { return d.file() + ".tmp" }

// Check refuses a folder that someone else could plant an allow in. One that
// does not exist yet is fine.
func (d Dir) Check() error {
	info, err := os.Stat(string(d))
	if err != nil {
		return nil //nolint:nilerr // Draft makes the folder, or says why it cannot
	}
	if !info.IsDir() {
		return fmt.Errorf("state.dir %s is not a folder", d)
	}
	if err := private(info); err != nil {
		return fmt.Errorf("state.dir %s %w, who could forge allows; give it to the user that runs breakwater, with mode 0700", d, err)
	}
	return nil
}

func private(info fs.FileInfo) error {
	if info.Mode().Perm()&0o022 != 0 {
		return fmt.Errorf("(mode %04o) is writable by others", info.Mode().Perm())
	}
	// Root may look on another user's behalf, as `check` does.
	if stat, ok := info.Sys().(*syscall.Stat_t); ok && os.Geteuid() != 0 && stat.Uid != 0 && int(stat.Uid) != os.Geteuid() {
		return fmt.Errorf("belongs to user %d", stat.Uid)
	}
	return nil
}

// Load decodes the state file. The error is fs.ErrNotExist if there is none.
func (d Dir) Load(visit func(Record)) error {
	info, err := os.Lstat(d.file())
	if err != nil {
		return err
	}
	if !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file", d.file())
	}
	if err := private(info); err != nil {
		return fmt.Errorf("%s %w", d.file(), err)
	}
	// A file that cannot be written may lack denials, and could take none from now on.
	f, err := os.OpenFile(d.file(), os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	if err := Decode(f, visit); err != nil {
		return fmt.Errorf("%s: %w", d.file(), err)
	}
	return nil
}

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
	_, _ = out.WriteString(header) // Flush reports a failed write
	err = encode(io.MultiWriter(out, sum), snapshot)
	if err == nil {
		_, _ = fmt.Fprintf(out, `{"checksum":"%x"}`+"\n", sum.Sum(nil))
		err = out.Flush()
	}
	return d.abandonOn(errors.Join(err, f.Sync(), f.Close()))
}

// Commit adds what has happened since Draft began, and replaces the state file
// atomically: a crash leaves the old one or the new one. Sync is due after it.
func (d Dir) Commit(since []Record) (err error) {
	if len(since) > 0 {
		err = errors.Join(appendTo(d.draft(), since), syncPath(d.draft()))
	}
	if err == nil {
		err = os.Rename(d.draft(), d.file())
	}
	return d.abandonOn(err)
}

func (d Dir) abandonOn(err error) error {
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
