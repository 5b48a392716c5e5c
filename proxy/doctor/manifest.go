package doctor

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	core "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

// flagPattern finds --name=value and --name value, bare or quoted, as they stand
// in a shell line, a systemd unit or a snap's args file.
var (
	flagPattern = regexp.MustCompile(`--([a-z][a-z0-9_-]*)(?:(?:=|[ \t]+)\\?["']?([^-\s"'\\][^\s"'\\]*))?`)
	commentLine = regexp.MustCompile(`(?m)^\s*#.*$`)
	lineNumber  = regexp.MustCompile(`\bline \d+`)
	podKind     = regexp.MustCompile(`(?m)(^|[{,])\s*"?kind"?\s*:`)
)

// apiServer is how kube-apiserver is started.
type apiServer struct {
	flags map[string]string
	// pod is nil when it runs straight on the host.
	pod    *core.PodSpec
	mounts []core.VolumeMount
}

// readAPIServer takes a Pod manifest, or any text that holds the flags. No error
// quotes the file, which may be the wrong one and hold secrets.
func readAPIServer(file string) (*apiServer, error) {
	data, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	data = bytes.TrimPrefix(data, []byte("\ufeff"))
	if !podKind.Match(data) {
		s := &apiServer{flags: flagsIn(commentLine.ReplaceAllString(string(data), ""))}
		if len(s.flags) == 0 {
			return nil, fmt.Errorf("%s is neither a Pod manifest nor a file of flags", file)
		}
		return s, nil
	}
	var pod core.Pod
	if err := yaml.Unmarshal(data, &pod); err != nil {
		return nil, invalid(file, "Pod manifest", err)
	}
	if pod.Kind != "Pod" {
		return nil, fmt.Errorf("%s is not of kind Pod", file)
	}
	for _, c := range pod.Spec.Containers {
		words := slices.Concat(c.Command, c.Args)
		if c.Name == "kube-apiserver" || (len(words) > 0 && filepath.Base(words[0]) == "kube-apiserver") {
			return &apiServer{flagsOf(words), &pod.Spec, c.VolumeMounts}, nil
		}
	}
	return nil, fmt.Errorf("%s has no kube-apiserver container", file)
}

// invalid keeps only the line number of a parser's error, whose words may quote a credential.
func invalid(file, what string, err error) error {
	if line := lineNumber.FindString(err.Error()); line != "" {
		return fmt.Errorf("%s is not a valid %s: the YAML breaks near %s", file, what, line)
	}
	return fmt.Errorf("%s is not a valid %s", file, what)
}

// flagsOf reads a container's words, which may be flags or a shell script that holds them.
func flagsOf(words []string) map[string]string {
	flags := flagsIn(strings.Join(words, " "))
	for _, word := range words {
		if name, value, ok := strings.Cut(word, "="); ok && strings.HasPrefix(name, "--") {
			flags[flagName(name[2:])] = value // whole, spaces and all
		}
	}
	return flags
}

func flagName(s string) string { return strings.ReplaceAll(s, "_", "-") }

// flagsIn lets the last value win, and reads '_' as '-', as kube-apiserver does.
func flagsIn(text string) map[string]string {
	flags := map[string]string{}
	for _, match := range flagPattern.FindAllStringSubmatch(text, -1) {
		flags[flagName(match[1])] = match[2]
	}
	return flags
}

func (s *apiServer) duration(flag string, fallback time.Duration) (time.Duration, error) {
	text, given := s.flags[flag]
	if !given {
		return fallback, nil
	}
	d, err := time.ParseDuration(text)
	if err != nil {
		return 0, fmt.Errorf("--%s is not a duration with a unit, such as 30s", flag)
	}
	return d, nil
}

var errNotMounted = errors.New("is in no hostPath volume of the pod, so kube-apiserver cannot read it")

// hostPath finds, on this host, a file that kube-apiserver names.
func (s *apiServer) hostPath(name string) (string, error) {
	if s.pod == nil {
		return name, nil
	}
	found, longest := "", -1
	for _, mount := range s.mounts {
		inside, err := filepath.Rel(mount.MountPath, name)
		if err != nil || !filepath.IsLocal(inside) || len(mount.MountPath) <= longest {
			continue
		}
		found, longest = "", len(mount.MountPath)
		for _, volume := range s.pod.Volumes {
			if volume.Name == mount.Name && volume.HostPath != nil {
				found = filepath.Join(volume.HostPath.Path, mount.SubPath, inside)
			}
		}
	}
	if found == "" {
		return "", fmt.Errorf("%s %w", name, errNotMounted)
	}
	return found, nil
}

func (s *apiServer) readFile(name string) ([]byte, error) {
	onHost, err := s.hostPath(name)
	if err != nil {
		return nil, err
	}
	return os.ReadFile(onHost)
}
