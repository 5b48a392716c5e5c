package blackbox

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/breakwater/breakwater/test/internal/fakehook"
	"github.com/breakwater/breakwater/test/internal/group"
	"github.com/breakwater/breakwater/test/internal/harness"
)

func newGroup(t *testing.T, n int) *group.Group {
	t.Helper()
	g, err := group.New(n)
	check(t, err)
	t.Cleanup(g.Remove)
	return g
}

// bindReserved tries again, since a process that a parallel test is starting holds
// a copy of the reserving socket until its exec.
func bindReserved[T any](t *testing.T, bind func() (T, error)) (bound T) {
	t.Helper()
	harness.Eventually(t, "a reserved port can be bound", func() bool {
		var err error
		bound, err = bind()
		return err == nil
	})
	return bound
}

func peerConfig(hook *fakehook.Hook) harness.Config {
	config := harness.Simple(hook.URL, patient, noBreaker, alwaysAsk)
	config.Webhooks[0].Upstream = "attempts: 1"
	return config
}

func startPeers(t *testing.T, g *group.Group, hook *fakehook.Hook) (all []*harness.Proxy) {
	t.Helper()
	for i := range g.Addresses {
		all = append(all, harness.Start(t, g.Options(i, peerConfig(hook))))
	}
	for _, p := range all {
		awaitMetric(t, p, float64(len(all)-1), "breakwater_peers", "state=connected")
	}
	return all
}

func awaitAllows(t *testing.T, n int, all ...*harness.Proxy) {
	t.Helper()
	for _, p := range all {
		p.Eventually(fmt.Sprint("an instance holds ", n, " allows"), func() bool { return group.Allows(p.Process) == n })
	}
}

func command(t *testing.T, p *harness.Proxy, code int, args []string, parts ...string) {
	t.Helper()
	got := harness.Run(t, "", append(args, "--config", p.ConfigFile)...)
	if code >= 0 {
		equal(t, args[0]+"'s exit code", got.Code, code)
	}
	for _, part := range parts {
		contains(t, args[0]+"'s output", strings.Join(strings.Fields(got.Stdout+got.Stderr), " "), part)
	}
}

// anyCode is for a command whose exit code is not the point.
const anyCode = -1

func TestPurgeSaysWhichPeersConfirmedAndReachesTheRestLater(t *testing.T) {
	t.Parallel()
	g, hook := newGroup(t, 3), healthyHook(t)
	all := startPeers(t, g, hook)
	wantAll(t, send(t.Context(), all[2], "/", tokenReviews("good", 3)...), "allowed")
	awaitAllows(t, 3, all...)
	hook.Set(fakehook.Broken)

	command(t, all[0], 0, []string{"purge", "--user", "0"}, "Purged 1 allow", g.Addresses[1]+" confirmed", g.Addresses[2]+" confirmed")
	all[2].Kill()
	command(t, all[0], 1, []string{"purge", "--user", "1"}, g.Addresses[1]+" confirmed", g.Addresses[2]+" did NOT confirm", "told when it returns")
	command(t, all[0], anyCode, []string{"status", "--details"}, g.Addresses[1]+" connected", g.Addresses[2]+" unreachable")

	all[0].Kill()
	all[2] = harness.Start(t, g.Options(2, peerConfig(hook)))
	for _, p := range []*harness.Proxy{all[2], all[1]} {
		want(t, p.Token("good-1"), "upstream_error")
		want(t, p.Token("good-0"), "upstream_error")
		equal(t, "user", want(t, p.Token("good-2"), "stale_allow").User(), "2")
	}
}

func TestRefuseRulesEndPeersAllows(t *testing.T) {
	t.Parallel()
	g, hook := newGroup(t, 2), healthyHook(t)
	all := startPeers(t, g, hook)
	wantAll(t, send(t.Context(), all[0], "/", tokenReviews("good", 3)...), "allowed")
	awaitAllows(t, 3, all[1])
	hook.Set(fakehook.Broken)
	config := peerConfig(hook)
	config.Webhooks[0].Settings = append(config.Webhooks[0].Settings, fmt.Sprintf(`refuse: [{user: "0"}, {tokenSHA256: "%x"}]`, sha256.Sum256([]byte("good-1"))))
	all[1].Reload(g.Options(1, config).Config)
	for token, outcome := range map[string]string{"good-0": "refused", "good-1": "refused", "good-2": "stale_allow"} {
		want(t, all[1].Token(token), outcome)
	}
}

func TestPeersFindEachOtherThroughOneName(t *testing.T) {
	t.Parallel()
	g, hook := newGroup(t, 3), healthyHook(t)
	var all []*harness.Proxy
	for i := range g.Addresses {
		options := g.Options(i, peerConfig(hook))
		options.Config = strings.Replace(options.Config, strings.Join(g.Addresses, ", "), strings.Replace(g.Addresses[0], "127.0.0.1", "localhost", 1), 1)
		all = append(all, harness.Start(t, options))
	}
	for _, p := range all {
		awaitMetric(t, p, 2, "breakwater_peers", "state=connected")
		equal(t, "peers", p.Metric("breakwater_peers"), 2)
	}
}

// forward passes the connections that come to a new address on to another.
func forward(t *testing.T, to string) (address string) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for in, err := listener.Accept(); err == nil; in, err = listener.Accept() {
			go func() {
				defer in.Close()
				if out, err := net.Dial("tcp", to); err == nil {
					defer out.Close()
					go func() { _, _ = io.Copy(in, out) }()
					_, _ = io.Copy(out, in)
				}
			}()
		}
	}()
	return listener.Addr().String()
}

