package e2e

import (
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/breakwater/breakwater/test/internal/harness"
	"github.com/breakwater/breakwater/test/internal/tools"
)

// balancing says how HAProxy carries reviews, and in which protocol.
type balancing struct {
	// mode is "tcp", which passes TLS through, or "http", which ends it.
	mode  string
	http2 bool
}

// balancer is a real HAProxy that checks each instance's /readyz.
type balancer struct {
	url      string
	statsURL string
}

// startBalancer turns retries off, so that HAProxy hides no lost request.
func startBalancer(t *testing.T, how balancing, files harness.Files, instances []*instance) balancer {
	t.Helper()
	address, stats, dir := reserve(t), reserve(t), t.TempDir()
	bind, server := "", ""
	if how.mode == "http" {
		alpn := "http/1.1"
		if how.http2 {
			alpn = "h2"
		}
		bind, server = "ssl crt tls.pem alpn "+alpn, "ssl ca-file ca.crt no-check-ssl alpn "+alpn
	}
	config := fmt.Sprintf(`global
    maxconn 256
defaults
    retries 0
    timeout connect 30s
    timeout check 30s
    timeout client 2m
    timeout server 2m
listen stats
    mode http
    bind %s
    stats uri /
listen reviews
    mode %s
    bind %s %s
    balance roundrobin
    option httpchk GET /readyz
`, stats, how.mode, address, bind)
	for _, in := range instances {
		_, port, err := net.SplitHostPort(in.admin)
		must(t, err)
		config += fmt.Sprintf("    server %s %s %s check port %s inter 100ms fall 2 rise 2\n", in.name, in.address, server, port)
	}
	must(t, files.Write(dir))
	must(t, harness.Files{"haproxy.cfg": []byte(config)}.Write(dir))

	process, err := tools.Start(dir, "haproxy", "-db", "-f", "haproxy.cfg")
	must(t, err)
	t.Cleanup(func() {
		process.Kill()
		if t.Failed() {
			t.Logf("HAProxy's log ends:\n%s", process.Tail())
		}
	})
	must(t, process.Await(t.Context(), tools.Listening(address)))
	must(t, process.Await(t.Context(), tools.Listening(stats)))
	return balancer{url: "https://" + address, statsURL: "http://" + stats + "/;csv"}
}

// await waits until HAProxy holds an instance to be UP or DOWN.
func (b balancer) await(t *testing.T, in *instance, status string) {
	t.Helper()
	const statusColumn = 17
	client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: harness.Patience}
	harness.Eventually(t, "HAProxy has "+in.name+" "+status, func() bool {
		reply, err := harness.Get(client, b.statsURL)
		must(t, err)
		for line := range strings.Lines(string(reply.Body)) {
			if strings.HasPrefix(line, "reviews,"+in.name+",") {
				return strings.Split(line, ",")[statusColumn] == status
			}
		}
		return false
	})
}

func reserve(t *testing.T) string {
	t.Helper()
	address, err := tools.ReserveAddress()
	must(t, err)
	return address
}
