package state

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func save(d Dir, records []Record) error {
	if err := d.Draft(slices.Values(records)); err != nil {
		return err
	}
	return errors.Join(d.Commit(nil), d.Sync())
}

func load(d Dir) (records []Record, err error) {
	err = d.Load(func(r Record) { records = append(records, r) })
	return records, err
}

func savedDir(t *testing.T) Dir {
	t.Helper()
	d := Dir(filepath.Join(t.TempDir(), "new", "state"))
	must(t, save(d, sample()))
	return d
}

func expect(t *testing.T, d Dir, want []Record) {
	t.Helper()
	if got, err := load(d); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("loaded %+v, %v", got, err)
	}
}

func TestSaveIsPrivateAndLoadsBack(t *testing.T) {
	d := savedDir(t)
	expect(t, d, sample())
	for name, want := range map[string]fs.FileMode{string(d): 0o700, d.file(): 0o600} {
		info, err := os.Stat(name)
		if must(t, err); info.Mode().Perm() != want {
			t.Errorf("%s has mode %o, want %o", name, info.Mode().Perm(), want)
		}
	}
	must(t, errors.Join(d.Discard(), d.Discard(), d.Append(appended()), d.Sync()))
	if _, err := load(d); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("after a discard: %v", err)
	}
}

func TestRecordsFollowASnapshot(t *testing.T) {
	d := savedDir(t)
	must(t, errors.Join(d.Draft(slices.Values(sample())), d.Commit(appended()), d.Append(appended())))
	expect(t, d, slices.Concat(sample(), appended(), appended()))

	must(t, os.WriteFile(d.file(), fixture(t, "format1"), 0o600))
	if d.Append(appended()) == nil {
		t.Error("a file in format 1 took a record that its reader would not find")
	}
}

func TestLoadRefuses(t *testing.T) {
	for cause, spoil := range map[string]func(Dir) error{
		"corrupt":            func(d Dir) error { return d.Append(sample()[len(sample())-1:]) },
		"cut short":          func(d Dir) error { return os.Truncate(d.file(), 0) },
		"writable by others": func(d Dir) error { return os.Chmod(d.file(), 0o620) },
		"not a regular file": func(d Dir) error {
			return errors.Join(os.Rename(d.file(), d.file()+".real"), os.Symlink(d.file()+".real", d.file()))
		},
	} {
		d := savedDir(t)
		must(t, spoil(d))
		if _, err := load(d); err == nil || !strings.Contains(err.Error(), cause) || !strings.Contains(err.Error(), d.file()) {
			t.Errorf("got %v, want the file's name and %q", err, cause)
		}
	}
}

func TestFailedSaveLeavesTheOldFile(t *testing.T) {
	d := savedDir(t)
	// A folder in the draft's place fails the write, even for root.
	must(t, os.MkdirAll(d.draft()+"/full", 0o700))
	if save(d, nil) == nil {
		t.Error("the save did not fail")
	}
	expect(t, d, sample())
}

func TestCrashMidWriteCostsNothing(t *testing.T) {
	d := savedDir(t)
	must(t, os.WriteFile(d.draft(), []byte("breakwater-st"), 0o600))
	expect(t, d, sample())
	must(t, save(d, sample()))
	if left, err := os.ReadDir(string(d)); err != nil || len(left) != 1 {
		t.Errorf("the folder holds %v, %v", left, err)
	}
}

func TestFolderThatOthersCanWriteIsRefused(t *testing.T) {
	for mode, ok := range map[fs.FileMode]bool{0o700: true, 0o755: true, 0o770: false, 0o707: false} {
		d := savedDir(t)
		must(t, os.Chmod(string(d), mode))
		if check, saved := d.Check(), save(d, sample()); (check == nil) != ok || (saved == nil) != ok {
			t.Errorf("mode %o: check %v, save %v", mode, check, saved)
		}
	}
}
