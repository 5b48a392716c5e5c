package state

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"
)

// Dir is a state folder.
type Dir string

func (d Dir) file() string { return filepath.Join(string(d), "allows") }

// Check refuses a folder that someone else could plant an allow in. One that
// does not exist yet is fine.
func (d Dir) Check() error {
	info, err := os.Stat(string(d))
	if err != nil {
		return nil //nolint:nilerr // Save makes the folder, or says why it cannot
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

// ErrClockSetBack means that a file was saved later than it is now.
var ErrClockSetBack = errors.New("the clock was set back")

// Load returns the last snapshot saved. The error is fs.ErrNotExist if there is none.
// With ErrClockSetBack it still returns the secrets and tombstones, which can only
// end allows: without them, a peer could hand back what was purged.
func (d Dir) Load(now time.Time) (Snapshot, error) {
	info, err := os.Lstat(d.file())
	if err != nil {
		return Snapshot{}, err
	}
	if !info.Mode().IsRegular() {
		return Snapshot{}, fmt.Errorf("%s is not a regular file", d.file())
	}
	if err := private(info); err != nil {
		return Snapshot{}, fmt.Errorf("%s %w", d.file(), err)
	}
	f, err := os.Open(d.file())
	if err != nil {
		return Snapshot{}, err
	}
	defer f.Close()
	snap, err := Decode(f)
	if err != nil {
		return Snapshot{}, fmt.Errorf("%s: %w", d.file(), err)
	}
	if snap.Saved.After(now) {
		snap.Webhooks = nil
		return snap, fmt.Errorf("%s was saved at %s, so %w and the age of its allows is unknown",
			d.file(), snap.Saved.Format(time.RFC3339), ErrClockSetBack)
	}
	return snap, nil
}

// Save replaces the file atomically: a crash leaves the old one or the new one.
func (d Dir) Save(snap Snapshot) error {
	if err := errors.Join(os.MkdirAll(string(d), 0o700), d.Check()); err != nil {
		return err
	}
	temp := d.file() + ".tmp"
	_ = os.Remove(temp) // left by a crash, if at all
	f, err := os.OpenFile(temp, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	if err = errors.Join(Encode(f, snap), f.Sync(), f.Close()); err == nil {
		err = os.Rename(temp, d.file())
	}
	if err != nil {
		_ = os.Remove(temp)
		return err
	}
	return d.sync()
}

// Discard removes the file, which works on a full disk too.
func (d Dir) Discard() error {
	if err := os.Remove(d.file()); errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	return d.sync()
}

// sync makes a rename or removal outlast a power cut.
func (d Dir) sync() error {
	dir, err := os.Open(string(d))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
