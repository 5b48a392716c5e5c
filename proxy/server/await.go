package server

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"go.uber.org/zap"

	"github.com/breakwater/breakwater/config"
)

var errNoCertificate = errors.New("waiting for a valid certificate to be mounted; the log names the file and its fault")

// awaitCertificate answers the probes, alive but not ready, until every
// certificate and key is there and the right one. Many webhooks fill their own Secret once they
// run, and a sidecar that exited meanwhile would be restarted ever more slowly.
func (s *server) awaitCertificate() (stopped bool, err error) {
	cfg, err := s.Load()
	if err != nil {
		return false, err
	}
	file, fault := awaitedFile(cfg)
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
	for logged := ""; file != ""; file, fault = awaitedFile(cfg) {
		if file+fault != logged {
			s.log.Warn("waiting for a certificate", zap.String("file", file), zap.String("fault", fault), zap.Stringer("admin", port.Addr()))
			logged = file + fault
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
	_, limit := connectionLimits()
	bounded, served := bound(admin, port, limit), make(chan struct{})
	go func() {
		defer close(served)
		_ = admin.Serve(bounded) // if it breaks, the liveness probe restarts the process
	}()
	return func() {
		_ = admin.Close()
		<-served
	}
}

// awaitedFile names the first TLS file that is missing, empty or for another
// name. Any other fault is left for the start to report.
func awaitedFile(cfg *config.Config) (file, fault string) {
	names := []string{cfg.Listen.TLS.CertFile, cfg.Listen.TLS.KeyFile, cfg.Listen.TLS.ClientCAFile}
	for _, hook := range cfg.Webhooks {
		names = append(names, hook.Upstream.TLS.CAFile, hook.Upstream.TLS.CertFile, hook.Upstream.TLS.KeyFile)
	}
	for _, name := range names {
		if info, err := os.Stat(name); name != "" && (errors.Is(err, fs.ErrNotExist) || err == nil && info.Size() == 0) {
			beside, _ := fs.Glob(os.DirFS(filepath.Dir(name)), "[^.]*") // the pattern is valid
			return name, fmt.Sprintf("it is missing or empty; its folder holds %q", beside)
		}
	}
	if _, err := LoadTLS(cfg); errors.Is(err, ErrWrongCertificate) {
		return cfg.Listen.TLS.CertFile, err.Error()
	}
	return "", ""
}
