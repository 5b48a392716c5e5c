package state

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func savedDir(t *testing.T) Dir {
	t.Helper()
	d := Dir(filepath.Join(t.TempDir(), "new", "state"))
	must(t, d.Save(sample()))
	return d
}

func expectSample(t *testing.T, d Dir) {
	t.Helper()
	if got, err := d.Load(sample().Saved); err != nil || !reflect.DeepEqual(got, sample()) {
		t.Errorf("loaded %+v, %v", got, err)
	}
}

func TestSaveIsPrivateAndLoadsBack(t *testing.T) {
	d := savedDir(t)
	expectSample(t, d)
	for name, want := range map[string]fs.FileMode{string(d): 0o700, d.file(): 0o600} {
		info, err := os.Stat(name)
		if must(t, err); info.Mode().Perm() != want {
			t.Errorf("%s has mode %o, want %o", name, info.Mode().Perm(), want)
		}
	}
	must(t, errors.Join(d.Discard(), d.Discard()))
	if _, err := d.Load(time.Now()); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("after a discard: %v", err)
	}
}

func TestLoadRefuses(t *testing.T) {
	for cause, spoil := range map[string]func(Dir) error{
		"clock was set back": func(d Dir) error { return d.Save(Snapshot{Saved: sample().Saved.Add(time.Second)}) },
		"corrupt":            func(d Dir) error { return os.Truncate(d.file(), 0) },
		"writable by others": func(d Dir) error { return os.Chmod(d.file(), 0o620) },
		"not a regular file": func(d Dir) error {
			return errors.Join(os.Rename(d.file(), d.file()+".real"), os.Symlink(d.file()+".real", d.file()))
		},
	} {
		d := savedDir(t)
		must(t, spoil(d))
		if _, err := d.Load(sample().Saved); err == nil || !strings.Contains(err.Error(), cause) || !strings.Contains(err.Error(), d.file()) {
			t.Errorf("got %v, want the file's name and %q", err, cause)
		}
	}
}

func TestFailedSaveLeavesTheOldFile(t *testing.T) {
	d := savedDir(t)
	// A folder in the temporary file's place fails the write, even for root.
	must(t, os.MkdirAll(d.file()+".tmp/full", 0o700))
	if d.Save(Snapshot{}) == nil {
		t.Error("the save did not fail")
	}
	expectSample(t, d)
}

func TestCrashMidWriteCostsNothing(t *testing.T) {
	d := savedDir(t)
	must(t, os.WriteFile(d.file()+".tmp", []byte("breakwater-st"), 0o600))
	expectSample(t, d)
	must(t, d.Save(sample()))
	if left, err := os.ReadDir(string(d)); err != nil || len(left) != 1 {
		t.Errorf("the folder holds %v, %v", left, err)
	}
}

func TestFolderThatOthersCanWriteIsRefused(t *testing.T) {
	for mode, ok := range map[fs.FileMode]bool{0o700: true, 0o755: true, 0o770: false, 0o707: false} {
		d := savedDir(t)
		must(t, os.Chmod(string(d), mode))
		if check, save := d.Check(), d.Save(sample()); (check == nil) != ok || (save == nil) != ok {
			t.Errorf("mode %o: check %v, save %v", mode, check, save)
		}
	}
}
