// Package e2e tests the real binary with a real kube-apiserver, kubectl,
// gunicorn and HAProxy. Run it with `make e2e`. It judges outcomes, never speed.
package e2e
