package setup

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"syscall"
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

func digest(data []byte) string { return fmt.Sprintf("%x", sha256.Sum256(data)) }

// put takes the place of a file of the same name that was planned before.
func (p *Plan) put(f file) {
	p.files = append(slices.DeleteFunc(p.files, func(planned file) bool { return planned.name == f.name }), f)
}

func (p *Plan) add(name string, data []byte, to audience) { p.put(file{name, data, to, false, nil}) }

func (p *Plan) replace(name string, data []byte, to audience) { p.put(file{name, data, to, true, nil}) }

func dataOf(files []file, name string) []byte {
	if i := slices.IndexFunc(files, func(f file) bool { return f.name == name }); i >= 0 {
		return files[i].data
	}
	return nil
}

// read returns a file as it will be, or nil.
func (p *Plan) read(name string) []byte {
	data := dataOf(p.files, name)
	if data == nil {
		data, _ = os.ReadFile(p.path(name))
	}
	return data
}

// settled reports whether a refusal that names --force is waived: now, or by the run that wrote this file.
func (p *Plan) settled(name string) bool { return p.options.Force || p.Written[name] != "" }

// Write brings the folder in line with the plan, and returns the paths that changed.
func (p *Plan) Write() (changed []string, err error) {
	// A hardened host's 077 would lock Breakwater's user out of the new folders.
	defer syscall.Umask(syscall.Umask(0o022))
	changes, err := p.compare(p.files, p.options.Force)
	if err == nil {
		err = p.store(changes)
	}
	if err != nil || p.Form == Sidecar {
		return p.paths(changes), err
	}
	// doctor would judge the config by a manifest of the other form.
	for _, name := range map[Form][]string{StaticPod: {unitFile, socketFile}, Systemd: {podFile, tmpfilesFile}}[p.Form] {
		_ = os.Rename(p.path(name), p.path(name+".old")) // It is there only after a change of form.
	}
	return p.paths(changes), errors.Join(p.handOver(), p.removeUnusedCopies())
}

func (p *Plan) paths(files []file) (paths []string) {
	for _, f := range files {
		paths = append(paths, p.path(f.name))
	}
	return paths
}

// compare returns the files that the disk is to get. A public one that may hold an edit is kept as a copy.
func (p *Plan) compare(files []file, force bool) (changes []file, err error) {
	noted := map[string]string{}
	for _, f := range files {
		have, err := os.ReadFile(p.path(f.name))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		written, differs := p.Written[f.name], err != nil || !bytes.Equal(have, f.data)
		edited := err == nil && differs && !f.replaces && digest(have) != written && !bytes.Equal(have, f.slip)
		switch {
		case !edited || force:
		case written == digest(f.data):
			continue
		case written != "":
			return nil, fmt.Errorf("nothing was written, since %s was edited by hand, and what it is made from has changed too; make that edit at the source, and then give --force", p.path(f.name))
		case p.formerForm == "":
			return nil, fmt.Errorf("nothing was written, since %s exists; choose another --out, or replace it with --force", show(p.path(f.name)))
		}
		if edited && f.audience == everyone {
			changes = append(changes, file{name: f.name + ".old", data: have})
		}
		if differs {
			changes = append(changes, f)
		}
		if !f.replaces {
			noted[f.name] = digest(f.data)
		}
	}
	maps.Copy(p.noted, noted)
	return changes, nil
}

// store stages every file before any takes its name, so a full disk replaces nothing and
// a running Breakwater never reads half a file. The record goes with them only if this
// run changed it, so that the timer does not undo that of an init which overtook it.
func (p *Plan) store(files []file) error {
	if p.Form != Sidecar {
		maps.Copy(p.Written, p.noted)
		if text := p.encoded(json.MarshalIndent(p.record, "", "  ")); !bytes.Equal(text, p.text) {
			files = append(files, file{name: recordFile, data: text, audience: rootOnly})
		}
	}
	err := p.encodeErr
	staged := make([]string, len(files))
	for i := 0; i < len(files) && err == nil; i++ {
		staged[i], err = p.stage(files[i])
		defer os.Remove(staged[i]) // It is gone by then, unless something failed.
	}
	for i := 0; i < len(files) && err == nil; i++ {
		err = os.Rename(staged[i], p.path(files[i].name))
	}
	return err
}

// stage writes a file under another name, which it returns even if it then fails.
func (p *Plan) stage(f file) (string, error) {
	dir := filepath.Dir(p.path(f.name))
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", err
	}
	temp, err := os.CreateTemp(dir, ".init-*") // Its mode is 0600.
	if err != nil {
		return "", err
	}
	_, err = temp.Write(f.data)
	if to := map[audience]*owner{proxyOnly: p.Owner, apiServerOnly: p.APIServerOwner}[f.audience]; to != nil {
		err = errors.Join(err, temp.Chown(to.uid, to.gid))
	} else if f.audience == everyone {
		err = errors.Join(err, temp.Chmod(0o644))
	}
	return temp.Name(), errors.Join(err, temp.Sync(), temp.Close())
}
