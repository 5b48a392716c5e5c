package e2e

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/breakwater/breakwater/test/internal/fakehook"
	"github.com/breakwater/breakwater/test/internal/group"
	"github.com/breakwater/breakwater/test/internal/harness"
	"github.com/breakwater/breakwater/test/internal/kube"
	"github.com/breakwater/breakwater/test/internal/tools"
)

// master is a kube-apiserver and the Breakwater beside it.
type master struct {
	options   harness.Options
	proxy     *harness.Proxy
	apiserver *kube.Cluster
}

func bootMasters(t *testing.T, etcd kube.Etcd, masters ...*master) {
	t.Helper()
	var booting sync.WaitGroup
	errs := make([]error, len(masters))
	for i, m := range masters {
		m.proxy = harness.Start(t, m.options)
		kubeconfig := filepath.Join(m.proxy.Dir, "webhook.kubeconfig")
		must(t, kube.Kubeconfig{Server: m.proxy.URL}.Write(kubeconfig))
		booting.Go(func() {
			m.apiserver, errs[i] = etcd.NewMaster(t, "--authentication-token-webhook-config-file="+kubeconfig, "--authentication-token-webhook-cache-ttl=0s")
		})
	}
	booting.Wait()
	must(t, errors.Join(errs...))
}

func (m *master) kill() {
	m.apiserver.Stop()
	m.proxy.Kill()
}

func connect(t *testing.T, to *kube.Cluster) *kube.Client {
	t.Helper()
	client, err := to.NewClient()
	must(t, err)
	t.Cleanup(client.Close)
	return client
}

// balanceMasters starts an HAProxy that hands connections to each master in turn.
func balanceMasters(t *testing.T, masters []*master) *kube.Cluster {
	t.Helper()
	address, dir := reserve(t), t.TempDir()
	config := "global\n maxconn 256\nlisten apiservers\n mode tcp\n bind " + address +
		"\n balance roundrobin\n retries 3\n option redispatch 1\n timeout connect 30s\n timeout client 5m\n timeout server 5m\n"
	var authorities []byte
	for i, m := range masters {
		config += fmt.Sprintf(" server master%d %s\n", i, strings.TrimPrefix(m.apiserver.URL, "https://"))
		authority, err := os.ReadFile(m.apiserver.CAFile)
		must(t, err)
		authorities = append(authorities, authority...)
	}
	must(t, harness.Files{"haproxy.cfg": []byte(config), "ca.crt": authorities}.Write(dir))
	haproxy, err := tools.Start(dir, "haproxy", "-db", "-f", "haproxy.cfg")
	must(t, err)
	t.Cleanup(haproxy.Kill)
	must(t, haproxy.Await(t.Context(), tools.Listening(address)))
	return &kube.Cluster{URL: "https://" + address, CAFile: filepath.Join(dir, "ca.crt")}
}

// signsIn tries again on a broken connection, as a kubelet does, but never on a 401.
func signsIn(t *testing.T, client *kube.Client, token string) bool {
	t.Helper()
	var err error
	harness.Eventually(t, token+" gets an answer", func() bool {
		err = client.Get(t.Context(), token, "/api")
		return err == nil || kube.IsUnauthorized(err)
	})
	return err == nil
}

func TestThreeMastersActAsOneThroughAnOutage(t *testing.T) {
	const nodes, stolen = 60, "good-stolen"
	hook := fakehook.Start(t, fakehook.Options{}, fakehook.Healthy)
	g, err := group.New(3)
	must(t, err)
	t.Cleanup(g.Remove)
	var masters []*master
	for i := range g.Addresses {
		masters = append(masters, &master{options: g.Options(i, harness.Simple(hook.URL, "cache: {allowTTL: 0s}"))})
	}
	etcd, lost := kube.NewEtcd(t), masters[2]
	bootMasters(t, etcd, masters...)
	balanced := balanceMasters(t, masters)

	// Each node keeps one connection, and so is known to one master only.
	var clients []*kube.Client
	for range nodes {
		clients = append(clients, connect(t, balanced))
	}
	allStayIn := func(when string, client func(node int) *kube.Client) {
		t.Helper()
		in := 0
		for node := range nodes {
			if signsIn(t, client(node), fmt.Sprint("good-node-", node)) {
				in++
			}
		}
		if t.Logf("%s: %d of %d nodes are in", when, in, nodes); in != nodes {
			t.FailNow()
		}
	}
	throughHAProxy := func(node int) *kube.Client { return clients[node] }
	allStayIn("at first", throughHAProxy)
	moving := reviews(lost.proxy, "outcome=allowed")
	if moving < nodes/4 || !signsIn(t, connect(t, lost.apiserver), stolen) {
		t.Fatalf("the master that is to die has %d nodes, or does not know the stolen token", moving)
	}
	for _, m := range masters {
		harness.Eventually(t, "a master has heard of every user", func() bool { return group.Allows(m.proxy.Process) == nodes+1 })
	}
	// A purge is a save, which puts the stolen token's allow on that master's disk.
	if got := harness.Run(t, "", "purge", "--config", lost.proxy.ConfigFile, "--user", "nobody"); got.Code != 0 {
		t.Fatalf("purge: %+v", got)
	}

	hook.Close()
	lost.kill()
	allStayIn("with the webhook and a master down", throughHAProxy)
	if stale := reviews(masters[0].proxy, "outcome=stale_allow") + reviews(masters[1].proxy, "outcome=stale_allow"); stale < moving {
		t.Errorf("%d nodes moved, on %d stale allows", moving, stale)
	}

	got := harness.Run(t, stolen, "purge", "--config", masters[0].proxy.ConfigFile, "--token-stdin")
	if got.Code != 1 || !strings.Contains(got.Stdout, g.Addresses[1]+" confirmed") || !strings.Contains(got.Stdout, g.Addresses[2]+" did NOT confirm") {
		t.Errorf("purge: %+v", got)
	}
	for _, comeback := range []string{"with its disk", "with an empty disk"} {
		bootMasters(t, etcd, lost)
		if restored := strings.Contains(lost.proxy.Output(), fmt.Sprintf(`"allows":%d`, nodes+1)); restored != (comeback == "with its disk") {
			t.Errorf("back %s, it restored every allow: %t", comeback, restored)
		}
		direct := connect(t, lost.apiserver)
		if signsIn(t, direct, stolen) {
			t.Errorf("back %s, the master let the purged token in", comeback)
		}
		allStayIn("at the master that is back "+comeback, func(int) *kube.Client { return direct })
		lost.kill()
		must(t, os.RemoveAll(lost.options.Dir))
	}
}
