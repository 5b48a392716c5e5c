// Package process reads how a program is started, from its pod, its systemd unit,
// a file of flags or the running process, and says what it may read, write and open.
// No error quotes a file, which may be the wrong one and hold secrets.
package process

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/prometheus/procfs"
	core "k8s.io/api/core/v1"

	"github.com/breakwater/breakwater/config/userfile"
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
	host := Sandbox{mounts: []mount{{inside: "/", host: "/"}}, user: account{uid: root}}
	return &Process{File: file, Flags: map[string]string{}, Env: map[string]string{}, Sandbox: host}
}

var (
	unitHeader = regexp.MustCompile(`(?m)^\s*\[Service\]\s*$`)
	snapData   = regexp.MustCompile(`^(.*/var/snap/[^/]+)/[^/]+`)
	procEntry  = regexp.MustCompile(`^/proc/(\d+)(/cmdline)?$`)
	// procIDs finds the file-system user and group, and the other groups, in /proc/PID/status.
	procIDs    = regexp.MustCompile(`(?ms)^Uid:[^\n]*\s(\d+)\nGid:[^\n]*\s(\d+)\n.*^Groups:([^\n]*)`)
	lineNumber = regexp.MustCompile(`\bline \d+`)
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
	p := New(file)
	if snap := snapData.FindStringSubmatch(file); snap != nil {
		p.Env["SNAP_DATA"], p.Env["SNAP_COMMON"] = snap[0], snap[1]+"/common"
	}
	switch data, err := ReadText(file); {
	case err != nil:
		return nil, err
	case unitHeader.Match(data):
		return p, p.readUnit()
	case IsManifest(data):
		return p, p.readWorkload(data, program)
	case strings.Contains(string(data), "\x00"): // a copy of /proc/PID/cmdline
		p.setCommand(strings.Split(string(data), "\x00"))
	default:
		p.setCommand(splitWords(string(data)))
	}
	return p, nil
}

// readRunning takes the flags, user and mounts that a process has now.
// Its command is open to every user, and so is set even if the rest fails.
func readRunning(pid int) (*Process, error) {
	p := New("")
	proc, err := procfs.NewProc(pid)
	if err != nil {
		return p, err
	}
	dir := fmt.Sprintf("/proc/%d", pid)
	command, commandErr := proc.CmdLine()
	env, envErr := proc.Environ()
	mounts, mountErr := proc.MountInfo()
	status, statusErr := os.ReadFile(dir + "/status")
	p.SetEnv(env)
	p.setCommand(command)
	ids := procIDs.FindStringSubmatch(string(status))
	if err := errors.Join(commandErr, envErr, mountErr, statusErr); err != nil || ids == nil {
		return p, fmt.Errorf("cannot see into process %d, which takes root: %w", pid, err)
	}
	p.File, p.user = dir, account{uid: ids[1], gids: append(strings.Fields(ids[3]), ids[2])}
	p.workDir, _ = proc.Cwd() // Without one, a relative path starts at the root.
	if !sameFile(dir+"/ns/mnt", "/proc/self/ns/mnt") {
		p.mounts[0].host = dir + "/root"
	}
	for _, m := range mounts {
		_, readOnly := m.Options["ro"]
		p.mounts = append(p.mounts, mount{inside: m.MountPoint, host: filepath.Join(p.mounts[0].host, m.MountPoint), readOnly: readOnly})
	}
	return p, nil
}

// Serving returns the process of this host that serves a config, or nil. It takes no wrapper such
// as sudo for it. Of one that we may not see into only the command is known, and File is empty.
func Serving(config string) *Process {
	all, _ := procfs.AllProcs() // With no /proc, none is known.
	for _, proc := range all {
		if command, _ := proc.CmdLine(); len(command) > 1 && command[1] == "serve" {
			if p, _ := readRunning(proc.PID); p.Serves(config) {
				return p
			}
		}
	}
	return nil
}

// Serves reports whether its --config is this file, under whichever name. A pod that mounts
// the one file keeps the old one after an edit, and has only its name in common.
func (p *Process) Serves(config string) bool {
	onHost, _ := p.HostPath(p.Flags["config"]) // One that is not there is not the same.
	return p.Abs(p.Flags["config"]) == config || sameFile(onHost, config)
}

func sameFile(a, b string) bool {
	first, firstErr := os.Stat(a)
	second, secondErr := os.Stat(b)
	return firstErr == nil && secondErr == nil && os.SameFile(first, second)
}

// ReadText ends every line with a line feed.
func ReadText(file string) ([]byte, error) {
	data, err := userfile.Read(file, userfile.Document)
	return []byte(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(data))), err
}

// Invalid keeps only the line number of a parser's error, whose words may quote a credential.
func Invalid(file, what string, err error) error {
	if line := lineNumber.FindString(err.Error()); line != "" {
		return fmt.Errorf("%s is not a valid %s: the YAML breaks near %s", file, what, line)
	}
	return fmt.Errorf("%s is not a valid %s", file, what)
}
