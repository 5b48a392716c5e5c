package inject

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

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
