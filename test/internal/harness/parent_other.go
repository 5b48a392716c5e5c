//go:build !linux

package harness

import "os/exec"

// dieWithParent does nothing: only Linux can signal a child when its parent dies.
func dieWithParent(*exec.Cmd) {}
