// Package tools finds and runs the real programs that the end-to-end suites and
// the benchmarks need. Importing it needs none of them.
package tools

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// Find returns the path of a program: from PATH, else from the sbin folders
// that an ordinary user's PATH leaves out, else from .tools/env. The error says
// what to install.
func Find(name string) (string, error) {
	if path, err := exec.LookPath(name); err == nil {
		return path, nil
	}
	dirs := []string{"/usr/local/sbin", "/usr/sbin"}
	if root, err := Root(); err == nil {
		dirs = append(dirs, filepath.Join(root, ".tools", "env", "bin"))
	}
	for _, dir := range dirs {
		if path, err := exec.LookPath(filepath.Join(dir, name)); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("%s is not on PATH or in .tools/env: %s", name, remedy(name))
}

func remedy(name string) string {
	switch name {
	case "kube-apiserver", "kubeadm", "kubectl", "etcd", "gunicorn", "kustomize", "helm", "opa":
		return "run `make tools` to install it from conda-forge"
	case "nginx":
		return "install it (Debian: apt-get install nginx-light)"
	case "promtool":
		return "install it (Debian: apt-get install prometheus)"
	case "systemd-analyze", "systemd-socket-activate":
		return "install it (Debian: apt-get install systemd)"
	default:
		return "install it (Debian: apt-get install " + name + ")"
	}
}

// Root returns the top of the checkout that holds the working directory.
func Root() (string, error) {
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for {
		if _, err := os.Stat(filepath.Join(dir, "cmd", "breakwater")); err == nil {
			return dir, nil
		}
		parent := filepath.Dir(dir)
		if parent == dir {
			return "", errors.New("the working directory is not inside a Breakwater checkout")
		}
		dir = parent
	}
}
