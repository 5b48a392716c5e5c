package kube

import (
	"fmt"
	"os"
)

// Kubeconfig names one server and one user: a cluster for kubectl, or a webhook
// for kube-apiserver. Only Server is required.
type Kubeconfig struct {
	Server   string
	CAFile   string
	CertFile string
	KeyFile  string
	Token    string
}

// Write saves it at path.
func (k Kubeconfig) Write(path string) error {
	return os.WriteFile(path, fmt.Appendf(nil, `apiVersion: v1
kind: Config
current-context: test
contexts:
- {name: test, context: {cluster: test, user: test}}
clusters:
- {name: test, cluster: {server: %q, certificate-authority: %q}}
users:
- {name: test, user: {client-certificate: %q, client-key: %q, token: %q}}
`, k.Server, k.CAFile, k.CertFile, k.KeyFile, k.Token), 0o600)
}
