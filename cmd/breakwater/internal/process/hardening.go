package process

import (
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
