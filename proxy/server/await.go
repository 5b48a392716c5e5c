package server

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"go.uber.org/zap"

	"github.com/breakwater/breakwater/config"
	"github.com/breakwater/breakwater/proxy/upstream"
)

var (
	errNoCertificate = errors.New("waiting for a valid certificate to be mounted; the log names the file and its fault")
	errUnreached     = errors.New("the webhook has not accepted a connection yet; the log says why")
)

// await tries again and again, and logs each new error. It reports whether try passed before stop came.
func await[Signal any](log *zap.Logger, message string, stop <-chan Signal, try func() error) (passed bool) {
	for logged := ""; ; {
		err := try()
		if err == nil {
			return true
		}
		if err.Error() != logged {
			log.Warn(message, zap.Error(err))
			logged = err.Error()
		}
		select {
		case <-stop:
			return false
		case <-time.After(pollEvery):
		}
	}
}

// awaitCertificate answers the probes, alive but not ready, until every certificate
// and key is there and the right one. Many webhooks fill their own Secret once they
// run, and a sidecar that exited meanwhile would be restarted ever more slowly.
func (s *server) awaitCertificate() (stopped bool, err error) {
	cfg, err := s.Load()
	if err != nil || awaitedFile(cfg) == nil {
		return false, err
	}
	port, err := listenTCP("admin.address", cfg.Admin.Address)
	if err != nil {
		return false, err
	}
	s.logging.Store(&cfg.Log)
	admin := s.httpServer(s.probes(newCheck("certificate", errNoCertificate)))
	_, limit := connectionLimits()
	s.start(admin, bound(admin, port, limit))
	passed := await(s.log.With(zap.Stringer("admin", port.Addr())), "waiting for a certificate", s.Stop, func() error {
		// The cure may be a config that names another file.
		if next, err := s.Load(); err == nil {
			cfg = next
		}
		return awaitedFile(cfg)
	})
	_ = admin.Close()
	s.running.Wait()
	return !passed, nil
}

// awaitedFile names the first TLS file that is missing, empty or for another
// name. Any other fault is left for the start to report.
func awaitedFile(cfg *config.Config) error {
	for _, name := range tlsFilesOf(cfg) {
		if info, err := os.Stat(name); name != "" && (errors.Is(err, fs.ErrNotExist) || err == nil && info.Size() == 0) {
			beside, _ := fs.Glob(os.DirFS(filepath.Dir(name)), "[^.]*") // the pattern is valid
			return fmt.Errorf("%s is missing or empty; its folder holds %q", name, beside)
		}
	}
	if _, err := LoadTLS(cfg); errors.Is(err, ErrWrongCertificate) {
		return err
	}
	return nil
}

// awaitWebhooks holds readiness back until each webhook has been reached once. A sidecar
// that can never reach its webhook then stops the rollout, where it would have
// failed every review. Later outages do not count: they are what we are there for.
func (s *server) awaitWebhooks(ctx context.Context, reached *check) {
	passed := await(s.log, "not ready until the webhook has been reached", ctx.Done(), func() (err error) {
		for _, hook := range s.setup.Load().Webhooks {
			err = errors.Join(err, connect(ctx, hook.Upstream))
		}
		return err
	})
	if passed {
		reached.set(nil)
	}
}

func connect(ctx context.Context, settings config.Upstream) error {
	client, err := upstream.New(settings, nil)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	if _, _, failure := client.Probe(ctx); failure != nil {
		return failure
	}
	return nil
}
