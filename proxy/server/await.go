package server

import (
	"errors"
	"io/fs"
	"net"
	"net/http"
	"os"
	"time"

	"go.uber.org/zap"

	"github.com/breakwater/breakwater/config"
)

var errNoCertificate = errors.New("waiting for a certificate to be mounted; the log names the file")

// awaitCertificate answers the probes, alive but not ready, until every
// certificate and key is there. Many webhooks fill their own Secret once they
// run, and a sidecar that exited meanwhile would be restarted ever more slowly.
func (s *server) awaitCertificate() (stopped bool, err error) {
	cfg, err := s.Load()
	if err != nil {
		return false, err
	}
	file := absentCertificate(cfg)
	if file == "" {
		return false, nil
	}
	port, err := listenTCP("admin.address", cfg.Admin.Address)
	if err != nil {
		return false, err
	}
	var flush func()
	s.logging.Store(&cfg.Log)
	s.log, flush = newLogger(&s.logging, s.Log)
	defer flush()
	defer s.serveUnready(port)()

	poll := time.NewTicker(pollEvery)
	defer poll.Stop()
	for logged := ""; file != ""; file = absentCertificate(cfg) {
		if file != logged {
			s.log.Warn("waiting for a certificate file that is missing or empty", zap.String("file", file), zap.Stringer("admin", port.Addr()))
			logged = file
		}
		select {
		case <-s.Stop:
			return true, nil
		case <-poll.C:
		}
		// The cure may be a config that names another file.
		if next, err := s.Load(); err == nil {
			cfg = next
		}
	}
	return false, nil
}

func (s *server) serveUnready(port net.Listener) (stop func()) {
	mux := http.NewServeMux()
	for _, p := range s.probes(check{"certificate", func() error { return errNoCertificate }}) {
		p.install(mux)
	}
	admin := &http.Server{Handler: mux, ReadTimeout: readTimeout, MaxHeaderBytes: maxHeaderBytes, ErrorLog: s.connectionLog()}
	port, served := boundUnfinished(admin, port), make(chan struct{})
	go func() {
		defer close(served)
		_ = admin.Serve(port) // if it breaks, the liveness probe restarts the process
	}()
	return func() {
		_ = admin.Close()
		<-served
	}
}

// absentCertificate names the first TLS file that is missing or empty. Any
// other fault is left for the start to report.
func absentCertificate(cfg *config.Config) string {
	names := []string{cfg.Listen.TLS.CertFile, cfg.Listen.TLS.KeyFile, cfg.Listen.TLS.ClientCAFile}
	for _, hook := range cfg.Webhooks {
		names = append(names, hook.Upstream.TLS.CAFile, hook.Upstream.TLS.CertFile, hook.Upstream.TLS.KeyFile)
	}
	for _, name := range names {
		if info, err := os.Stat(name); name != "" && (errors.Is(err, fs.ErrNotExist) || err == nil && info.Size() == 0) {
			return name
		}
	}
	return ""
}
