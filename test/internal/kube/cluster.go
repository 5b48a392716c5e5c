// Package kube runs a real etcd and kube-apiserver on loopback, with no kubelet
// or controller, and drives them with a real kubectl.
package kube

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/breakwater/breakwater/test/internal/tools"
)

// Cluster is a running control plane.
type Cluster struct {
	// URL is kube-apiserver's, and CAFile verifies it.
	URL    string
	CAFile string
	// AdminToken is in system:masters, and is accepted before any webhook is asked.
	AdminToken string
	// Kubeconfig is a file that holds the three above.
	Kubeconfig string

	dir       string
	etcd      *tools.Process
	apiserver *tools.Process
}

// New starts a cluster that lasts as long as the test. See Start for flags.
func New(t testing.TB, flags ...string) *Cluster {
	t.Helper()
	c, err := Start(t.Context(), t.TempDir(), flags...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("kube-apiserver's log ends:\n%s", c.apiserver.Tail())
		}
		c.Stop()
	})
	return c
}

// Start returns once kube-apiserver is ready. Its files go in dir, and flags are
// added to its own. Authorization is RBAC unless a flag sets a mode or a config.
func Start(ctx context.Context, dir string, flags ...string) (*Cluster, error) {
	c := &Cluster{
		CAFile:     filepath.Join(dir, "apiserver.crt"),
		AdminToken: rand.Text(),
		Kubeconfig: filepath.Join(dir, "admin.kubeconfig"),
		dir:        dir,
	}
	etcdURL, err := c.startEtcd(ctx)
	if err == nil {
		err = c.startAPIServer(ctx, etcdURL, flags)
	}
	if err != nil {
		c.Stop()
		return nil, err
	}
	return c, nil
}

// Stop ends both servers at once.
func (c *Cluster) Stop() {
	for _, p := range []*tools.Process{c.apiserver, c.etcd} {
		if p != nil {
			p.Kill()
		}
	}
}

// Log returns kube-apiserver's log so far.
func (c *Cluster) Log() string { return c.apiserver.Log() }

func (c *Cluster) startEtcd(ctx context.Context) (url string, err error) {
	client, clientErr := tools.ReserveAddress()
	peer, peerErr := tools.ReserveAddress()
	if err := errors.Join(clientErr, peerErr); err != nil {
		return "", err
	}
	c.etcd, err = tools.Start(c.dir, "etcd", "--data-dir=etcd",
		"--listen-client-urls=http://"+client, "--advertise-client-urls=http://"+client,
		"--listen-peer-urls=http://"+peer, "--initial-advertise-peer-urls=http://"+peer,
		"--initial-cluster=default=http://"+peer)
	if err != nil {
		return "", err
	}
	return "http://" + client, c.etcd.Await(ctx, tools.Listening(client))
}

func (c *Cluster) startAPIServer(ctx context.Context, etcdURL string, extra []string) error {
	address, err := tools.ReserveAddress()
	if err != nil {
		return err
	}
	_, port, err := net.SplitHostPort(address)
	if err != nil {
		return err
	}
	c.URL = "https://" + address
	if err := c.writeCredentials(); err != nil {
		return err
	}
	flags := []string{
		"--etcd-servers=" + etcdURL,
		"--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--secure-port=" + port,
		"--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.96.0.0/24",
		"--cert-dir=" + c.dir, "--token-auth-file=tokens.csv",
		"--service-account-issuer=https://kubernetes.default.svc",
		"--service-account-key-file=sa.key", "--service-account-signing-key-file=sa.key",
	}
	if !slices.ContainsFunc(extra, choosesAuthorizers) {
		flags = append(flags, "--authorization-mode=RBAC")
	}
	if c.apiserver, err = tools.Start(c.dir, "kube-apiserver", append(flags, extra...)...); err != nil {
		return err
	}
	return c.apiserver.Await(ctx, c.ready)
}

func choosesAuthorizers(flag string) bool {
	return strings.HasPrefix(flag, "--authorization-mode") || strings.HasPrefix(flag, "--authorization-config")
}

func (c *Cluster) writeCredentials() error {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	der, err := x509.MarshalECPrivateKey(key)
	if err != nil {
		return err
	}
	return errors.Join(
		os.WriteFile(filepath.Join(c.dir, "sa.key"), pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: der}), 0o600),
		os.WriteFile(filepath.Join(c.dir, "tokens.csv"), fmt.Appendf(nil, "%s,admin,admin,system:masters\n", c.AdminToken), 0o600),
		Kubeconfig{Server: c.URL, CAFile: c.CAFile, Token: c.AdminToken}.Write(c.Kubeconfig),
	)
}

// ready also waits for the default namespace, which /readyz does not.
func (c *Cluster) ready(ctx context.Context) error {
	client, err := c.NewClient()
	if err != nil {
		return err
	}
	defer client.Close()
	for _, path := range []string{"/readyz", "/api/v1/namespaces/default"} {
		if err := client.Get(ctx, c.AdminToken, path); err != nil {
			return err
		}
	}
	return nil
}
