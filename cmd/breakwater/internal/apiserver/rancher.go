package apiserver

import (
	"cmp"
	"errors"
	"io/fs"
	"maps"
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

const argKey = "kube-apiserver-arg"

var (
	rancherKey    = regexp.MustCompile(`(?m)(^|[{,])\s*["']?(kube-apiserver-(arg|extra-\w+)|pod-security-admission-config-file)\+?["']?\s*:`)
	rancherDropIn = regexp.MustCompile(`^(.*\.yaml)\.d(/[^/]+)?$`)
	rancherConfig = regexp.MustCompile(`/(k3s|rke2)/config\.yaml$`)
)

// settings are those of k3s or RKE2, any of which may be a list.
type settings map[string][]string

// rancherConfigOf finds the config.yaml of k3s or RKE2 that file is, or is a drop-in
// of, or else returns "". It need not exist, nor have any setting for kube-apiserver.
func rancherConfigOf(file string, data []byte) string {
	if dropIn := rancherDropIn.FindStringSubmatch(file); dropIn != nil {
		return dropIn[1]
	}
	hasDropIns := strings.HasSuffix(file, ".yaml") && len(dropInsOf(file)) > 0
	if rancherConfig.MatchString(file) || !process.IsManifest(data) && (rancherKey.Match(data) || hasDropIns) {
		return file
	}
	return ""
}

func dropInsOf(main string) []string {
	files, _ := filesIn(main+".d", ".yaml", ".yml") // Most have none.
	return files
}

// filesIn lists a folder's files that have one of some extensions, in either case.
func filesIn(dir string, extensions ...string) (files []string, err error) {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if !entry.IsDir() && slices.Contains(extensions, strings.ToLower(filepath.Ext(entry.Name()))) {
			files = append(files, filepath.Join(dir, entry.Name()))
		}
	}
	return files, err
}

func (s *Server) readRancherCommand(d distro.Distribution, words []string) error {
	if at := slices.Index(words, "-c"); at >= 0 {
		words[at] = "--config"
	}
	given := settings{}
	process.EachFlag(words, func(name, value string) { given[name] = append(given[name], value) })
	s.Distribution = d
	clear(s.Flags)
	return s.readRancher(cmp.Or(s.Env[strings.ToUpper(string(d.Name))+"_CONFIG_FILE"], process.Last(given["config"]), d.FlagsFile), given)
}

// readRancher merges config.yaml with its drop-ins in order of name. The command line comes last.
func (s *Server) readRancher(main string, commandLine settings) error {
	set, rke2 := settings{}, distro.RKE2.Row()
	s.DropIns = dropInsOf(main)
	for _, file := range append([]string{main}, s.DropIns...) {
		data, err := process.ReadText(file)
		if optional := len(s.DropIns) > 0 || commandLine != nil; err != nil && (!optional || !errors.Is(err, fs.ErrNotExist)) {
			return err
		}
		if err := set.merge(data); err != nil {
			return process.Invalid(file, "k3s or RKE2 config", err)
		}
	}
	for name, values := range commandLine {
		set[name] = append(set[name], values...)
	}
	if commandLine == nil {
		s.Distribution = distro.K3s.Row()
		if strings.Contains(main, "/rke2/") || len(set[rke2.MountKey])+len(set[rke2.AdmissionKey]) > 0 {
			s.Distribution = rke2
		}
	}
	for _, arg := range set[argKey] {
		name, value, _ := strings.Cut(strings.TrimPrefix(arg, "--"), "=")
		s.SetFlag(strings.TrimRight(name, "+-"), value)
	}
	if s.Distribution.InPod {
		s.buildRKE2Pod(set)
	}
	return nil
}

// merge lets a key replace what came before, unless it ends in "+".
func (set settings) merge(data []byte) error {
	var document map[string]yaml.Node
	err := yaml.Unmarshal(data, &document)
	for _, written := range slices.Sorted(maps.Keys(document)) {
		key, extends := strings.CutSuffix(written, "+")
		if !extends {
			delete(set, key)
		}
		var values []string
		if node := document[written]; node.Decode(&values) != nil {
			values = make([]string, 1)
			if err := node.Decode(&values[0]); err != nil && key == argKey {
				return err
			}
		}
		set[key] = append(set[key], values...)
	}
	return err
}

// buildRKE2Pod mounts each file that a flag names, but not the files that such a file names in turn.
func (s *Server) buildRKE2Pod(set settings) {
	d := s.Distribution
	// RKE2 puts these first, so a flag of the operator's overrides them.
	s.Flags[AdmissionConfigFlag] = cmp.Or(s.Flags[AdmissionConfigFlag], process.Last(set[d.AdmissionKey]), d.AdmissionFile)
	s.Flags["audit-policy-file"] = cmp.Or(s.Flags["audit-policy-file"], process.Last(set["audit-policy-file"]))
	var volumes []extraVolume
	for _, value := range s.Flags {
		if info, err := os.Stat(value); filepath.IsAbs(value) && (err != nil || !info.IsDir()) {
			volumes = append(volumes, extraVolume{"", value, value})
		}
	}
	for _, extra := range set[d.MountKey] {
		if parts := strings.Split(extra, ":"); len(parts) > 1 {
			volumes = append(volumes, extraVolume{"", parts[0], parts[1]})
		}
	}
	dataDir := filepath.Join(cmp.Or(process.Last(set["data-dir"]), filepath.Dir(d.DataDir)), filepath.Base(d.DataDir))
	s.SetPod(&hostPod(core.Container{Name: program}, dataDir, volumes).Spec, program)
	s.SetEnv(set["kube-apiserver-extra-env"])
}
