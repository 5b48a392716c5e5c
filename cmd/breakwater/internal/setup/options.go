// Package setup turns the way kube-apiserver reaches a webhook today into
// everything needed to put Breakwater in between, and keeps the credentials that
// it copied up to date. Planning does all that can be checked, and writes nothing.
package setup

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	core "k8s.io/api/core/v1"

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

// firstName is what a folder's first webhook is called unless it is given a
// name. That one is served at "/", and its files have no prefix.
const firstName = "webhook"

var namePattern = regexp.MustCompile(`^[a-z0-9]([a-z0-9-]{0,38}[a-z0-9])?$`)

// Options are the flags of `breakwater init`.
type Options struct {
	// Form, Kind, Distribution and Name may be empty; see withDefaults.
	Form         Form
	Kind         Kind
	Distribution Distribution
	Name         string

	// Kubeconfig or WebhookConfig says how kube-apiserver reaches the webhook today.
	Kubeconfig    string
	WebhookConfig string

	Dir string
	// StateDir is Dir/state when empty.
	StateDir string
	Listen   netip.AddrPort
	Admin    netip.AddrPort
	Image    string
	// DNSPolicy is the static pod's. Empty means the node's resolver.
	DNSPolicy core.DNSPolicy
	// User runs the systemd service.
	User string
	// KubeconfigOwner is USER[:GROUP], for a kube-apiserver that is not root.
	KubeconfigOwner string
	// WebhookPort is where the webhook listens in a sidecar's pod.
	WebhookPort uint16

	Peers       []string
	PeerAddress string
	PeerKey     string

	// Add extends the folder of an earlier run, and Force replaces its files.
	Add   bool
	Force bool
}

func (o Options) configFile() string { return filepath.Join(o.Dir, "proxy", "breakwater.yaml") }

func (o Options) hasWebhook() bool { return o.Kubeconfig != "" || o.WebhookConfig != "" }

// withDefaults lets each choice that was made settle those that were not.
func (o Options) withDefaults() Options {
	if o.WebhookConfig != "" {
		o.Kind = cmp.Or(o.Kind, Admission)
	}
	o.Kind = cmp.Or(o.Kind, Authentication)
	if o.Distribution == K3s || o.Distribution == Charmed {
		o.Form = cmp.Or(o.Form, Systemd)
	}
	if o.Form = cmp.Or(o.Form, StaticPod); o.Form == StaticPod {
		o.Distribution = cmp.Or(o.Distribution, Kubeadm)
	}
	o.Distribution = cmp.Or(o.Distribution, Other)
	if o.Add {
		o.Name = cmp.Or(o.Name, string(o.Kind))
	}
	o.Name = cmp.Or(o.Name, firstName)
	o.DNSPolicy = cmp.Or(o.DNSPolicy, core.DNSDefault)
	o.StateDir = cmp.Or(o.StateDir, filepath.Join(o.Dir, "state"))
	return o
}

// Image is the name that `make image` gives this version's image.
func Image(version string) string {
	return "localhost/breakwater:" + strings.ReplaceAll(version, "+", "-")
}

// plain reports whether s means the same, unquoted, in YAML, a systemd unit and a shell.
func plain(s string) bool {
	return regexp.MustCompile(`^[A-Za-z0-9_/][A-Za-z0-9_./:@+=-]*$`).MatchString(s) && !strings.HasSuffix(s, ":")
}

// Resolve fills in what was left out, makes the paths absolute, and names every
// flag that cannot work.
func (o Options) Resolve() (Options, error) {
	switch {
	case o.Dir == "":
		return o, errors.New("--out may not be empty")
	case o.Kubeconfig != "" && o.WebhookConfig != "":
		return o, errors.New("give one of --from-kubeconfig and --from-webhook-config")
	case !o.hasWebhook() && (!o.Add || len(o.Peers) == 0):
		return o, errors.New("name the webhook with --from-kubeconfig, or an admission webhook with --from-webhook-config")
	}
	if o.Add {
		if err := o.adopt(); err != nil {
			return o, fmt.Errorf("--add: %w", err)
		}
	}
	o = o.withDefaults()
	for _, path := range []*string{&o.Kubeconfig, &o.WebhookConfig, &o.PeerKey, &o.Dir, &o.StateDir} {
		if *path == "" {
			continue
		}
		abs, err := filepath.Abs(*path)
		if err != nil {
			return o, err
		}
		*path = abs
	}
	return o, o.validate()
}

func (o Options) validate() error {
	var problems []error
	check := func(ok bool, format string, args ...any) {
		if !ok {
			problems = append(problems, fmt.Errorf(format, args...))
		}
	}
	check(plain(o.Image), "--image %q is not an image name", o.Image)
	check(plain(o.User) && !strings.ContainsAny(o.User, "/:"), "--user %q is not a user name", o.User)
	check(slices.Contains(Kinds(), o.Kind), "--kind %q is not one of %q", o.Kind, Kinds())
	check(slices.Contains(Distributions(), o.Distribution), "--distribution %q is not one of %q", o.Distribution, Distributions())
	check(namePattern.MatchString(o.Name), "--name %q goes into file names and a URL, so use up to 40 lower-case letters, digits and hyphens", o.Name)
	check(o.WebhookConfig == "" || o.Kind == Admission, "--from-webhook-config describes an admission webhook, not --kind %s", o.Kind)
	check(o.DNSPolicy == core.DNSDefault || o.DNSPolicy == core.DNSClusterFirstWithHostNet,
		"--dns-policy %q is not one of %s and %s, the two that a pod on the host's network has", o.DNSPolicy, core.DNSDefault, core.DNSClusterFirstWithHostNet)
	check(o.KubeconfigOwner == "" || plain(o.KubeconfigOwner), "--kubeconfig-owner %q is not USER or USER:GROUP", o.KubeconfigOwner)
	check(len(o.Peers) > 0 || o.PeerKey == "" && o.PeerAddress == "", "--peer-key and --peer-address need --peer")
	check(o.Form != StaticPod || o.Distribution != Charmed, "Charmed Kubernetes runs no static pods; use --form systemd")
	switch o.Form {
	case Sidecar:
		check(o.WebhookConfig == "", "to put a sidecar in front of an admission webhook, pipe its manifests through breakwater inject")
		check(o.WebhookPort != 0, "--form sidecar needs --webhook-port, the port that the webhook's container listens on")
		check(o.WebhookPort != 9440 && o.WebhookPort != 9441, "--webhook-port %d is one of the sidecar's own; move the webhook to another", o.WebhookPort)
	case StaticPod, Systemd:
		const rule = "%s %q goes into manifests and commands, so use only letters, digits and _ . / @ + = -"
		if !plain(o.Dir) || strings.Contains(o.Dir, ":") {
			return fmt.Errorf(rule, "--out", o.Dir)
		}
		if o.Add {
			break // The rest is the earlier run's, and no manifest is written from it.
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
	return errors.Join(problems...)
}

// within reports whether path is dir or lies under it. Both are clean and absolute.
func within(path, dir string) bool {
	return strings.HasPrefix(path+"/", strings.TrimSuffix(dir, "/")+"/")
}
