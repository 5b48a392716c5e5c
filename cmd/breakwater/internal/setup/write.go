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

// put takes the place of a file of the same name that was planned before.
func (p *Plan) put(f file) {
	p.files = append(slices.DeleteFunc(p.files, func(planned file) bool { return planned.name == f.name }), f)
}

func (p *Plan) add(name string, data []byte, to audience) {
	p.put(file{name: name, data: data, audience: to})
}

func (p *Plan) replace(name string, data []byte, to audience) {
	p.put(file{name: name, data: data, audience: to, replaces: true})
}

// wrote reports whether an earlier run got as far as this file, and so settled what it took.
func (p *Plan) wrote(name string) bool { return p.record.Written[name] != "" }

// change is a file that the disk is to get, or already has.
type change struct {
	file
	differs bool
	// noted is the digest for the record, if it is to have a new one.
	noted string
}

func (p *Plan) paths(all []change) (differing []string) {
	for _, c := range all {
		if c.differs {
			differing = append(differing, p.path(c.name))
		}
	}
	return differing
}

// Write brings the folder in line with the plan, and returns the paths that changed.
func (p *Plan) Write() (changed []string, err error) {
	all, err := p.compare(p.files, p.options.Force)
	if err == nil {
		err = p.store(all)
	}
	if err != nil || p.Form() == Sidecar {
		return p.paths(all), err
	}
	// doctor would judge the config by a manifest of the other form.
	for _, name := range map[Form][]string{StaticPod: {unitFile, socketFile}, Systemd: {podFile, tmpfilesFile}}[p.Form()] {
		_ = os.Rename(p.path(name), p.path(name+".old")) // It is there only after a change of form.
	}
	return p.paths(all), p.handOver()
}

// compare holds files against the disk. A public one that may hold an edit is kept as a copy.
func (p *Plan) compare(files []file, force bool) (all []change, err error) {
	for _, f := range files {
		have, err := os.ReadFile(p.path(f.name))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		written, noted := p.record.Written[f.name], digest(f.data)
		differs := err != nil || !bytes.Equal(have, f.data)
		edited := err == nil && digest(have) != written && (f.slip == nil || !bytes.Equal(have, f.slip))
		switch {
		case f.name == configFile && p.fromGit():
			if err := p.vetReplacement(edited); err != nil {
				return nil, err
			}
		case f.replaces && (edited || f.name != configFile):
			// A config's edits stay, and are still unknown to Git.
			edited, noted = false, ""
		case !differs || !edited || force:
		case written == noted:
			continue
		case written != "":
			return nil, fmt.Errorf("nothing was written, since %s was edited by hand, and what it is made from has changed too; make that edit at the source, and then give --force", p.path(f.name))
		case p.formerly.Form == "":
			return nil, fmt.Errorf("nothing was written, since %s exists; choose another --out, or replace it with --force", show(p.path(f.name)))
		}
		if differs && edited && f.audience == everyone {
			all = append(all, change{file{name: f.name + ".old", data: have}, true, ""})
		}
		all = append(all, change{f, differs || p.misowned(f), noted})
	}
	return all, nil
}

// store stages every file before any takes its name, so a full disk replaces nothing and
// a running Breakwater never reads half a file. The record goes with them, if it has changed.
func (p *Plan) store(all []change) error {
	var files []file
	for _, c := range all {
		if c.noted != "" {
			p.record.Written[c.name] = c.noted
		}
		if c.differs {
			files = append(files, c.file)
		}
	}
	data, err := json.MarshalIndent(p.record, "", "  ")
	if err != nil {
		return err
	}
	if have, _ := os.ReadFile(p.path(recordFile)); p.Form() != Sidecar && !bytes.Equal(have, data) {
		files = append(files, file{name: recordFile, data: data, audience: rootOnly})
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
