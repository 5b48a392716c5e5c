package doctor

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/coreos/go-systemd/v22/unit"
)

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

// readService returns each key's values in order. An empty one clears those before it.
func readService(file string) (map[string][]string, error) {
	service := map[string][]string{}
	for _, file := range unitFiles(file) {
		data, err := readText(file)
		if err != nil {
			return nil, err
		}
		data = unitComment.ReplaceAll(data, nil)
		// The parser refuses a line over 2 KiB, which a list of flags passes, so long lines are folded.
		options, err := unit.DeserializeOptions(bytes.NewReader(longLine.ReplaceAll(data, []byte("$0\\\n"))))
		if err != nil {
			return nil, invalid(file, "systemd unit", err)
		}
		for _, option := range options {
			if option.Section != "Service" {
				continue
			}
			if service[option.Name] = append(service[option.Name], option.Value); option.Value == "" {
				delete(service, option.Name)
			}
		}
	}
	return service, nil
}

var longLine = regexp.MustCompile(`[^\n]{1000}[^ \n]* `)

func (p *process) readUnit(file string) error {
	service, err := readService(file)
	if err != nil {
		return err
	}
	words := func(keys ...string) (all []string) {
		for _, key := range keys {
			all = append(all, splitWords(strings.Join(service[key], " "))...)
		}
		return all
	}
	if err := p.readEnvironment(words("Environment"), service["EnvironmentFile"]); err != nil {
		return err
	}
	p.workDir, p.mountAdvice = strings.TrimPrefix(last(service["WorkingDirectory"]), "-"), "move it, or loosen the unit"
	if p.user, err = lookUpAccount(cmp.Or(last(service["User"]), "0"), words("Group", "SupplementaryGroups")); err != nil {
		return fmt.Errorf("%s: %w", file, err)
	}
	on := func(key string, others ...string) bool {
		return slices.Contains(append(others, "yes", "true", "on", "1"), strings.ToLower(last(service[key])))
	}
	if on("ProtectHome", "tmpfs") {
		p.hidden = append(p.hidden, "/home", "/root", "/run/user")
	}
	if on("PrivateTmp", "disconnected") {
		p.hidden = append(p.hidden, "/tmp", "/var/tmp")
	}
	for _, path := range words("InaccessiblePaths") {
		p.hidden = append(p.hidden, strings.TrimLeft(path, "-+"))
	}
	if last(service["ProtectSystem"]) == "strict" {
		p.writable = []string{}
		for key, base := range map[string]string{"ReadWritePaths": "/", "StateDirectory": "/var/lib", "RuntimeDirectory": "/run", "LogsDirectory": "/var/log"} {
			for _, path := range words(key) {
				p.writable = append(p.writable, filepath.Join(base, strings.TrimLeft(path, "-+")))
			}
		}
	}
	if len(service["ExecStart"]) == 0 {
		return fmt.Errorf("%s has no ExecStart", file)
	}
	return p.readCommand(splitWords(last(service["ExecStart"])))
}

// readEnvironment lets the files override the unit's own lines, as systemd does.
func (p *process) readEnvironment(assignments, files []string) error {
	for _, file := range files {
		file, optional := strings.CutPrefix(file, "-")
		data, err := readText(file)
		if optional && (errors.Is(err, fs.ErrNotExist) || strings.Contains(file, "%")) {
			continue
		} else if err != nil {
			return fmt.Errorf("the unit's EnvironmentFile: %w", err)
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
	for _, text := range assignments {
		name, value, _ := strings.Cut(text, "=")
		p.env[name] = value
	}
	return nil
}
