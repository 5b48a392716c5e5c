package upstream

import (
	"bufio"
	"context"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/breakwater/breakwater/config"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const secret = "s3cr3t-marker"

func newClient(t *testing.T, address string, dial DialFunc) *Client {
	t.Helper()
	u, err := url.Parse(address)
	if err != nil {
		t.Fatal(err)
	}
	c, err := New(config.Upstream{URL: u}, dial)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.Close)
	return c
}

func failsToDial(cause error) DialFunc {
	return func(context.Context, string, string) (net.Conn, error) {
		return nil, &net.OpError{Op: "dial", Net: "tcp", Err: cause}
	}
}

// piped gives the other end of each connection to serve.
func piped(serve func(net.Conn)) DialFunc {
	return func(context.Context, string, string) (net.Conn, error) {
		client, server := net.Pipe()
		go func() {
			defer server.Close()
			serve(server)
		}()
		return client, nil
	}
}

// says reads a request, passes it to each of saw, and replies with raw text.
func says(text string, saw ...func(*http.Request)) DialFunc {
	return piped(func(conn net.Conn) {
		if req, err := http.ReadRequest(bufio.NewReader(conn)); err == nil {
			_, _ = io.Copy(io.Discard, req.Body)
			for _, see := range saw {
				see(req)
			}
			_, _ = io.WriteString(conn, text)
		}
	})
}

func TestFailuresNameTheirStageAndNeverTheToken(t *testing.T) {
	silent := piped(func(conn net.Conn) { _, _ = io.Copy(io.Discard, conn) })
	plain := piped(func(conn net.Conn) {
		go func() { _, _ = io.Copy(io.Discard, conn) }()
		_, _ = io.WriteString(conn, "HTTP/1.1 400 Bad Request\r\n\r\n")
		time.Sleep(time.Second)
	})
	for name, tc := range map[string]struct {
		scheme string
		dial   DialFunc
		stage  Stage
		says   string
	}{
		"no such host":      {"http", failsToDial(&net.DNSError{Name: "hook.test", Err: "no such host"}), DNS, "cannot resolve hook.test"},
		"DNS time-out":      {"http", failsToDial(&net.DNSError{Name: "hook.test", IsTimeout: true}), DNS, "cannot resolve hook.test"},
		"dial time-out":     {"https", failsToDial(os.ErrDeadlineExceeded), TCP, "hook.test:443 timed out; a firewall or NetworkPolicy"},
		"refused":           {"http", failsToDial(syscall.ECONNREFUSED), TCP, "hook.test:80 refused"},
		"no route":          {"http", failsToDial(syscall.EHOSTUNREACH), TCP, "no route to host"},
		"not TLS":           {"https", plain, TLS, "does not speak TLS"},
		"no handshake":      {"https", silent, TLS, "handshake with hook.test:443 timed out"},
		"no reply":          {"http", silent, Review, "in time"},
		"hung up":           {"http", says(""), Review, "closed the connection"},
		"echo as a status":  {"http", says(secret + "\r\n\r\n"), Review, "valid HTTP"},
		"echo as a header":  {"http", says("HTTP/1.1 200 OK\r\n" + secret + "\r\n\r\n"), Review, "valid HTTP"},
		"echo as a length":  {"http", says("HTTP/1.1 200 OK\r\nContent-Length: " + secret + "\r\n\r\n"), Review, "valid HTTP"},
		"oversized headers": {"http", says("HTTP/1.1 200 OK\r\n" + strings.Repeat("X: "+secret+"\r\n", 10_000)), Review, "valid HTTP"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
				defer cancel()
				defer time.Sleep(time.Second)
				c := newClient(t, tc.scheme+"://hook.test", tc.dial)
				resp, err := c.Post(ctx, Route{Path: "/", Query: "t=" + secret}, []byte(secret), true)
				if err == nil {
					resp.Body.Close()
				}
				var got *Error
				if !errors.As(err, &got) || got.Stage != tc.stage || !strings.Contains(got.Error(), tc.says) || strings.Contains(got.Error(), secret) {
					t.Errorf("got %#v, want stage %d and %q", err, tc.stage, tc.says)
				}
			})
		})
	}
}

func TestProbeReportsAnUntrustedCertificate(t *testing.T) {
	hook := httptest.NewUnstartedServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the probe sent a request") }))
	hook.Config.ErrorLog = log.New(io.Discard, "", 0)
	hook.StartTLS()
	defer hook.Close()
	passed, _, err := newClient(t, hook.URL, nil).Probe(t.Context())
	if passed != TCP || err == nil || err.Stage != TLS || !hook.Certificate().Equal(err.Rejected) {
		t.Errorf("passed stage %d, then %#v", passed, err)
	}
}
