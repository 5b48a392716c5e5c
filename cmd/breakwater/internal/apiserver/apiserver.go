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
)

const program = "kube-apiserver"

// Server is how one kube-apiserver is started.
type Server struct {
	*process.Process
	// Distribution is empty unless the file shows which it is.
	Distribution distro.Distribution
	// Settings are the merged config of k3s or RKE2, and DropIns its drop-ins in order.
	Settings map[string][]string
	DropIns  []string
}

// Unknown returns a kube-apiserver of which no flag is known.
func Unknown() *Server { return &Server{Process: process.New("")} }

// Read takes a pod, a kubeadm, k3s or RKE2 config, a unit, a file of flags or
// /proc/PID. patches, unless empty, stands for kubeadm's --patches.
func Read(file, patches string) (*Server, error) {
	file, err := filepath.Abs(file)
	if err != nil {
		return nil, err
	}
	s := &Server{Process: process.New(file)}
	data, _ := process.ReadText(file) // It may be a folder, and process.Read reports the rest.
	if process.IsManifest(data) {
		known, err := s.readConfigObjects(data, patches)
		if known || err != nil {
			return s, err
		}
	}
	if patches != "" {
		return nil, fmt.Errorf("%s is not kubeadm's config, so no patches apply to it", file)
	}
	if main, ok := rancherConfigOf(file, data); ok {
		return s, s.readRancher(main, nil)
	}
	s.Process, err = process.Read(file, program)
	if err != nil {
		return nil, err
	}
	if charmed := row(distro.Charmed); strings.Contains(file, filepath.Dir(filepath.Dir(charmed.FlagsFile))+"/") {
		s.Distribution = charmed
	}
	if err := s.followRancherCommand(); err != nil {
		return nil, err
	}
	if len(s.Flags) == 0 && s.Pod == nil && s.Settings == nil {
		return nil, fmt.Errorf("%s is neither a Pod manifest nor a file of flags", file)
	}
	return s, nil
}

func row(name distro.Name) distro.Distribution {
	found, _ := distro.Lookup(name)
	return found
}

// readConfigObjects knows kubeadm's config, and the files that kube-apiserver reads, given alone.
func (s *Server) readConfigObjects(data []byte, patches string) (known bool, err error) {
	objects, err := process.Objects(s.File, data)
	has := func(kinds ...string) bool {
		return slices.ContainsFunc(objects, func(o process.Object) bool { return slices.Contains(kinds, o.Kind) })
	}
	switch {
	case err != nil || has("Pod", "Deployment", "StatefulSet", "DaemonSet"):
		return false, err
	case slices.ContainsFunc(objects, isKubeadm):
		return true, s.readKubeadm(objects, patches)
	case has("AuthorizationConfiguration"):
		s.Flags[distro.AuthorizationConfigFlag] = s.File
	case has("AdmissionConfiguration"):
		s.Flags[distro.AdmissionConfigFlag], s.Flags["enable-admission-plugins"] = s.File, ImagePolicyPlugin
	}
	return len(s.Flags) > 0, nil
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
func Decode[T any](s *Server, file, what string) (parsed T, err error) {
	data, err := s.ReadFile(file, userfile.Document)
	if err != nil {
		return parsed, err
	}
	if err := yaml.Unmarshal(data, &parsed); err != nil {
		return parsed, process.Invalid(file, what, err)
	}
	return parsed, nil
}

// hasExtension reports whether a file's name ends in one of these, in either case.
func hasExtension(name string, extensions ...string) bool {
	return slices.Contains(extensions, strings.ToLower(filepath.Ext(name)))
}

// beside resolves a path that one file gives for another.
func beside(file, name string) string {
	if name == "" || filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(filepath.Dir(file), name)
}
