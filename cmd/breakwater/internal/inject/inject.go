package inject

import (
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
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
	notes []string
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
	cert, certErr := in.findCertificate()
	ports, portsErr := in.choosePorts()
	if err := errors.Join(in.checkTraffic(), in.checkAddress(), certErr, portsErr); err != nil {
		return err
	}
	configMap, settings, err := in.newConfigMap(cert, ports)
	if err != nil {
		return err
	}
	err = errors.Join(
		in.checkClientCertificate(settings), in.rewire(ports.listen), in.openFirewalls(ports.listen.ContainerPort),
		in.addSidecar(cert, ports, configMap.Metadata.Name),
	)
	in.insertAfter(in.workload, nodeOf(configMap))
	return err
}

// update brings a sidecar that is already there up to the image and settings given.
func (in *injection) update() error {
	if in.webhook().Name != sidecarName {
		return fmt.Errorf("%s already has a container named %s, and port %d of %s does not lead to it; a pod takes one sidecar, so start from manifests without it",
			in.workload, sidecarName, in.servicePort().Port, in.service)
	}
	in.workload.set(in.webhookPath().to("image"), nodeOf(in.Image))
	if len(in.Requests)+len(in.Limits) > 0 {
		if err := in.resize(in.container, in.webhook()); err != nil {
			return err
		}
	}
	return in.updateConfigMap()
}

func (in *injection) note(format string, args ...any) {
	in.notes = append(in.notes, fmt.Sprintf(format, args...))
}
