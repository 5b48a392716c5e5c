package setup

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/breakwater/breakwater/config"
)

// Open reads the folder that was given to init as --out, and plans nothing yet.
func Open(dir string) (p *Plan, err error) {
	p = &Plan{noted: map[string]string{}}
	if p.Dir, err = filepath.Abs(dir); err != nil {
		return nil, err
	}
	if p.Config, err = config.Load(p.path(configFile)); err != nil {
		return nil, fmt.Errorf("%s holds no working config from an earlier init: %w", show(p.Dir), err)
	}
	return p, p.run(p.readRecord, p.findOwners)
}

// Copy is how one webhook's copied credentials compare with their originals.
type Copy struct {
	// Source is its first original; empty if init has no record of its kubeconfig's.
	Webhook, Source string
	// Outdated are the files that Refresh would write.
	Outdated []string
	// Err says why they could not be compared, or cannot be refreshed.
	Err error

	changes []file
}

// Copies compares every webhook that uses a copy. With force, an edit by hand counts as out of date too.
func (p *Plan) Copies(force bool) (copies []Copy) {
	for _, w := range p.Config.Webhooks {
		c := Copy{Webhook: w.Name}
		for _, path := range filesOf(w) {
			c.Source = cmp.Or(c.Source, p.sourceOf(path))
		}
		if c.changes, c.Err = p.copiesFor(w); c.Err == nil {
			c.changes, c.Err = p.compare(c.changes, force)
		}
		c.Outdated = p.paths(c.changes)
		if c.Source != "" || p.hasOwnKubeconfig(w) {
			copies = append(copies, c)
		}
	}
	return copies
}

func (p *Plan) hasOwnKubeconfig(w config.Webhook) bool {
	return p.inProxy(w.Upstream.Kubeconfig) == copyName(w.Name, kubeconfigRole)
}

// SetSource names a webhook's original kubeconfig: one that has moved, or that an
// earlier release did not record. An empty name means the only webhook with a copy.
func (p *Plan) SetSource(name, source string) (err error) {
	found := slices.DeleteFunc(slices.Clone(p.Config.Webhooks), func(w config.Webhook) bool { return !p.hasOwnKubeconfig(w) || name != "" && w.Name != name })
	if len(found) != 1 {
		return usagef("say with --name which webhook that kubeconfig is for, of those whose kubeconfig init wrote")
	}
	if p.Sources[p.inProxy(found[0].Upstream.Kubeconfig)], err = filepath.Abs(source); err == nil {
		_, err = p.copiesFor(found[0])
	}
	return err
}

// Refresh brings up to date every copy, and every file that is made from one of
// kube-apiserver's. One that fails is left as it was, and does not hold up the others.
func (p *Plan) Refresh(force bool) (changed []string, problems error) {
	var changes []file
	if problems = p.run(p.addDerived); problems == nil {
		changes, problems = p.compare(p.files, force)
	}
	for _, c := range p.Copies(force) {
		if c.Source == "" {
			c.Err = errors.New("init has no record of its original; name it once with --from-kubeconfig")
		}
		if c.Err != nil {
			problems = errors.Join(problems, fmt.Errorf("webhook %s: %w", c.Webhook, c.Err))
		}
		changes = append(changes, c.changes...)
	}
	if err := p.store(changes); err != nil {
		return nil, err
	}
	return p.paths(changes), problems
}

// addDerived adds what else follows an original. An earlier release's folder gets only
// the timer, until init has taken it over.
func (p *Plan) addDerived() (err error) {
	if !exists(p.path(timerFile)) {
		p.addRefreshUnits()
	}
	if p.Version < recordVersion {
		return nil
	}
	if p.sourceOf(p.Config.Peers.KeyFile) != "" {
		err = p.addPeerKey()
	}
	// While its manifest is moved away, what was made from that stays.
	if err := cmp.Or(err, p.findAPIServer()); err != nil || p.Server == nil {
		return err
	}
	return p.pointAPIServer()
}
