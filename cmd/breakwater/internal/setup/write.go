package setup

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

// audience decides a file's owner and mode. Only everyone's may be read by all.
type audience int

const (
	everyone audience = iota
	rootOnly
	apiServerOnly
	proxyOnly
)

// file is one that the folder should have.
type file struct {
	name     string
	data     []byte
	audience audience
	// replaces is set if data was made from what is there, or if that is nobody's to edit.
	replaces bool
	// slip is a content that is a mistake to mend and no edit to keep: a plain cp of the original.
	slip []byte
}

func (p *Plan) add(name string, data []byte, to audience) {
	p.files = append(p.files, file{name: name, data: data, audience: to})
}

func (p *Plan) replace(name string, data []byte, to audience) {
	p.files = append(p.files, file{name: name, data: data, audience: to, replaces: true})
}

// wrote reports whether an earlier run got as far as this file, and so settled what it took.
func (p *Plan) wrote(name string) bool { return p.record.Written[name] != "" }

// Write brings the folder in line with the plan, and returns the paths that changed.
func (p *Plan) Write() (changed []string, err error) {
	files, err := p.differing(p.files)
	if err != nil {
		return nil, err
	}
	if err := p.store(files); err != nil {
		return nil, err
	}
	for _, f := range files {
		changed = append(changed, p.path(f.name))
	}
	if p.Form() == Sidecar {
		return changed, nil
	}
	// doctor would judge the config by a manifest of the other form.
	for _, name := range map[Form][]string{StaticPod: {unitFile, socketFile}, Systemd: {podFile, tmpfilesFile}}[p.Form()] {
		if err := os.Rename(p.path(name), p.path(name+".old")); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return changed, err
		}
	}
	return changed, p.handOver()
}

// differing returns those of the files that must be written, with a copy of each public
// one that they replace and that may hold an edit. It notes them in the record.
func (p *Plan) differing(files []file) (writes []file, err error) {
	for _, f := range files {
		have, err := os.ReadFile(p.path(f.name))
		written, wanted := p.record.Written[f.name], digest(f.data)
		foreign := digest(have) != written && (f.slip == nil || !bytes.Equal(have, f.slip))
		switch {
		case errors.Is(err, fs.ErrNotExist):
			foreign = false
		case err != nil:
			return nil, err
		case f.name == configFile && !p.fromGit() && foreign:
			// The edits stay, and are still unknown to Git.
			foreign, wanted = false, written
		case bytes.Equal(have, f.data):
		case f.name == configFile:
			if err := p.vetReplacement(foreign); err != nil {
				return nil, err
			}
		case f.replaces:
			foreign = false
		case !foreign || p.options.Force:
		case written == wanted:
			continue
		case written != "":
			return nil, fmt.Errorf("nothing was written, since %s was edited by hand, and what it is made from has changed too; make that edit at the source, and then give --force", p.path(f.name))
		case p.formerly.Form == "":
			return nil, fmt.Errorf("nothing was written, since %s exists; choose another --out, or replace it with --force", show(p.path(f.name)))
		}
		if p.record.Written != nil && (!f.replaces || f.name == configFile) {
			p.record.Written[f.name] = wanted
		}
		if err == nil && bytes.Equal(have, f.data) && !p.misowned(f) {
			continue
		}
		if foreign && f.audience == everyone {
			writes = append(writes, file{name: f.name + ".old", data: have})
		}
		writes = append(writes, f)
	}
	return writes, nil
}

// store stages every file before any takes its name, so a full disk replaces nothing and
// a running Breakwater never reads half a file. The record goes with them, if it has changed.
func (p *Plan) store(files []file) error {
	if p.Form() != Sidecar {
		data, err := json.MarshalIndent(p.record, "", "  ")
		if err != nil {
			return err
		}
		if have, _ := os.ReadFile(p.path(recordFile)); !bytes.Equal(have, data) {
			files = append(slices.Clip(files), file{name: recordFile, data: data, audience: rootOnly})
		}
	}
	var staged []string
	defer func() {
		for _, name := range staged {
			_ = os.Remove(name) // Already gone, unless something failed.
		}
	}()
	for _, f := range files {
		dir := filepath.Dir(p.path(f.name))
		if err := makeDirs(dir); err != nil {
			return err
		}
		temp, err := os.CreateTemp(dir, ".init-*")
		if err != nil {
			return err
		}
		staged = append(staged, temp.Name())
		if err := errors.Join(p.fill(temp, f), temp.Close()); err != nil {
			return err
		}
	}
	for i, f := range files {
		if err := os.Rename(staged[i], p.path(f.name)); err != nil {
			return err
		}
	}
	return nil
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
	mode := fs.FileMode(0o600)
	if f.audience == everyone {
		mode = 0o644
	}
	return errors.Join(temp.Chmod(mode), temp.Sync())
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
