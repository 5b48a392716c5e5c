package server

import (
	"bytes"
	"crypto/sha256"
	"io/fs"
	"maps"
	"os"
	"time"

	"github.com/breakwater/breakwater/config"
	"github.com/breakwater/breakwater/config/userfile"
)

// How long a changed file must hold still before it is loaded.
const (
	// settle lets a certificate's key follow it.
	settle = pollEvery
	// settleShorter is for a file that was written in place and has lost lines, as one
	// has that is written in pieces. Its first part may well be valid.
	settleShorter = 5 * time.Second
	// settleOpen is for a file that its writer has yet to close. Some never do.
	settleOpen = time.Minute
)

// version is a file at one moment, or zero for one that cannot be read. Comparing
// contents sees a write, a rename and a ConfigMap's symlink swap alike, on any
// filesystem, which watching for events does not.
type version struct {
	sum   [sha256.Size]byte
	lines int
	info  fs.FileInfo
}

func readVersion(name string) version {
	info, err := os.Stat(name)
	if err != nil || !info.Mode().IsRegular() { // reading a pipe would block
		return version{}
	}
	data, err := userfile.Read(name, userfile.Document)
	if err != nil {
		return version{}
	}
	return version{sha256.Sum256(data), bytes.Count(data, []byte("\n")), info}
}

// contents are files by name.
type contents map[string]version

func (c contents) reread() contents {
	now := make(contents, len(c))
	for name := range c {
		now[name] = readVersion(name)
	}
	return now
}

func (c contents) equal(other contents) bool {
	return maps.EqualFunc(c, other, func(a, b version) bool { return a.sum == b.sum })
}

// watched follows the files behind the config.
type watched struct {
	// tried is how they were at the last attempt to load them; polled, at the last look.
	tried, polled contents
	// stillFor is how long they have been as polled.
	stillFor time.Duration
	writers  writers
}

// follow takes the files that a load rests on. The load began when tried was last read. One that
// is new to us and was written meanwhile is noted as unread, so that it is seen as one more change.
func (w *watched) follow(names []string, began time.Time) {
	before := w.tried
	w.tried = contents{}
	for _, name := range names {
		was, known := before[name]
		if !known {
			was = readVersion(name)
			if was.info != nil && !was.info.ModTime().Before(began) && !was.info.ModTime().After(time.Now()) {
				was = version{}
			}
		}
		w.tried[name] = was
	}
	w.writers.update(w.tried)
}

// look must be called every pollEvery.
func (w *watched) look() {
	now := w.tried.reread()
	w.stillFor += pollEvery
	if !now.equal(w.polled) {
		w.stillFor = 0
	}
	w.polled = now
	w.writers.update(now)
}

// changed reports a change that is complete, as far as that can be told.
func (w *watched) changed() bool {
	wait := settle
	for name, now := range w.polled {
		switch was := w.tried[name]; {
		case now.sum == was.sum:
		case w.writers.open(name):
			wait = max(wait, settleOpen)
		case now.lines < was.lines && os.SameFile(now.info, was.info):
			wait = max(wait, settleShorter)
		}
	}
	return w.stillFor >= wait && !w.polled.equal(w.tried)
}

// filesOf and tlsFilesOf give an empty name for each key that is not set.
func filesOf(cfg *config.Config) []string {
	names := append(tlsFilesOf(cfg), cfg.File, cfg.Peers.KeyFile)
	for _, hook := range cfg.Webhooks {
		names = append(names, hook.Upstream.Kubeconfig, hook.Canary.TokenFile, hook.Callback.TokenFile)
	}
	return names
}

func tlsFilesOf(cfg *config.Config) []string {
	names := []string{cfg.Listen.TLS.CertFile, cfg.Listen.TLS.KeyFile, cfg.Listen.TLS.ClientCAFile}
	for _, hook := range cfg.Webhooks {
		names = append(names, hook.Upstream.TLS.CAFile, hook.Upstream.TLS.CertFile, hook.Upstream.TLS.KeyFile)
	}
	return names
}
