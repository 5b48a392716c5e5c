// Package apiserver reads which flags and mounts kube-apiserver really has, from
// whatever starts it, and which webhooks those flags and the files they name set up.
package apiserver

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"sigs.k8s.io/yaml"

	"github.com/breakwater/breakwater/cmd/breakwater/internal/distro"
	"github.com/breakwater/breakwater/cmd/breakwater/internal/process"
	"github.com/breakwater/breakwater/config/userfile"
	"github.com/breakwater/breakwater/config/yamldoc"
)

// Names that kube-apiserver gives: to the flags whose files set webhooks up, and to the plugin that sends image reviews.
const (
	AuthorizationConfigFlag = "authorization-config"
	AdmissionConfigFlag     = "admission-control-config-file"
	ImagePolicyPlugin       = "ImagePolicyWebhook"
	program                 = "kube-apiserver"
)

// Server is how one kube-apiserver is started.
type Server struct {
	*process.Process
	// Distribution is empty unless the file shows which it is.
	Distribution distro.Distribution
	// DropIns are those of the config of k3s or RKE2, in order.
	DropIns []string
}

// Unknown returns a kube-apiserver of which no flag is known.
func Unknown() *Server { return &Server{Process: process.New("")} }

// Read takes a pod, a kubeadm, k3s or RKE2 config, a unit, a file of flags, /proc/PID, or an
// authorization or admission config alone. patches, unless empty, stands for kubeadm's --patches.
func Read(file, patches string) (*Server, error) {
	file, err := filepath.Abs(file)
	if err != nil {
		return nil, err
	}
	s := &Server{Process: process.New(file)}
	data, _ := process.ReadText(file) // It may be a folder, and process.Read reports the rest.
	var objects []*yamldoc.Object
	if process.IsManifest(data) {
		objects, err = process.Objects(file, data)
	}
	switch rancher := rancherConfigOf(file, data); {
	case err != nil:
	case slices.ContainsFunc(objects, isKubeadms):
		err = s.readKubeadm(objects, patches)
	case patches != "":
		err = fmt.Errorf("%s is not kubeadm's config, so no patches apply to it", file)
	case len(objects) > 0 && objects[0].Kind == "AuthorizationConfiguration":
		s.Flags[AuthorizationConfigFlag] = file
	case len(objects) > 0 && objects[0].Kind == "AdmissionConfiguration":
		s.Flags[AdmissionConfigFlag], s.Flags["enable-admission-plugins"] = file, ImagePolicyPlugin
	case rancher != "":
		err = s.readRancher(rancher, nil)
	default:
		err = s.readCommand(file)
	}
	return s, err
}

// readCommand goes on to the config, if the command starts k3s or RKE2.
func (s *Server) readCommand(file string) (err error) {
	s.Process, err = process.Read(file, program)
	if err != nil || s.Pod != nil {
		return err
	}
	for i, word := range s.Command {
		if d := distro.Name(filepath.Base(word)).Row(); d.Style == distro.DropIns && slices.Contains(s.Command[i:], "server") {
			return s.readRancherCommand(d, s.Command[i:])
		}
	}
	if charmed := distro.Charmed.Row(); strings.Contains(file, filepath.Dir(filepath.Dir(charmed.FlagsFile))+"/") {
		s.Distribution = charmed
	}
	if len(s.Flags) == 0 {
		return fmt.Errorf("%s is neither a Pod manifest nor a file of flags", file)
	}
	return nil
}

// Lists reports whether a flag that is a list has an item.
func (s *Server) Lists(flag, item string) bool {
	return slices.Contains(strings.Split(strings.ReplaceAll(s.Flags[flag], " ", ""), ","), item)
}

// Duration returns a flag's value, or its default.
func (s *Server) Duration(flag string, fallback time.Duration) (time.Duration, error) {
	text, given := s.Flags[flag]
	if !given {
		return fallback, nil
	}
	d, err := time.ParseDuration(text)
	if err != nil {
		return 0, fmt.Errorf("--%s is not a duration with a unit, such as 30s", flag)
	}
	return d, nil
}

// Decode opens one of kube-apiserver's files as it would. An error calls it what.
// With no file, the result is empty.
func Decode[T any](s *Server, file, what string) (parsed T, err error) {
	if file == "" {
		return parsed, nil
	}
	data, err := s.ReadFile(file, userfile.Document)
	if err != nil {
		return parsed, err
	}
	if err := yaml.Unmarshal(data, &parsed); err != nil {
		return parsed, process.Invalid(file, what, err)
	}
	return parsed, nil
}

// beside resolves a path that one file gives for another.
func beside(file, name string) string {
	if name == "" || filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(filepath.Dir(file), name)
}
