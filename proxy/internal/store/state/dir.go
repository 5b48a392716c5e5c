package state

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// Dir is a state folder.
type Dir string

func (d Dir) file() string { return filepath.Join(string(d), "allows") }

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
