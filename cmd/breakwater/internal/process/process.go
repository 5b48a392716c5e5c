// Package process reads how a program is started, from its pod, its systemd unit,
// a file of flags or the running process, and says what it may read, write and open.
// No error quotes a file, which may be the wrong one and hold secrets.
package process

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	core "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// Process is how one program is started.
type Process struct {
	// File is where that was read.
	File string
	// Command has its variables filled in. Flags are found in it, and have no dashes.
	Command    []string
	Flags, Env map[string]string
	// Pod is nil unless it is known to run in one.
	Pod *core.PodSpec
	// MemoryMax is the size in bytes at which it is killed, or 0 if none is known.
	MemoryMax int64
	Sandbox
}

// New returns a process with no flags, which runs as root on this host.
func New(file string) *Process {
	return &Process{File: file, Flags: map[string]string{}, Env: map[string]string{}, Sandbox: Sandbox{Mounts: []Mount{{Inside: "/", Host: "/"}}}}
}

var (
	unitHeader = regexp.MustCompile(`(?m)^\s*\[Service\]\s*$`)
	snapData   = regexp.MustCompile(`^(.*/var/snap/[^/]+)/[^/]+`)
	procEntry  = regexp.MustCompile(`^/proc/(\d+)(/cmdline)?$`)
)

// Read takes any file that says how a program is started.
func Read(file, program string) (*Process, error) {
	file, err := filepath.Abs(file)
	if err != nil {
		return nil, err
	}
	if entry := procEntry.FindStringSubmatch(file); entry != nil {
		pid, _ := strconv.Atoi(entry[1]) // One too large is no process's.
		return readRunning(pid)
	}
	data, err := ReadText(file)
	p := New(file)
	switch {
	case err != nil:
		return nil, err
	case unitHeader.Match(data):
		return p, p.readUnit()
	case IsManifest(data):
		return p, p.readWorkload(data, program)
	}
	if snap := snapData.FindStringSubmatch(file); snap != nil {
		p.Env["SNAP_DATA"], p.Env["SNAP_COMMON"] = snap[0], snap[1]+"/common"
	}
	words := splitWords(string(data))
	if strings.Contains(string(data), "\x00") { // a copy of /proc/PID/cmdline
		words = strings.Split(string(data), "\x00")
	}
	p.setCommand(words)
	return p, nil
}

// GoMemoryLimit is GOMEMLIMIT in bytes, or 0.
func (p *Process) GoMemoryLimit() int64 { return parseSize(p.Env["GOMEMLIMIT"]) }

// parseSize takes systemd's 512M and Go's 512MiB, which are the same. Any other
// form, such as infinity or a percentage, gives 0.
func parseSize(text string) int64 {
	text = strings.TrimRight(text, "iB")
	if strings.ContainsAny(text, "KMGT") {
		text += "i"
	}
	size, _ := resource.ParseQuantity(text)
	return size.Value()
}

// Last returns the value that wins, or "".
func Last(values []string) string {
	if len(values) == 0 {
		return ""
	}
	return values[len(values)-1]
}

// Invalid keeps only the line number of a parser's error, whose words may quote a credential.
func Invalid(file, what string, err error) error {
	if line := lineNumber.FindString(err.Error()); line != "" {
		return fmt.Errorf("%s is not a valid %s: the YAML breaks near %s", file, what, line)
	}
	return fmt.Errorf("%s is not a valid %s", file, what)
}
