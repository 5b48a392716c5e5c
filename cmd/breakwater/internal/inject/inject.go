// Package inject adds the sidecar to a stream of Kubernetes manifests.
//
// It follows the Service to a workload, a container's port and a certificate
// (target.go, certificate.go), then adds the container and its ConfigMap
// (sidecar.go, settings.go) and leads the Service's port to it (wiring.go).
// Edits are spliced into the text, so that all else stays byte for byte.
package inject

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/breakwater/breakwater/config"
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
	Mode                      config.Mode
	// Overrides is a part of a config, laid over the one that is written.
	Overrides []byte
}

// Result is the manifests with the sidecar in them.
type Result struct {
	Manifests []byte
	// Warnings name what the operator must see to, which manifests cannot settle.
	Warnings []string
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
	case o.ServerName != "" && o.CAFile == "":
		return errors.New("--server-name has no effect without --ca-file")
	}
	return o.validateFiles()
}

// injection is one run: what was asked, and what has been found so far.
type injection struct {
	Options
	*stream
	target
	warnings []string
}

// Run returns the manifests whole or not at all. Its own output passes through unchanged.
func Run(manifests []byte, options Options) (Result, error) {
	parsed, err := parseStream(manifests)
	if err != nil {
		return Result{}, err
	}
	in := &injection{Options: options, stream: parsed}
	if err := in.findTarget(); err != nil {
		return Result{}, err
	}
	if i := slices.IndexFunc(in.pod.Containers, func(c corev1.Container) bool { return c.Name == sidecarName }); i >= 0 {
		err = in.update(i)
	} else {
		err = in.add()
	}
	if err != nil {
		return Result{}, err
	}
	for _, doc := range in.documents {
		if doc.err != nil {
			return Result{}, fmt.Errorf("the document at line %d cannot be edited: %w", doc.line, doc.err)
		}
		if doc.rewritten {
			in.warn("the document at line %d was written out afresh, without its comments and anchors, since it could not be edited in place", doc.line)
		}
	}
	return Result{in.bytes(), in.warnings}, nil
}

func (in *injection) add() error {
	cert, err := in.findCertificate()
	if err != nil {
		return err
	}
	ports, err := in.choosePorts()
	if err != nil {
		return err
	}
	configMap, err := in.newConfigMap(cert, ports, in.outliveSidecar())
	if err != nil {
		return err
	}
	if err := errors.Join(in.rewire(ports), in.addSidecar(cert, ports, configMap.Metadata.Name)); err != nil {
		return err
	}
	in.warnOfWebhookFlags()
	in.insertAfter(in.workload, configMap)
	return nil
}

// update brings a sidecar that is already there up to the image and settings given.
func (in *injection) update(sidecar int) error {
	if in.container != sidecar {
		return fmt.Errorf("%s already has a container named %s, and port %d of %s does not lead to it; a pod takes one sidecar, so start from manifests without it",
			in.workload, sidecarName, in.servicePort().Port, in.service)
	}
	in.workload.set(in.podPath.to("containers").at(sidecar).to("image"), in.Image)
	return in.updateConfigMap()
}

func (in *injection) warn(format string, args ...any) {
	in.warnings = append(in.warnings, fmt.Sprintf(format, args...))
}
