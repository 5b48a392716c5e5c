package server

import (
	"crypto/sha256"
	"maps"
	"os"
	"time"

	"github.com/breakwater/breakwater/config"
)

// contents maps file names to a hash of each, or to zero for one that cannot be
// read. Comparing contents sees a write, a rename and a ConfigMap's symlink swap
// alike, on any filesystem, which watching for events does not.
type contents map[string][sha256.Size]byte

func hashFile(name string) (sum [sha256.Size]byte, modified time.Time) {
	info, err := os.Stat(name)
	if err != nil || !info.Mode().IsRegular() { // reading a pipe would block
		return sum, modified
	}
	if data, err := os.ReadFile(name); err == nil {
		sum = sha256.Sum256(data)
	}
	return sum, info.ModTime()
}

func (c contents) reread() contents {
	now := make(contents, len(c))
	for name := range c {
		now[name], _ = hashFile(name)
	}
	return now
}

// watched follows the files behind the config.
type watched struct {
	// tried is how they were at the last attempt to load them; polled, at the last look.
	tried, polled contents
}

// during loads a setup, and notes which files it rests on and how they were
// before, so that a write in the middle is seen as one more change.
func (w *watched) during(load func() (*config.Config, error)) (*setup, error) {
	began, before := time.Now(), w.tried.reread()
	w.tried = before
	cfg, err := load()
	if err != nil {
		return nil, err
	}
	names := filesOf(cfg)
	next, err := newSetup(cfg)
	if err == nil {
		names, w.tried = append(names, next.plan.Files...), contents{}
	}
	for _, name := range names {
		if name == "" {
			continue
		}
		sum, known := before[name]
		if !known {
			if now, modified := hashFile(name); modified.Before(began) || modified.After(time.Now()) {
				sum = now
			}
		}
		w.tried[name] = sum
	}
	return next, err
}

// changed reports a change that has held still since the last look. A file that
// is being written, or a certificate whose key has yet to follow, has not.
func (w *watched) changed() bool {
	now := w.tried.reread()
	settled := maps.Equal(now, w.polled)
	w.polled = now
	return settled && !maps.Equal(now, w.tried)
}

func filesOf(cfg *config.Config) []string {
	names := []string{cfg.File, cfg.Listen.TLS.CertFile, cfg.Listen.TLS.KeyFile, cfg.Listen.TLS.ClientCAFile, cfg.Peers.KeyFile}
	for _, hook := range cfg.Webhooks {
		up := hook.Upstream
		names = append(names, up.Kubeconfig, up.TLS.CAFile, up.TLS.CertFile, up.TLS.KeyFile, hook.Canary.TokenFile, hook.Callback.TokenFile)
	}
	return names
}

// untouched reports that the files are as they were at the last attempt.
func (w *watched) untouched() bool { return maps.Equal(w.tried.reread(), w.tried) }
