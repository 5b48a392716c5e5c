package setup

import (
	"errors"
	"fmt"
	"net/netip"
	"path/filepath"
	"regexp"
	"strings"

	core "k8s.io/api/core/v1"

	"github.com/breakwater/breakwater/cmd/breakwater/internal/apiserver"
	"github.com/breakwater/breakwater/cmd/breakwater/internal/distro"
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
	DefaultDir    = "/etc/breakwater"
	DefaultListen = "127.0.0.1:9440"
	DefaultAdmin  = "127.0.0.1:9441"
	DefaultUser   = "breakwater"
	defaultState  = "/var/lib/breakwater"
	imageName     = "localhost/breakwater:"
)

var (
	namePattern = regexp.MustCompile(`^[a-z0-9]([a-z0-9-]{0,38}[a-z0-9])?$`)
	// plain reports whether a text means the same, unquoted, in YAML, a systemd unit and a shell.
	plain = regexp.MustCompile(`^[A-Za-z0-9_/]([A-Za-z0-9_./:@+=-]*[A-Za-z0-9_./@+=-])?$`).MatchString
)

// Choices are the flags that hold for a node until they are given again.
type Choices struct {
	Form         Form        `json:"form"`
	Distribution distro.Name `json:"distribution"`
	// APIServer is the file of kube-apiserver's flags, if not the distribution's usual one.
	APIServer string `json:"apiserver,omitempty"`
	// KubeconfigOwner is USER[:GROUP], for a kube-apiserver that is not root.
	KubeconfigOwner string         `json:"kubeconfigOwner,omitempty"`
	Image           string         `json:"image,omitempty"`
	DNSPolicy       core.DNSPolicy `json:"dnsPolicy,omitempty"`
	// User runs the systemd service.
	User string `json:"user,omitempty"`
}

// Options are the flags of `breakwater init`. One that was not given is zero.
type Options struct {
	Choices
	Dir, Config string
	// Version is the binary's, and names the default image.
	Version string

	// These edit the config.
	Kubeconfig, WebhookConfig, Canary, Name string
	Kind                                    apiserver.Kind
	Mode                                    config.Mode
	Peers                                   []string

	// These fill in what the config leaves to the node.
	StateDir, PeerAddress, PeerKey string
	Listen, Admin                  netip.AddrPort

	// WebhookPort is where the webhook listens in a sidecar's pod.
	WebhookPort                  uint16
	Add, NoAggregatedAPIs, Force bool
}

// UsageError is a mistake in the flags rather than in what they name.
type UsageError struct{ error }

func usagef(format string, args ...any) error { return UsageError{fmt.Errorf(format, args...)} }

// Image is the name that `make image` gives this version's image.
func Image(version string) string { return imageName + strings.ReplaceAll(version, "+", "-") }

// vetFolder refuses a folder that a unit, a pod or a drop-in could not name as it is.
func vetFolder(setting, dir string) error {
	if !plain(dir) || strings.Contains(dir, ":") {
		return fmt.Errorf("%s %s goes into manifests and commands, so use only letters, digits and _ . / @ + = -", setting, show(dir))
	}
	return nil
}

func (o *Options) makeAbsolute() (err error) {
	for _, path := range []*string{&o.Dir, &o.Config, &o.Kubeconfig, &o.WebhookConfig, &o.Canary, &o.APIServer, &o.PeerKey, &o.StateDir} {
		if *path != "" && err == nil {
			*path, err = filepath.Abs(*path)
		}
	}
	return err
}

// validate names every flag that cannot work.
func (o Options) validate() error {
	var problems []error
	check := func(ok bool, format string, args ...any) {
		if !ok {
			problems = append(problems, fmt.Errorf(format, args...))
		}
	}
	check(o.Dir != "", "--out may not be empty")
	check(o.Kubeconfig == "" || o.WebhookConfig == "", "give one of --from-kubeconfig and --from-webhook-config")
	check(o.Config == "" || o.Kubeconfig+o.Canary+string(o.Mode) == "" && len(o.Peers) == 0 && !o.Add,
		"--from-kubeconfig, --canary-token-file, --mode, --peer and --add write a config; with --config, make the change in that file")
	check(o.Image == "" || plain(o.Image), "--image %q is not an image name", o.Image)
	check(o.User == "" || plain(o.User) && !strings.ContainsAny(o.User, "/:"), "--user %q is not a user name", o.User)
	check(o.KubeconfigOwner == "" || plain(o.KubeconfigOwner), "--kubeconfig-owner %q is not USER or USER:GROUP", o.KubeconfigOwner)
	check(o.Name == "" || namePattern.MatchString(o.Name), "--name %q goes into file names and a URL, so use up to 40 lower-case letters, digits and hyphens", o.Name)
	check(o.WebhookConfig == "" || o.Kind == "" || o.Kind == apiserver.Admission, "--from-webhook-config describes an admission webhook, not --kind %q", o.Kind)
	if o.Form == Sidecar {
		check(o.Kubeconfig != "", "--form sidecar needs --from-kubeconfig; for an admission webhook, pipe its manifests through breakwater inject")
		check(o.WebhookPort != 0, "--form sidecar needs --webhook-port, the port that the webhook's container listens on")
		check(o.WebhookPort != 9440 && o.WebhookPort != 9441, "--webhook-port %d is one of the sidecar's own; move the webhook to another", o.WebhookPort)
	} else if o.Dir != "" {
		problems = append(problems, vetFolder("--out", o.Dir))
	}
	return errors.Join(problems...)
}
