package inject

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/breakwater/breakwater/config"
	"github.com/breakwater/breakwater/config/yamldoc"
)

// Options are the command's flags. All but Service and Image may be left out.
type Options struct {
	Service, Image                 string
	Namespace, Workload, Container string
	// Port is a port of the Service, by name or number.
	Port                  string
	ListenPort, AdminPort uint16
	// TLSVolume or TLSSecret holds the files named CertFile, KeyFile and CAFile.
	TLSVolume, TLSSecret      string
	CertFile, KeyFile, CAFile string
	ServerName                string
	Requests, Limits          Amounts
	Mode                      config.Mode
	// Confirmed are facts that the operator knows, and the manifests put in doubt.
	Confirmed []string
	// Overrides is a part of a config, laid over the one that is written.
	Overrides []byte
}

// Validate checks the options that need no manifest to judge.
func (o Options) Validate() error {
	switch {
	case o.Service == "":
		return errors.New("--service is empty; give the name of the webhook's Service")
	case o.Image == "" || strings.ContainsAny(o.Image, " \t\r\n"):
		return fmt.Errorf("--image %q is not an image; write it like registry.example/breakwater:v1", o.Image)
	case !slices.Contains([]config.Mode{"", config.ModeObserve, config.ModeEnforce}, o.Mode):
		return fmt.Errorf("--mode %q is not known; use observe or enforce", o.Mode)
	case o.ListenPort != 0 && o.ListenPort == o.AdminPort:
		return errors.New("--listen-port and --admin-port are the same; give each its own")
	case o.TLSSecret != "" && len(validation.IsDNS1123Subdomain(o.TLSSecret)) > 0:
		return fmt.Errorf("--tls-secret %q is not a Secret's name; it must be in the webhook's namespace", o.TLSSecret)
	}
	for _, fact := range o.Confirmed {
		if !slices.ContainsFunc(obstacles, func(o obstacle) bool { return o.fact == fact }) {
			return fmt.Errorf("--confirm %q is not known; use one of %s", fact, list(obstacles, func(o obstacle) string { return o.fact }))
		}
	}
	for flag, name := range map[string]string{"--cert-file": o.CertFile, "--key-file": o.KeyFile, "--ca-file": o.CAFile} {
		if name != "" && !fs.ValidPath(name) {
			return fmt.Errorf("%s %q is not a file's name inside the volume, such as tls.crt", flag, name)
		}
	}
	return nil
}

// injection is one run: what was asked, and what has been found so far.
type injection struct {
	Options
	objects []*yamldoc.Object
	target
	flags []flag
	// listen and admin are the sidecar's ports, and settings its config.
	listen, admin corev1.ContainerPort
	settings      *config.Config
	notes         []string
}

// Run returns the manifests with the sidecar in them, whole or not at all. Its own output passes
// through unchanged. The notes name what lies outside the manifests, and so could not be checked.
func Run(input string, options Options) (manifests string, notes []string, err error) {
	file, err := yamldoc.Parse(input)
	if err != nil {
		return "", nil, err
	}
	in := &injection{Options: options}
	if err := in.findTarget(file); err != nil {
		return "", nil, err
	}
	if slices.ContainsFunc(in.containers(), func(c corev1.Container) bool { return c.Name == sidecarName }) {
		err = in.update()
	} else {
		err = in.add()
	}
	if err != nil {
		return "", nil, err
	}
	manifests, err = file.Text()
	return manifests, in.notes, err
}

// add reports together the refusals that do not depend on each other.
func (in *injection) add() error {
	in.flags = flagsOf(in.webhook)
	certificate, err := in.findCertificate()
	if err = errors.Join(err, in.choosePorts()); err != nil {
		return err
	}
	configMap, err := in.newConfigMap(certificate)
	if err != nil {
		return err
	}
	// At the end of the stream it could follow a webhook configuration that already intercepts its kind.
	in.workload.InsertAfter(configMap)
	return errors.Join(in.checkObstacles(), in.rewire(), in.openFirewalls(), in.addSidecar(certificate, configMap.Name))
}

// update brings a sidecar that is already there up to the image and settings given.
func (in *injection) update() error {
	if in.webhook.Name != sidecarName {
		return fmt.Errorf("%s already has a container named %s, and port %d of %s does not lead to it; a pod takes one sidecar, so start from manifests without it",
			in.workload, sidecarName, in.servicePort.Port, in.service)
	}
	in.webhookNode.Get("image").Set(in.Image)
	if len(in.Requests)+len(in.Limits) == 0 {
		return in.updateConfigMap()
	}
	return errors.Join(in.resize(in.webhookNode, in.webhook, in.webhook.Resources), in.updateConfigMap())
}

func (in *injection) note(format string, args ...any) {
	in.notes = append(in.notes, fmt.Sprintf(format, args...))
}

func specOf[T any](o *yamldoc.Object) (T, error) {
	spec, err := yamldoc.Decode[T](o.Get("spec"))
	if err != nil {
		return spec, fmt.Errorf("%s, in the document at line %d, is not valid: %w", o, o.DocumentLine(), err)
	}
	return spec, nil
}

// isNear reports whether an object is in the webhook's namespace. It counts no namespace as any: Helm and kubectl fill it in later.
func (in *injection) isNear(o *yamldoc.Object) bool {
	return in.namespace == "" || o.Namespace == "" || o.Namespace == in.namespace
}

func (in *injection) all(group, kind string) []*yamldoc.Object {
	return filter(in.objects, func(o *yamldoc.Object) bool { return in.isNear(o) && o.Kind == kind && o.Group == group })
}

// named looks in the core group.
func (in *injection) named(kind, name string) []*yamldoc.Object {
	return filter(in.all("", kind), func(o *yamldoc.Object) bool { return o.Name == name })
}

// holds reports whether any key or value in n passes the test.
func holds(n *yaml.Node, test func(string) bool) bool {
	return n.Kind == yaml.ScalarNode && test(n.Value) || slices.ContainsFunc(n.Content, func(child *yaml.Node) bool { return holds(child, test) })
}

// mentions reports whether the number stands anywhere in n, alone or in a longer text.
func mentions(n yamldoc.Node, number int32) bool {
	return holds(n.Node, regexp.MustCompile(fmt.Sprintf(`(^|\D)%d(\D|$)`, number)).MatchString)
}

func filter[T any](items []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !keep(item) })
}

// list names the choices in an error. They come from the input, so they are quoted.
func list[T any](items []T, name func(T) string) string {
	var names []string
	for _, item := range items {
		names = append(names, strconv.Quote(name(item)))
	}
	return cmp.Or(strings.Join(names, ", "), "none")
}

// unique returns name, shortened to limit and numbered if it is taken.
func unique(name string, limit int, taken func(string) bool) string {
	for n, suffix := 2, ""; ; n, suffix = n+1, strconv.Itoa(n) {
		if candidate := strings.TrimRight(name[:min(len(name), limit-len(suffix))], "-.") + suffix; !taken(candidate) {
			return candidate
		}
	}
}
