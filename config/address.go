package config

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"path"
	"regexp"
	"strconv"
	"strings"
)

const (
	addressPattern = `^[^/]*:[0-9]+$`
	urlPattern     = `^[Hh][Tt][Tt][Pp][Ss]?://(\[[^/]+\]|[^/?#@:]+)(:[0-9]*)?(/[^?#]*)?$`
)

var (
	namePattern = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,62}$`)
	// The last label has a letter, or 127.0.0.256 would pass as a name.
	hostPattern = regexp.MustCompile(`^([A-Za-z0-9_-]+\.)*[A-Za-z0-9_-]*[A-Za-z][A-Za-z0-9_-]*\.?$`)
)

func parseName(s string) (string, error) {
	if !namePattern.MatchString(s) {
		return "", fmt.Errorf("(%s) cannot label metrics; use up to 63 ASCII letters, digits, '.', '_' or '-', starting with a letter or digit", excerpt(s))
	}
	return s, nil
}

func parseRoute(s string) (string, error) {
	clean := path.Clean(s)
	switch {
	case !strings.HasPrefix(s, "/"):
		return "", errors.New("does not start with /; give a URL path, such as /authenticate")
	case strings.ContainsAny(s, "?#%* ") || (s != clean && s != clean+"/"):
		return "", errors.New("is not a plain path; it is matched as a prefix, so leave out wildcards, queries, escapes, spaces, .. and //")
	}
	return clean, nil
}

func parseHost(s string) (string, error) {
	if !isHost(s) {
		return "", errors.New("is not a host name; give the name in the webhook's certificate, with no scheme or port")
	}
	return s, nil
}

func parseAddress(s string) (string, error) {
	host, port, err := net.SplitHostPort(s)
	if err != nil || (host != "" && !isHost(host)) {
		return "", errors.New(`is not host:port; write it like 127.0.0.1:9440 or "[::1]:9440", with no scheme`)
	}
	number, err := strconv.ParseUint(port, 10, 16)
	if err != nil {
		return "", errors.New("has no valid port; use a number up to 65535")
	}
	return net.JoinHostPort(host, strconv.FormatUint(number, 10)), nil
}

// parseRemoteAddress takes an address to dial, so it needs a host and a real port.
func parseRemoteAddress(s string) (string, error) {
	address, err := parseAddress(s)
	if host, port := split(address); err == nil && (IsWildcard(host) || port == "0") {
		return "", fmt.Errorf("(%s) cannot be dialled; give a host and a port, like 10.0.0.1:5000", excerpt(s))
	}
	return address, err
}

// parseURL never quotes s, nor the error of url.Parse: either may hold a password.
func parseURL(s string) (*url.URL, error) {
	if lower := strings.ToLower(s); !strings.HasPrefix(lower, "http://") && !strings.HasPrefix(lower, "https://") {
		return nil, errors.New("does not start with https:// or http://; write it like https://127.0.0.1:5000/authenticate")
	}
	u, err := url.Parse(s)
	switch {
	case strings.Contains(s, "@") && (err != nil || u.User != nil):
		return nil, errors.New("holds a user name or password; put credentials in a kubeconfig and name that instead")
	case err != nil || !isHost(u.Hostname()):
		return nil, errors.New("is not a URL with a valid host and port; write it like https://127.0.0.1:5000/authenticate")
	case strings.ContainsAny(s, "?#"):
		return nil, errors.New("has a query or fragment, which kube-apiserver would not send either; remove it")
	}
	if port, err := strconv.ParseUint(portOf(u), 10, 16); err != nil || port == 0 {
		return nil, errors.New("has no valid port; use a number from 1 to 65535")
	}
	return url.Parse(u.String()) // escaped as it will be sent and printed
}

func portOf(u *url.URL) string {
	if u.Scheme == "https" {
		return cmp.Or(u.Port(), "443")
	}
	return cmp.Or(u.Port(), "80")
}

func isHost(s string) bool { return isIP(s) || hostPattern.MatchString(s) }

func isIP(s string) bool {
	_, err := netip.ParseAddr(s)
	return err == nil
}

func isLoopback(host string) bool {
	return strings.EqualFold(host, "localhost") || net.ParseIP(host).IsLoopback()
}

// IsWildcard reports whether a listener on this host takes every address.
func IsWildcard(host string) bool { return host == "" || net.ParseIP(host).IsUnspecified() }

// split takes an address that has been validated.
func split(address string) (host, port string) {
	host, port, _ = net.SplitHostPort(address)
	return host, port
}

// sameHost decides without DNS, so it can miss a match but never invents one.
func sameHost(a, b string) bool {
	canonical := func(host string) string {
		if ip := net.ParseIP(host); ip != nil {
			return ip.String()
		}
		if strings.EqualFold(host, "localhost") {
			return "127.0.0.1"
		}
		return strings.ToLower(host)
	}
	return canonical(a) == canonical(b)
}

// collide reports whether two listeners would want the same port.
func collide(a, b string) bool {
	hostA, portA := split(a)
	hostB, portB := split(b)
	return portA == portB && portA != "0" && (IsWildcard(hostA) || IsWildcard(hostB) || sameHost(hostA, hostB))
}

// Receives reports whether a call to u would arrive at this listener, as far as
// that can be told without DNS or the host's own addresses.
func (l Listen) Receives(u *url.URL) bool {
	host, port := split(l.Address)
	target := u.Hostname()
	if IsWildcard(target) {
		target = "localhost"
	}
	return portOf(u) == port && (sameHost(target, host) || (IsWildcard(host) && isLoopback(target)))
}
