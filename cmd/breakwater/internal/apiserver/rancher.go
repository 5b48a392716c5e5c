package apiserver

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
	core "k8s.io/api/core/v1"

	"github.com/breakwater/breakwater/cmd/breakwater/internal/distro"
	"github.com/breakwater/breakwater/cmd/breakwater/internal/process"
)

var rancherKey = regexp.MustCompile(`(?m)(^|[{,])\s*["']?(kube-apiserver-(arg|extra-\w+)|pod-security-admission-config-file)\+?["']?\s*:`)

// rancherConfigOf finds the config.yaml of k3s or RKE2 that file is, or is a
// drop-in of. It need not exist, nor have any setting for kube-apiserver.
func rancherConfigOf(file string, data []byte) (main string, ok bool) {
	for _, candidate := range []string{file, filepath.Dir(file)} {
		if main, ok := strings.CutSuffix(candidate, ".yaml.d"); ok {
			return main + ".yaml", true
		}
	}
	usual := strings.HasSuffix(file, "/k3s/config.yaml") || strings.HasSuffix(file, "/rke2/config.yaml")
	return file, usual || !process.IsManifest(data) && (rancherKey.Match(data) || strings.HasSuffix(file, ".yaml") && len(dropInsOf(file)) > 0)
}

func dropInsOf(main string) (files []string) {
	entries, _ := os.ReadDir(main + ".d") // Most have none.
	for _, entry := range entries {
		if !entry.IsDir() && hasExtension(entry.Name(), ".yaml", ".yml") {
			files = append(files, filepath.Join(main+".d", entry.Name()))
		}
	}
	return files
}

// followRancherCommand goes on to the config, if the command starts k3s or RKE2.
func (s *Server) followRancherCommand() error {
	for i, word := range s.Command {
		d := row(distro.Name(filepath.Base(word)))
		if d.Style != distro.DropIns || s.Pod != nil || !slices.Contains(s.Command[i:], "server") {
			continue
		}
		words, given := slices.Clone(s.Command[i:]), map[string][]string{}
		if at := slices.Index(words, "-c"); at >= 0 {
			words[at] = "--config"
		}
		process.EachFlag(words, func(name, value string) { given[name] = append(given[name], value) })
		s.Distribution = d
		clear(s.Flags)
		return s.readRancher(cmp.Or(s.Env[strings.ToUpper(string(d.Name))+"_CONFIG_FILE"], process.Last(given["config"]), d.FlagsFile), given)
	}
	return nil
}

// readRancher merges config.yaml with its drop-ins in order of name: a key
// replaces what came before, unless it ends in "+". The command line comes last.
func (s *Server) readRancher(main string, commandLine map[string][]string) error {
	s.Settings, s.DropIns = map[string][]string{}, dropInsOf(main)
	for _, file := range append([]string{main}, s.DropIns...) {
		data, err := process.ReadText(file)
		if errors.Is(err, fs.ErrNotExist) && (len(s.DropIns) > 0 || commandLine != nil) {
			continue
		} else if err != nil {
			return err
		}
		if err := s.mergeSettings(data); err != nil {
			return process.Invalid(file, "k3s or RKE2 config", err)
		}
	}
	for name, values := range commandLine {
		s.Settings[name] = append(s.Settings[name], values...)
	}
	rke2 := row(distro.RKE2)
	if commandLine == nil {
		s.Distribution = row(distro.K3s)
		if strings.Contains(main, "/rke2/") || len(s.Settings[rke2.MountKey])+len(s.Settings[rke2.AdmissionKey]) > 0 {
			s.Distribution = rke2
		}
	}
	if s.Distribution.InPod {
		// RKE2 puts these first, so a flag of the operator's overrides them.
		s.SetFlag(distro.AdmissionConfigFlag, cmp.Or(process.Last(s.Settings[rke2.AdmissionKey]), rke2.AdmissionFile))
		if file := process.Last(s.Settings["audit-policy-file"]); file != "" {
			s.SetFlag("audit-policy-file", file)
		}
	}
	for _, arg := range s.Settings[distro.ArgKey] {
		name, value, _ := strings.Cut(strings.TrimPrefix(arg, "--"), "=")
		s.SetFlag(strings.TrimRight(name, "+-"), value)
	}
	if s.Distribution.InPod {
		s.confineAsRKE2()
	}
	return nil
}

func (s *Server) mergeSettings(data []byte) error {
	var document yaml.Node
	if err := yaml.Unmarshal(data, &document); err != nil || len(document.Content) == 0 {
		return err
	}
	pairs := document.Content[0].Content
	for i := 0; i+1 < len(pairs); i += 2 {
		key, extends := strings.CutSuffix(pairs[i].Value, "+")
		if !extends {
			delete(s.Settings, key)
		}
		var values []string
		if pairs[i+1].Decode(&values) != nil {
			values = make([]string, 1)
			if err := pairs[i+1].Decode(&values[0]); err != nil && key == distro.ArgKey {
				return err
			}
		}
		s.Settings[key] = append(s.Settings[key], values...)
	}
	return nil
}

// confineAsRKE2 builds the pod that RKE2 would. It mounts each file that a flag
// names, but not the files that such a file names in turn.
func (s *Server) confineAsRKE2() {
	var volumes []extraVolume
	for _, value := range s.Flags {
		if info, err := os.Stat(value); filepath.IsAbs(value) && (err != nil || !info.IsDir()) {
			volumes = append(volumes, extraVolume{"", value, value})
		}
	}
	for _, extra := range s.Settings[s.Distribution.MountKey] {
		if parts := strings.Split(extra, ":"); len(parts) > 1 {
			volumes = append(volumes, extraVolume{"", parts[0], parts[1]})
		}
	}
	dataDir := s.Distribution.DataDir
	if dir := process.Last(s.Settings["data-dir"]); dir != "" {
		dataDir = filepath.Join(dir, filepath.Base(dataDir))
	}
	s.SetPod(&hostPod(core.Container{Name: program}, dataDir, volumes).Spec, program)
	s.SetEnv(s.Settings["kube-apiserver-extra-env"])
}
