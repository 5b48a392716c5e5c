package harness

import (
	"os/exec"
	"syscall"
)

// dieWithParent leaves no server behind when a test panics or times out.
func dieWithParent(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}
