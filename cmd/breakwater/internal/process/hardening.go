package process

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"
)

// Family is a kind of socket, by systemd's name for it.
type Family string

// The families that Breakwater may need.
const (
	IPv4    Family = "AF_INET"
	IPv6    Family = "AF_INET6"
	Unix    Family = "AF_UNIX"
	Netlink Family = "AF_NETLINK"
)

// confineAsUnit turns systemd's hardening into the mounts that it stands for.
func (s *Sandbox) confineAsUnit(unit service) (err error) {
	same := func(m Mount, paths ...string) {
		for _, path := range paths {
			m.Inside = strings.TrimLeft(path, "-+")
			m.Host = m.Inside
			s.Mounts = append(s.Mounts, m)
		}
	}
	readOnly, hidden, dynamic := Mount{ReadOnly: true}, Mount{absent: ErrHidden}, unit.on("DynamicUser")
	switch {
	case dynamic || unit.last("ProtectSystem") == "strict":
		same(readOnly, "/")
		same(Mount{}, "/dev")
	case unit.last("ProtectSystem") == "full":
		same(readOnly, "/usr", "/boot", "/etc")
	case unit.on("ProtectSystem"):
		same(readOnly, "/usr", "/boot")
	}
	if unit.on("ProtectHome", "tmpfs") {
		same(hidden, "/home", "/root", "/run/user")
	} else if dynamic || unit.last("ProtectHome") == "read-only" {
		same(readOnly, "/home", "/root", "/run/user")
	}
	same(readOnly, unit.words("ReadOnlyPaths")...)
	if dynamic || unit.on("PrivateTmp", "disconnected") {
		same(hidden, "/tmp", "/var/tmp")
	}
	same(hidden, unit.words("InaccessiblePaths")...)
	// ReadWritePaths cannot bring back what is hidden.
	same(Mount{}, slices.DeleteFunc(unit.words("ReadWritePaths"), func(path string) bool { return s.mountOf(strings.TrimLeft(path, "-+")).absent != nil })...)
	for _, key := range []string{"BindPaths", "BindReadOnlyPaths"} {
		for _, word := range unit.words(key) {
			parts := strings.Split(strings.TrimPrefix(word, "-"), ":")
			s.Mounts = append(s.Mounts, Mount{Host: parts[0], Inside: parts[min(1, len(parts)-1)], ReadOnly: key != "BindPaths"})
		}
	}
	for key, base := range map[string]string{"StateDirectory": "/var/lib", "RuntimeDirectory": "/run", "LogsDirectory": "/var/log", "CacheDirectory": "/var/cache"} {
		for _, name := range unit.words(key) {
			same(Mount{provided: true}, filepath.Join(base, name))
		}
	}
	s.Barred, s.workDir = barredFamilies(unit), strings.TrimPrefix(unit.last("WorkingDirectory"), "-")
	name := cmp.Or(unit.last("User"), "0")
	if dynamic {
		name = "61184" // the first of systemd's range, which owns no file
	}
	s.user, err = lookUpAccount(name, slices.Concat(unit.words("Group"), unit.words("SupplementaryGroups")))
	return err
}

// barredFamilies reads RestrictAddressFamilies. Its first line says whether the rest
// is barred, and each line then adds families or, after a "~", takes them away.
func barredFamilies(unit service) (barred []Family) {
	lines := unit["RestrictAddressFamilies"]
	for _, family := range []Family{IPv4, IPv6, Unix, Netlink} {
		allowed := len(lines) == 0 || strings.HasPrefix(lines[0], "~")
		for _, line := range lines {
			list, denies := strings.CutPrefix(line, "~")
			if line == "none" || slices.Contains(splitWords(list), string(family)) {
				allowed = !denies && line != "none"
			}
		}
		if !allowed || unit.on("PrivateNetwork") && (family == IPv4 || family == IPv6) {
			barred = append(barred, family)
		}
	}
	return barred
}
