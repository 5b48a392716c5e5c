package server

import (
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/breakwater/breakwater/config"
)

// awaiting is a whole server that was started before its certificate exists.
type awaiting struct {
	*testing.T
	dir   string
	log   *json.Decoder
	stop  chan os.Signal
	ended chan error
}

func startAwaiting(t *testing.T, serverName string) *awaiting {
	lines, out := io.Pipe()
	a := &awaiting{t, t.TempDir(), json.NewDecoder(lines), make(chan os.Signal, 1), make(chan error, 1)}
	go func() {
		defer out.Close()
		a.ended <- Run(Options{WaitForCertificate: true, Log: out, Stop: a.stop, Load: func() (*config.Config, error) {
			return config.Parse(filepath.Join(a.dir, "config"), []byte(configText("http://127.0.0.1:1", "")+
				"listen: {address: '127.0.0.1:0', tls: {certFile: tls.crt, keyFile: tls.key, serverName: "+serverName+"}}\nadmin: {address: '127.0.0.1:0'}\nshutdown: {delay: 0s}\n"))
		}})
	}()
	return a
}

// next reads the log up to a line with this message, or this in its error, and returns its admin address.
func (a *awaiting) next(mark string) string {
	a.Helper()
	for {
		var line struct{ Msg, Error, Admin string }
		if err := a.log.Decode(&line); err != nil {
			a.Fatalf("no %q in the log: %v, %v", mark, err, <-a.ended)
		}
		if line.Msg == mark || strings.Contains(line.Error, "/"+mark+" is missing or empty") || strings.HasSuffix(line.Error, mark) {
			return line.Admin
		}
	}
}

func (a *awaiting) expect(admin, path string, status int, part string) {
	a.Helper()
	res, err := (&http.Client{Transport: &http.Transport{DisableKeepAlives: true}}).Get("http://" + admin + path)
	if err != nil {
		a.Fatal(err)
	}
	defer res.Body.Close()
	if body, _ := io.ReadAll(res.Body); res.StatusCode != status || !strings.Contains(string(body), part) {
		a.Errorf("%s gave %d %s", path, res.StatusCode, body)
	}
}

func (a *awaiting) write(name string, data []byte) {
	a.Helper()
	path := filepath.Join(a.dir, name)
	if err := errors.Join(os.WriteFile(path+".new", data, 0o600), os.Rename(path+".new", path)); err != nil {
		a.Fatal(err)
	}
}

func (a *awaiting) end() {
	a.Helper()
	a.stop <- syscall.SIGTERM
	for a.log.Decode(new(struct{})) == nil {
		continue
	}
	if err := <-a.ended; err != nil {
		a.Error(err)
	}
}

// examplePair is httptest's own: a CA that is valid for example.com.
func examplePair(t *testing.T) (cert, key []byte) {
	donor := httptest.NewTLSServer(nil)
	donor.Close()
	pair := donor.TLS.Certificates[0]
	key, err := x509.MarshalPKCS8PrivateKey(pair.PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: pair.Certificate[0]}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})
}

func TestStartWaitsUnreadyWhileTheCertificateIsACA(t *testing.T) {
	cert, key := examplePair(t)
	a := startAwaiting(t, "gate.guard.svc")
	defer a.end()
	a.next("tls.crt")
	a.write("tls.key", key)
	a.write("tls.crt", cert)
	a.expect(a.next("not valid for gate.guard.svc: it is a CA"), "/readyz", http.StatusServiceUnavailable, "[-]certificate failed")
}

func TestStartWaitsUnreadyForTheCertificate(t *testing.T) {
	cert, key := examplePair(t)
	a := startAwaiting(t, "example.com")
	defer a.end()
	admin := a.next("tls.crt")
	a.expect(admin, "/livez", http.StatusOK, "ok")
	a.expect(admin, "/readyz", http.StatusServiceUnavailable, "[-]certificate failed")

	a.write("tls.key", nil) // a chart's placeholder
	a.write("tls.crt", cert)
	a.next("tls.key")
	a.write("tls.key", key)
	a.expect(a.next("serving"), "/readyz", http.StatusOK, "ok")
}

func TestSignalEndsTheWaitForACertificate(t *testing.T) {
	a := startAwaiting(t, "example.com")
	a.next("tls.crt")
	a.end()
}
