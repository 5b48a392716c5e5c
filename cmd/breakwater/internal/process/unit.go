package process

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/user"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
)

// unit has each key's values in order. An empty one clears those before it.
type unit map[string][]string

func (u unit) words(key string) []string { return splitWords(strings.Join(u[key], " ")) }

// is reports whether a key has one of some values. "yes" stands for any spelling of true.
func (u unit) is(key string, values ...string) bool {
	value := strings.ToLower(Last(u[key]))
	if value == "true" || value == "on" || value == "1" {
		value = "yes"
	}
	return slices.Contains(values, value)
}

// unitFiles returns a unit and then its drop-ins, given any one of them.
func unitFiles(file string) []string {
	files, dropIns := []string{file}, map[string]string{}
	if main, isDropIn := strings.CutSuffix(filepath.Dir(file), ".service.d"); isDropIn {
		file = main + ".service"
	}
	// Where systemd looks, the last with the most say.
	dirs := []string{"/lib/systemd/system", "/usr/lib/systemd/system", "/usr/local/lib/systemd/system", "/run/systemd/system", "/etc/systemd/system"}
	if !slices.Contains(dirs, filepath.Dir(file)) {
		dirs = []string{filepath.Dir(file)}
	}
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

// readUnit does not use go-systemd's parser, which refuses a line as long as a list of flags.
func (p *Process) readUnit() error {
	u := unit{}
	for _, file := range unitFiles(p.File) {
		data, err := ReadText(file)
		if err != nil {
			return err
		}
		// The keys that we read are valid in no other section.
		for line := range strings.Lines(strings.ReplaceAll(unitComment.ReplaceAllString(string(data), ""), "\\\n", " ")) {
			key, value, _ := strings.Cut(line, "=")
			key, value = strings.TrimSpace(key), strings.TrimSpace(value)
			u[key] = append(u[key], value)
			if value == "" {
				delete(u, key)
			}
		}
	}
	if len(u["ExecStart"]) == 0 {
		return fmt.Errorf("%s has no ExecStart", p.File)
	}
	env, envErr := u.environment()
	runsAs, userErr := u.account()
	p.SetEnv(env)
	p.setCommand(splitWords(Last(u["ExecStart"])))
	p.harden(u)
	p.user, p.Barred, p.workDir = runsAs, u.barred(), strings.TrimPrefix(Last(u["WorkingDirectory"]), "-")
	p.MemoryMax = ParseSize(Last(u["MemoryMax"]))
	if err := cmp.Or(envErr, userErr); err != nil {
		return fmt.Errorf("%s: %w", p.File, err)
	}
	return nil
}

// ParseSize takes systemd's 512M and Go's 512MiB, which are the same. Any other
// form, such as infinity or a percentage, gives 0.
func ParseSize(text string) int64 {
	text = strings.TrimRight(text, "iB")
	if strings.ContainsAny(text, "KMGT") {
		text += "i"
	}
	size, _ := resource.ParseQuantity(text)
	return size.Value()
}

// environment puts the files' assignments last, since they override the unit's own.
func (u unit) environment() ([]string, error) {
	assignments := u.words("Environment")
	for _, file := range u["EnvironmentFile"] {
		file, optional := strings.CutPrefix(file, "-")
		data, err := ReadText(file)
		if err != nil && (!optional || !errors.Is(err, fs.ErrNotExist)) {
			return assignments, fmt.Errorf("its EnvironmentFile: %w", err)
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
	return assignments, nil
}

// account takes names or numbers. A number need not be any user's.
func (u unit) account() (account, error) {
	a := account{uid: cmp.Or(Last(u["User"]), root)}
	if u.is("DynamicUser", "yes") {
		a.uid = "61184" // the first of systemd's range, which owns no file
	}
	lookUp, isNumber := user.Lookup, strings.Trim(a.uid, "0123456789") == ""
	if isNumber {
		lookUp = user.LookupId
	}
	if found, err := lookUp(a.uid); err == nil {
		a.uid = found.Uid
		a.gids, _ = found.GroupIds() // With no /etc/group, it is in none.
	} else if !isNumber {
		return a, fmt.Errorf("its user %s does not exist on this host", a.uid)
	}
	for _, id := range slices.Concat(u.words("Group"), u.words("SupplementaryGroups")) {
		if group, err := user.LookupGroup(id); err == nil {
			id = group.Gid
		}
		a.gids = append(a.gids, id)
	}
	return a, nil
}

// Family is a kind of socket, by systemd's name for it.
type Family string

// The families that Breakwater may need.
const (
	IPv4    Family = "AF_INET"
	IPv6    Family = "AF_INET6"
	Unix    Family = "AF_UNIX"
	Netlink Family = "AF_NETLINK"
)

// harden turns a unit's hardening into the mounts that it stands for.
func (s *Sandbox) harden(u unit) {
	readOnly, hidden, dynamic := mount{readOnly: true}, mount{absent: errHidden}, u.is("DynamicUser", "yes")
	strict, homes := dynamic || u.is("ProtectSystem", "strict"), []string{"/home", "/root", "/run/user"}
	for _, rule := range []struct {
		applies bool
		mount   mount
		paths   []string
	}{
		{strict, readOnly, []string{"/"}},
		{strict, mount{}, []string{"/dev"}},
		{u.is("ProtectSystem", "yes", "full"), readOnly, []string{"/usr", "/boot"}},
		{u.is("ProtectSystem", "full"), readOnly, []string{"/etc"}},
		{u.is("ProtectHome", "read-only"), readOnly, homes},
		{u.is("ProtectHome", "yes", "tmpfs"), hidden, homes},
		{dynamic || u.is("PrivateTmp", "yes", "disconnected"), hidden, []string{"/tmp", "/var/tmp"}},
		{true, hidden, u.words("InaccessiblePaths")},
		{true, readOnly, u.words("ReadOnlyPaths")},
		{true, mount{}, u.words("ReadWritePaths")},
	} {
		for _, path := range rule.paths {
			path = strings.TrimLeft(path, "-+")
			// None of these brings back what is hidden.
			if rule.applies && s.mountOf(path).absent == nil {
				s.mounts = append(s.mounts, mount{inside: path, host: path, readOnly: rule.mount.readOnly, absent: rule.mount.absent})
			}
		}
	}
	for _, key := range []string{"BindPaths", "BindReadOnlyPaths"} {
		for _, word := range u.words(key) {
			parts := strings.Split(strings.TrimPrefix(word, "-"), ":")
			s.mounts = append(s.mounts, mount{inside: parts[min(1, len(parts)-1)], host: parts[0], readOnly: key != "BindPaths"})
		}
	}
	for key, base := range map[string]string{"State": "/var/lib", "Runtime": "/run", "Logs": "/var/log", "Cache": "/var/cache"} {
		for _, name := range u.words(key + "Directory") {
			s.mounts = append(s.mounts, mount{inside: filepath.Join(base, name), host: filepath.Join(base, name), provided: true})
		}
	}
}

// barred reads RestrictAddressFamilies. Its first line says whether the rest is
// barred, and each line then adds families or, after a "~", takes them away.
func (u unit) barred() (barred []Family) {
	lines := u["RestrictAddressFamilies"]
	for _, family := range []Family{IPv4, IPv6, Unix, Netlink} {
		allowed := len(lines) == 0 || strings.HasPrefix(lines[0], "~")
		for _, line := range lines {
			list, denies := strings.CutPrefix(line, "~")
			if line == "none" || slices.Contains(splitWords(list), string(family)) {
				allowed = !denies && line != "none"
			}
		}
		if !allowed || u.is("PrivateNetwork", "yes") && (family == IPv4 || family == IPv6) {
			barred = append(barred, family)
		}
	}
	return barred
}
