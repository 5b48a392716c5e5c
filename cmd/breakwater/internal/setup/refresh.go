package setup

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/breakwater/breakwater/cmd/breakwater/internal/distro"
	"github.com/breakwater/breakwater/config"
)

// Folder is what an earlier init wrote for a node.
type Folder struct{ *Plan }

// Open reads the folder that was given to init as --out.
func Open(dir string) (*Folder, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	p, err := open(Options{Dir: dir})
	if err != nil {
		return nil, err
	}
	if p.config, err = config.Load(p.path(configFile)); err != nil {
		return nil, fmt.Errorf("%s holds no working config from an earlier init: %w", show(dir), err)
	}
	text, err := p.config.YAML()
	if err == nil {
		p.document, err = parseDocument(p.config.File, text)
	}
	return &Folder{p}, errors.Join(err, p.findOwners())
}

// Wrote reports whether init wrote to dir. It is false inside the static pod,
// which sees only a part.
func Wrote(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, "ca"))
	return err == nil
}

// Reviews says what each webhook was set up to be sent.
func (f *Folder) Reviews() map[string]distro.Review {
	reviews := map[string]distro.Review{}
	for name, kind := range f.record.Kinds {
		reviews[name] = kind.Webhook().Review
	}
	return reviews
}

// Copy is how one webhook's copied credentials compare with their originals.
type Copy struct {
	Webhook string
	// Source is its first original; empty if init has no record of its kubeconfig's.
	Source string
	// Outdated are the files that Refresh would write.
	Outdated []string
	// Err says why they could not be compared, or cannot be refreshed.
	Err error

	changes []change
}

// Copies compares every webhook that uses a copy. With force, an edit by hand counts as out of date too.
func (f *Folder) Copies(force bool) (copies []Copy) {
	for _, w := range f.config.Webhooks {
		c := Copy{Webhook: w.Name}
		for _, path := range filesOf(w) {
			c.Source = cmp.Or(c.Source, f.record.Sources[f.inProxy(path)])
		}
		if c.Source == "" && !f.hasOwnKubeconfig(w) {
			continue
		}
		var files []file
		if files, c.Err = f.copiesFor(w); c.Err == nil {
			c.changes, c.Err = f.compare(files, force)
		}
		c.Outdated = f.paths(c.changes)
		copies = append(copies, c)
	}
	return copies
}

func (f *Folder) hasOwnKubeconfig(w config.Webhook) bool {
	return f.inProxy(w.Upstream.Kubeconfig) == copyName(w.Name, "upstream.kubeconfig")
}

// SetSource names a webhook's original kubeconfig: one that has moved, or that an
// earlier release did not record. An empty name means the only webhook with a copy.
func (f *Folder) SetSource(name, source string) (err error) {
	found := slices.DeleteFunc(slices.Clone(f.config.Webhooks), func(w config.Webhook) bool { return !f.hasOwnKubeconfig(w) || name != "" && w.Name != name })
	if len(found) != 1 {
		return UsageError{errors.New("say with --name which webhook that kubeconfig is for, of those whose kubeconfig init wrote")}
	}
	if f.record.Sources[f.inProxy(found[0].Upstream.Kubeconfig)], err = filepath.Abs(source); err == nil {
		_, err = f.copiesFor(found[0])
	}
	return err
}

// Refresh brings up to date every copy, and every file that is made from one of
// kube-apiserver's. One that fails is left as it was, and does not hold up the others.
func (f *Folder) Refresh(force bool) (changed []string, err error) {
	var all []change
	problems := []error{f.addDerived()}
	if problems[0] == nil {
		all, problems[0] = f.compare(f.files, force)
	}
	for _, c := range f.Copies(force) {
		if c.Source == "" {
			c.Err = errors.New("init has no record of its original; name it once with --from-kubeconfig")
		}
		if c.Err != nil {
			problems = append(problems, fmt.Errorf("webhook %s: %w", c.Webhook, c.Err))
		}
		all = append(all, c.changes...)
	}
	if err := f.store(all); err != nil {
		return nil, err
	}
	return f.paths(all), errors.Join(problems...)
}

// addDerived adds what else follows an original. An earlier release's folder gets only
// the timer, until init has taken it over.
func (p *Plan) addDerived() error {
	if _, noTimer := os.Stat(p.path("breakwater-refresh.timer")); noTimer != nil {
		return p.addRefreshUnits()
	} else if p.record.Version < recordVersion {
		return nil
	}
	if p.record.Sources[p.inProxy(p.config.Peers.KeyFile)] != "" {
		if err := p.addPeerKey(); err != nil {
			return err
		}
	}
	// While its manifest is moved away, what was made from that stays.
	if err := p.findAPIServer(); err != nil || p.server == nil {
		return err
	}
	return p.pointAPIServer()
}
