package setup

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// Write puts the plan on disk, and may add to its Warnings. Every file is
// staged before any takes its name, so a full disk replaces nothing and a
// running Breakwater never reads half a file.
func (p *Plan) Write() error {
	if err := p.vetExisting(); err != nil {
		return err
	}
	if p.options.Form != Sidecar && !p.options.Add {
		if err := p.makeStateDir(); err != nil {
			return err
		}
	}
	return p.replaceFiles()
}

func (p *Plan) replaceFiles() error {
	var staged []string
	defer func() {
		for _, name := range staged {
			_ = os.Remove(name) // Already gone, unless something failed.
		}
	}()
	for _, f := range p.files {
		if err := makeDirs(filepath.Dir(f.path)); err != nil {
			return err
		}
		temp, err := os.CreateTemp(filepath.Dir(f.path), ".init-*")
		if err != nil {
			return err
		}
		staged = append(staged, temp.Name())
		if err := errors.Join(p.fill(temp, f), temp.Close()); err != nil {
			return err
		}
	}
	for i, f := range p.files {
		if err := os.Rename(staged[i], f.path); err != nil {
			return err
		}
	}
	return nil
}

// vetExisting refuses to replace a file without Force. With it, an edited
// config is kept beside the new one.
func (p *Plan) vetExisting() error {
	elsewhere := "--out"
	if p.options.Add {
		elsewhere = "--name"
	}
	var existing []string
	for _, f := range p.files {
		info, err := os.Lstat(f.path)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			continue
		case err != nil:
			return err
		case info.IsDir():
			return fmt.Errorf("%s is a folder, where init writes a file; choose another --out", show(f.path))
		}
		if p.updates[f.path] {
			continue
		}
		existing = append(existing, show(f.path))
		if p.options.Force && filepath.Base(f.path) == "breakwater.yaml" && info.Mode().IsRegular() {
			old, err := os.ReadFile(f.path)
			if err != nil {
				return err
			}
			if !bytes.Equal(old, f.data) {
				p.files = append(p.files, file{f.path + ".old", old, everyone})
				p.warn("the config is back to observe mode and the defaults; yours is kept as %s", show(f.path+".old"))
			}
		}
	}
	if len(existing) > 0 && !p.options.Force {
		return fmt.Errorf("nothing was written, since these exist:\n  %s\nchoose another %s, or replace them with --force; --add puts a second webhook beside the first", strings.Join(existing, "\n  "), elsewhere)
	}
	return nil
}

// makeStateDir never takes over a folder in use: a slip such as
// --state-dir /var/lib must not hand that to Breakwater's user.
func (p *Plan) makeStateDir() error {
	dir := p.options.StateDir
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("--state-dir: %w", err)
	}
	if len(entries) > 0 {
		info, err := os.Stat(dir)
		if err != nil {
			return err
		}
		stat, ok := info.Sys().(*syscall.Stat_t)
		if !ok || info.Mode().Perm() != 0o700 || p.owner != nil && int(stat.Uid) != p.owner.uid || p.owner == nil && !p.options.Force {
			return fmt.Errorf("%s is not empty, and is not private to Breakwater's user; give --state-dir a folder of its own", dir)
		}
		return nil
	}
	if err := makeDirs(dir); err != nil {
		return err
	}
	if err := os.Chmod(dir, 0o700); err != nil || p.owner == nil {
		return err
	}
	return os.Chown(dir, p.owner.uid, p.owner.gid)
}

func (p *Plan) fill(temp *os.File, f file) error {
	if _, err := temp.Write(f.data); err != nil {
		return err
	}
	if to := p.ownerOf(f.audience); to != nil {
		if err := temp.Chown(to.uid, to.gid); err != nil {
			return err
		}
	}
	return errors.Join(temp.Chmod(f.audience.mode()), temp.Sync())
}

// makeDirs is os.MkdirAll with mode 0755 whatever the umask, since a hardened
// host's 077 would lock Breakwater's user out. It changes no existing folder.
func makeDirs(dir string) error {
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := makeDirs(filepath.Dir(dir)); err != nil {
		return err
	}
	if err := os.Mkdir(dir, 0o755); err != nil {
		return err
	}
	return os.Chmod(dir, 0o755)
}
