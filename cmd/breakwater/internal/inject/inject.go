package inject

import (
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/breakwater/breakwater/config"
)

// Result is the manifests with the sidecar in them.
type Result struct {
	Manifests []byte
	// Notes name what lies outside the manifests, and so could not be checked.
	Notes []string
}

// injection is one run: what was asked, and what has been found so far.
type injection struct {
	Options
	*stream
	target
	flags []flag
	// listen and admin are the sidecar's ports, and settings its config.
	listen, admin corev1.ContainerPort
	settings      *config.Config
	notes         []string
}

// Run returns the manifests whole or not at all. Its own output passes through unchanged.
func Run(manifests []byte, options Options) (Result, error) {
	parsed, err := parseStream(string(manifests))
	if err != nil {
		return Result{}, err
	}
	in := &injection{Options: options, stream: parsed}
	if err := in.findTarget(); err != nil {
		return Result{}, err
	}
	if slices.ContainsFunc(in.containers(), func(c corev1.Container) bool { return c.Name == sidecarName }) {
		err = in.update()
	} else {
		err = in.add()
	}
	if err != nil {
		return Result{}, err
	}
	out, err := in.render()
	return Result{out, in.notes}, err
}

// add reports together the refusals that do not depend on each other.
func (in *injection) add() error {
	in.flags = flagsOf(in.webhook)
	cert, err := in.findCertificate()
	if err = errors.Join(err, in.choosePorts()); err != nil {
		return err
	}
	configMap, err := in.newConfigMap(cert)
	if err != nil {
		return err
	}
	in.workload.insertAfter(nodeOf(configMap))
	return errors.Join(in.checkObstacles(), in.rewire(), in.openFirewalls(), in.addSidecar(cert, configMap.Name))
}

// update brings a sidecar that is already there up to the image and settings given.
func (in *injection) update() error {
	if in.webhook.Name != sidecarName {
		return fmt.Errorf("%s already has a container named %s, and port %d of %s does not lead to it; a pod takes one sidecar, so start from manifests without it",
			in.workload, sidecarName, in.servicePort.Port, in.service)
	}
	in.workload.set(in.webhookPath.to("image"), nodeOf(in.Image))
	if len(in.Requests)+len(in.Limits) > 0 {
		if err := in.resize(in.webhookPath, in.webhook, in.webhook.Resources); err != nil {
			return err
		}
	}
	return in.updateConfigMap()
}

func (in *injection) note(format string, args ...any) {
	in.notes = append(in.notes, fmt.Sprintf(format, args...))
}
