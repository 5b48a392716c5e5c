package process

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/prometheus/procfs"
)

// ids finds the file-system user and group, and the other groups, in /proc/PID/status.
var ids = regexp.MustCompile(`(?ms)^Uid:[^\n]*\s(\d+)\nGid:[^\n]*\s(\d+)\n.*^Groups:([^\n]*)`)

// readRunning takes the flags, user and mounts that a process has now.
func readRunning(pid int) (*Process, error) {
	proc, err := procfs.NewProc(pid)
	if err != nil {
		return nil, err
	}
	p := New(fmt.Sprintf("/proc/%d", pid))
	command, commandErr := proc.CmdLine()
	env, envErr := proc.Environ()
	mounts, mountErr := proc.MountInfo()
	status, statusErr := os.ReadFile(p.File + "/status")
	found := ids.FindStringSubmatch(string(status))
	if err := errors.Join(commandErr, envErr, mountErr, statusErr); err != nil || found == nil {
		return nil, fmt.Errorf("cannot see into process %d, which takes root: %w", pid, err)
	}
	root := p.File + "/root"
	theirs, _ := os.Readlink(p.File + "/ns/mnt")
	if ours, err := os.Readlink("/proc/self/ns/mnt"); err == nil && ours == theirs {
		root = "/"
	}
	p.Mounts[0].Host = root
	for _, m := range mounts {
		_, readOnly := m.Options["ro"]
		p.Mounts = append(p.Mounts, Mount{Inside: m.MountPoint, Host: filepath.Join(root, m.MountPoint), ReadOnly: readOnly})
	}
	p.SetEnv(env)
	p.setCommand(command)
	p.workDir, _ = proc.Cwd() // Without one, a relative path starts at the root.
	p.user, err = lookUpAccount(found[1], append(strings.Fields(found[3]), found[2]))
	return p, err
}

// Running returns the processes of this host with that first argument, and so no wrapper
// such as sudo. Of one that we may not see into only the command is known, and File is empty.
func Running(subcommand string) (found []*Process) {
	all, _ := procfs.AllProcs() // With no /proc, none is known.
	for _, proc := range all {
		command, _ := proc.CmdLine()
		if len(command) < 2 || command[1] != subcommand {
			continue
		}
		p, err := readRunning(proc.PID)
		if err != nil {
			p = New("")
			p.setCommand(command)
		}
		found = append(found, p)
	}
	return found
}
