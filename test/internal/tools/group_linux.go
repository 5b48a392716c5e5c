package tools

import "syscall"

// ownGroup also ends the child when we die with no chance to clean up, as a
// test does that times out.
func ownGroup() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGTERM}
}
