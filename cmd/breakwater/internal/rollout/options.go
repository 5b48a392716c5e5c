// Package rollout turns the webhook kubeconfig that kube-apiserver uses today
// into everything needed to put Breakwater in between. Planning does all that
// can be checked, and writes nothing.
package rollout

import (
	"errors"
	"fmt"
	"net/netip"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/breakwater/breakwater/config"
)

// Form is a way of running Breakwater.
type Form string

// The forms.
const (
	StaticPod Form = "static-pod"
	Systemd   Form = "systemd"
	Sidecar   Form = "sidecar"
)

// The example values in the files under deploy/, which are also the defaults.
const (
	DefaultListen = "127.0.0.1:9440"
	DefaultAdmin  = "127.0.0.1:9441"
	DefaultUser   = "breakwater"

	exampleDir   = "/etc/breakwater"
	exampleState = "/var/lib/breakwater"
	exampleImage = "localhost/breakwater:dev"
)

// Options are the flags of `breakwater init`.
type Options struct {
	Form       Form
	Kubeconfig string
	Dir        string
	// StateDir is Dir/state when empty.
	StateDir string
	Listen   netip.AddrPort
	Admin    netip.AddrPort
	Image    string
	// User runs the systemd service.
	User string
	// WebhookPort is where the webhook listens in a sidecar's pod.
	WebhookPort uint16
	Force       bool
}

// Image is the name that `make image` gives this version's image.
func Image(version string) string {
	return "localhost/breakwater:" + strings.ReplaceAll(version, "+", "-")
}

// plain reports whether s means the same, unquoted, in YAML, a systemd unit and a shell.
func plain(s string) bool {
	return regexp.MustCompile(`^[A-Za-z0-9_/][A-Za-z0-9_./:@+=-]*$`).MatchString(s) && !strings.HasSuffix(s, ":")
}

// Resolve makes the paths absolute, and names every flag that cannot work.
func (o Options) Resolve() (Options, error) {
	if o.Kubeconfig == "" || o.Dir == "" {
		return o, errors.New("--from-kubeconfig and --out may not be empty")
	}
	if o.StateDir == "" {
		o.StateDir = filepath.Join(o.Dir, "state")
	}
	for _, path := range []*string{&o.Kubeconfig, &o.Dir, &o.StateDir} {
		abs, err := filepath.Abs(*path)
		if err != nil {
			return o, err
		}
		*path = abs
	}

	var problems []error
	check := func(ok bool, format string, args ...any) {
		if !ok {
			problems = append(problems, fmt.Errorf(format, args...))
		}
	}
	check(plain(o.Image), "--image %q is not an image name", o.Image)
	check(plain(o.User) && !strings.ContainsAny(o.User, "/:"), "--user %q is not a user name", o.User)
	switch o.Form {
	case Sidecar:
		check(o.WebhookPort != 0, "--form sidecar needs --webhook-port, the port that the webhook's container listens on")
		check(o.WebhookPort != 9440 && o.WebhookPort != 9441, "--webhook-port %d is one of the sidecar's own; move the webhook to another", o.WebhookPort)
	case StaticPod, Systemd:
		const rule = "%s %q goes into manifests and commands, so use only letters, digits and _ . / @ + = -"
		if !plain(o.Dir) || strings.Contains(o.Dir, ":") {
			return o, fmt.Errorf(rule, "--out", o.Dir)
		}
		check(plain(o.StateDir) && !strings.Contains(o.StateDir, ":"), rule, "--state-dir", o.StateDir)
		check(len(o.StateDir+"/admin.sock") <= config.MaxSocketPath, "%s is too long a path to hold the admin socket; give a shorter --state-dir", o.StateDir)
		check(!within(o.Dir, o.StateDir) && !within(o.StateDir, o.Dir+"/proxy") && !within(o.StateDir, o.Dir+"/apiserver") && !within(o.StateDir, o.Dir+"/ca"),
			"--state-dir %s would let Breakwater write where keys are kept; give it a folder of its own", o.StateDir)
		check(o.Listen.Addr().IsLoopback(), "--listen %s is not on loopback; each node's kube-apiserver uses the Breakwater beside it", o.Listen)
		check(o.Listen.Port() >= 1024 && o.Admin.Port() >= 1024, "--listen and --admin-listen need ports from 1024 up, since Breakwater runs with no privileges")
		check(o.Listen.Port() != o.Admin.Port(), "--listen and --admin-listen need different ports")
		check(o.Listen.Addr().Zone() == "" && o.Admin.Addr().Zone() == "", "--listen and --admin-listen take no IPv6 zone")
	default:
		check(false, "--form %q is not one of %s, %s and %s", o.Form, StaticPod, Systemd, Sidecar)
	}
	return o, errors.Join(problems...)
}

// within reports whether path is dir or lies under it. Both are clean and absolute.
func within(path, dir string) bool {
	return strings.HasPrefix(path+"/", strings.TrimSuffix(dir, "/")+"/")
}
