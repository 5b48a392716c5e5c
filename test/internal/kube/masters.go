package kube

import (
	"crypto/rand"
	"path/filepath"
	"testing"
)

// Etcd is one store for several kube-apiservers.
type Etcd struct{ url string }

// NewEtcd starts one that lasts as long as the test.
func NewEtcd(t testing.TB) Etcd {
	t.Helper()
	c := &Cluster{dir: t.TempDir()}
	t.Cleanup(c.Stop)
	url, err := c.startEtcd(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return Etcd{url}
}

// NewMaster starts one more kube-apiserver, whose Stop leaves etcd running. It
// may be called from any goroutine.
func (e Etcd) NewMaster(t testing.TB, flags ...string) (*Cluster, error) {
	dir := t.TempDir()
	c := &Cluster{CAFile: filepath.Join(dir, "apiserver.crt"), AdminToken: rand.Text(), Kubeconfig: filepath.Join(dir, "admin.kubeconfig"), dir: dir}
	t.Cleanup(c.Stop)
	return c, c.startAPIServer(t.Context(), e.url, flags)
}
