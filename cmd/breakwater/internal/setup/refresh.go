package setup

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/breakwater/breakwater/cmd/breakwater/internal/distro"
	"github.com/breakwater/breakwater/config"
)

// Folder is what an earlier init wrote for a node.
type Folder struct{ plan *Plan }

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
	for name, kind := range f.plan.record.Kinds {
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

	files []file
}

// Copies compares every webhook that uses a copy. With force, an edit by hand counts as out of date too.
func (f *Folder) Copies(force bool) []Copy {
	trial := *f.plan
	trial.record.Written = maps.Clone(trial.record.Written)
	return trial.compareCopies(force)
}

func (p *Plan) compareCopies(force bool) (copies []Copy) {
	p.options.Force = force
	for _, w := range p.config.Webhooks {
		c := Copy{Webhook: w.Name}
		for _, path := range filesOf(w) {
			c.Source = cmp.Or(c.Source, p.record.Sources[p.inProxy(path)])
		}
		if c.Source == "" && !p.hasOwnKubeconfig(w) {
			continue
		}
		noted := maps.Clone(p.record.Written)
		c.files, c.Err = p.copiesFor(w)
		if c.Err == nil {
			c.files, c.Err = p.differing(c.files)
		}
		if c.Err != nil {
			p.record.Written = noted
		}
		for _, file := range c.files {
			c.Outdated = append(c.Outdated, p.path(file.name))
		}
		copies = append(copies, c)
	}
	return copies
}

func (p *Plan) hasOwnKubeconfig(w config.Webhook) bool {
	return p.inProxy(w.Upstream.Kubeconfig) == copyName(w.Name, "upstream.kubeconfig")
}

// SetSource names a webhook's original kubeconfig: one that has moved, or that an
// earlier release did not record. An empty name means the only webhook with a copy.
func (f *Folder) SetSource(name, source string) (err error) {
	var names []string
	for _, w := range f.plan.config.Webhooks {
		if f.plan.hasOwnKubeconfig(w) {
			names = append(names, w.Name)
		}
	}
	if name == "" && len(names) == 1 {
		name = names[0]
	}
	if !slices.Contains(names, name) {
		return fmt.Errorf("say with --name which webhook that kubeconfig is for; init wrote one for: %s", strings.Join(names, ", "))
	}
	if source, err = filepath.Abs(source); err != nil {
		return err
	}
	f.plan.record.Sources[copyName(name, "upstream.kubeconfig")] = source
	return nil
}

// Refresh brings up to date every copy, and every file that is made from one of
// kube-apiserver's. One that fails is left as it was, and does not hold up the others.
// It returns the paths of the second sort that changed.
func (f *Folder) Refresh(force bool) (copies []Copy, derived []string, err error) {
	p := f.plan
	var problems []error
	var files []file
	copies = p.compareCopies(force)
	stored, err := readRecord(p.options.Dir)
	if err != nil {
		return nil, nil, err
	}
	for _, c := range copies {
		if name := copyName(c.Webhook, "upstream.kubeconfig"); c.Err != nil {
			problems = append(problems, fmt.Errorf("webhook %s: %w", c.Webhook, c.Err))
			p.record.Sources[name] = stored.Sources[name] // A source that was just named, and is no good, is forgotten.
		} else if c.Source == "" {
			problems = append(problems, fmt.Errorf("webhook %s: init has no record of its original; name it once with --from-kubeconfig", c.Webhook))
		}
		files = append(files, c.files...)
	}
	var more []file
	noted := maps.Clone(p.record.Written)
	err = p.addDerived()
	if err == nil {
		more, err = p.differing(p.files)
	}
	if err != nil {
		p.record.Written, problems = noted, append(problems, err)
	}
	for _, file := range more {
		derived = append(derived, p.path(file.name))
	}
	if err := p.store(append(files, more...)); err != nil {
		return nil, nil, err
	}
	return copies, derived, errors.Join(problems...)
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
