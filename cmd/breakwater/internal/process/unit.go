package process

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// service has each key's values in order. An empty one clears those before it.
type service map[string][]string

func (s service) last(key string) string { return Last(s[key]) }

func (s service) words(key string) []string { return splitWords(strings.Join(s[key], " ")) }

// on reports whether a key is true, or has one of some other values.
func (s service) on(key string, others ...string) bool {
	return slices.Contains(append(others, "yes", "true", "on", "1"), strings.ToLower(s.last(key)))
}

// unitDirs are where systemd looks, the last with the most say.
func unitDirs() []string {
	return []string{"/lib/systemd/system", "/usr/lib/systemd/system", "/usr/local/lib/systemd/system", "/run/systemd/system", "/etc/systemd/system"}
}

// unitFiles returns a unit and then its drop-ins, given any one of them.
func unitFiles(file string) []string {
	given := file
	if main, isDropIn := strings.CutSuffix(filepath.Dir(file), ".service.d"); isDropIn {
		file = main + ".service"
	}
	dirs := []string{filepath.Dir(file)}
	if slices.Contains(unitDirs(), dirs[0]) {
		dirs = unitDirs()
	}
	files, dropIns := []string{given}, map[string]string{}
	for _, dir := range dirs {
		path := filepath.Join(dir, filepath.Base(file))
		if _, err := os.Stat(path); err == nil {
			files[0] = path
		}
		found, _ := filepath.Glob(path + ".d/*.conf") // An odd name has no drop-ins.
		for _, dropIn := range found {
			dropIns[filepath.Base(dropIn)] = dropIn
		}
	}
	for _, name := range slices.Sorted(maps.Keys(dropIns)) {
		files = append(files, dropIns[name])
	}
	return files
}

// unitComment also matches between continued lines, where systemd skips it.
var unitComment = regexp.MustCompile(`(?m)^[ \t]*[#;].*\n?`)

// readService does not use go-systemd's parser, which refuses a line as long as a list of flags.
func readService(file string) (service, error) {
	service := service{}
	for _, file := range unitFiles(file) {
		data, err := ReadText(file)
		if err != nil {
			return nil, err
		}
		// The keys that we read are valid in no other section.
		for line := range strings.Lines(strings.ReplaceAll(unitComment.ReplaceAllString(string(data), ""), "\\\n", " ")) {
			key, value, _ := strings.Cut(line, "=")
			key, value = strings.TrimSpace(key), strings.TrimSpace(value)
			service[key] = append(service[key], value)
			if value == "" {
				delete(service, key)
			}
		}
	}
	return service, nil
}

func (p *Process) readUnit() error {
	s, err := readService(p.File)
	if err != nil {
		return err
	}
	if len(s["ExecStart"]) == 0 {
		return fmt.Errorf("%s has no ExecStart", p.File)
	}
	err = p.readEnvironment(s.words("Environment"), s["EnvironmentFile"])
	p.setCommand(splitWords(s.last("ExecStart")))
	p.MemoryMax = parseSize(s.last("MemoryMax"))
	if err := errors.Join(err, p.confineAsUnit(s)); err != nil {
		return fmt.Errorf("%s: %w", p.File, err)
	}
	return nil
}

// readEnvironment lets the files override the unit's own lines, as systemd does.
func (p *Process) readEnvironment(assignments, files []string) error {
	for _, file := range files {
		file, optional := strings.CutPrefix(file, "-")
		data, err := ReadText(file)
		if optional && (errors.Is(err, fs.ErrNotExist) || strings.Contains(file, "%")) {
			continue
		} else if err != nil {
			return fmt.Errorf("its EnvironmentFile: %w", err)
		}
		// A value runs to the end of its line, with or without quotes.
		for _, word := range splitWords(string(data)) {
			if assignment.MatchString(word) || len(assignments) == 0 {
				assignments = append(assignments, word)
			} else {
				assignments[len(assignments)-1] += " " + word
			}
		}
	}
	p.SetEnv(assignments)
	return nil
}