func TestPeerBehindANameForAnotherAddressCountsOnce(t *testing.T) {
	t.Parallel()
	g, hook := newGroup(t, 2), healthyHook(t)
	var all []*harness.Proxy
	for i := range g.Addresses {
		options := g.Options(i, peerConfig(hook))
		name := strings.Replace(forward(t, g.Addresses[0]), "127.0.0.1", "localhost", 1)
		options.Config = strings.Replace(options.Config, strings.Join(g.Addresses, ", "), name, 1)
		all = append(all, harness.Start(t, options))
	}
	for i, p := range all {
		awaitMetric(t, p, 1, "breakwater_peers", "state=connected")
		awaitMetric(t, p, 0, "breakwater_peers", "state=unreachable")
		command(t, p, 0, []string{"purge", "--all"}, g.Addresses[1-i]+" confirmed")
	}
}

func TestKeyRotationByReloadLosesNoAllow(t *testing.T) {
	t.Parallel()
	g, hook := newGroup(t, 2), healthyHook(t)
	all, next, users := startPeers(t, g, hook), group.NewKey(), 0
	for _, keys := range [][][]byte{{g.Key, next}, {next, g.Key}, {next}} {
		for _, p := range all {
			before := len(logged(p, "listening for peers"))
			p.Write(group.Keys(keys...))
			p.Eventually("the keys are in use", func() bool { return len(logged(p, "listening for peers")) > before })
			want(t, p.Token(fmt.Sprint("good-", users)), "allowed")
			users++
		}
	}
	awaitAllows(t, users, all...)
	hook.Set(fakehook.Broken)
	for _, p := range all {
		wantAll(t, send(t.Context(), p, "/", tokenReviews("good", users)...), "stale_allow")
	}
	all[0].Write(harness.Files{group.KeyFile: nil})
	awaitLog(t, all[0], "reload failed", "holds no key")
	command(t, all[0], 0, []string{"purge", "--all", "--socket", filepath.Join(all[0].Dir, "admin.sock")}, "confirmed")
}

func TestWrongKeyAndDisagreementAreToldOf(t *testing.T) {
	t.Parallel()
	g, hook := newGroup(t, 3), healthyHook(t)
	stranger, other := g.Options(1, peerConfig(hook)), g.Options(2, harness.Simple(hook.URL+"/other"))
	stranger.Files = group.Keys(group.NewKey())
	want(t, harness.Start(t, stranger).Token("good-ann"), "allowed")
	want(t, harness.Start(t, other).Token("good-ann"), "allowed")
	p := harness.Start(t, g.Options(0, peerConfig(hook)))
	awaitMetric(t, p, 1, "breakwater_peers", "state=wrong_key")
	awaitMetric(t, p, 1, "breakwater_peers_disagreeing")
	equal(t, "allows", group.Allows(p.Process), 0)
	equal(t, "/readyz", p.Admin("/readyz").Code, 200)
	for _, name := range []string{"status", "doctor"} {
		command(t, p, anyCode, []string{name}, g.Addresses[1]+" has the wrong key", g.Addresses[2]+" disagrees about test")
	}
}

func TestUpstreamIdentityJoinsWebhooksWhoseURLsDiffer(t *testing.T) {
	t.Parallel()
	g := newGroup(t, 2)
	var all []*harness.Proxy
	for i, script := range []fakehook.Script{fakehook.Healthy, fakehook.Broken} {
		config := peerConfig(fakehook.Start(t, fakehook.Options{}, script))
		config.Webhooks[0].Upstream += ", identity: legacy"
		all = append(all, harness.Start(t, g.Options(i, config)))
	}
	want(t, all[0].Token("good-ann"), "allowed")
	awaitAllows(t, 1, all[1])
	want(t, all[1].Token("good-ann"), "stale_allow")
	command(t, all[0], anyCode, []string{"doctor"}, g.Addresses[1]+" answers, and agrees")
	equal(t, "peers after doctor's visit", all[1].Metric("breakwater_peers"), 1)
}

func TestPeersNeedAKeyButNotTheirPort(t *testing.T) {
	t.Parallel()
	g := newGroup(t, 1)
	options := g.Options(0, peerConfig(healthyHook(t)))
	taken := bindReserved(t, func() (net.Listener, error) { return net.Listen("tcp", g.Addresses[0]) })
	p := harness.Start(t, options)
	awaitLog(t, p, "cannot listen for peers")
	want(t, p.Token("good-ann"), "allowed")
	command(t, p, 1, []string{"purge", "--all"}, "Purged 1 allow", "none has been told")
	check(t, taken.Close())
	awaitMetric(t, p, 1, "breakwater_peers_listening")
	check(t, p.Stop())

	check(t, os.Remove(filepath.Join(options.Dir, group.KeyFile)))
	command(t, p, 1, []string{"serve"}, "peers.keyFile")
}

func TestOversizedMessageIsCutOffUnread(t *testing.T) {
	t.Parallel()
	g := newGroup(t, 2)
	all := startPeers(t, g, healthyHook(t))
	conn, err := net.Dial("tcp", g.Addresses[0])
	check(t, err)
	defer conn.Close()
	check(t, conn.SetDeadline(time.Now().Add(harness.Patience)))
	// memberlist's label, then the head of an encrypted message of 19 MiB.
	const size = 19 << 20
	_, _ = conn.Write(append(binary.BigEndian.AppendUint32([]byte("\xf4\x0abreakwater\x0a"), size), make([]byte, size)...))
	_, _ = io.Copy(io.Discard, conn) // it ends with a reset
	if read := all[0].Metric("breakwater_peer_bytes_total", "direction=received"); read < 1<<20 || read > 12<<20 {
		t.Errorf("%v bytes were read", read)
	}
	want(t, all[1].Token("good-ann"), "allowed")
	awaitAllows(t, 1, all[0])
}
