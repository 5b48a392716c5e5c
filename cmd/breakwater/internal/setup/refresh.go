package setup

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/breakwater/breakwater/cmd/breakwater/internal/distro"
	"github.com/breakwater/breakwater/config"
)

// Folder is what an earlier init wrote for a node.
type Folder struct {
	plan   *Plan
	config *config.Config
}

// Open reads the folder that was given to init as --out.
func Open(dir string) (*Folder, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	o := Options{Dir: dir, Add: true}
	if err := o.adopt(); err != nil {
		return nil, err
	}
	o.KubeconfigOwner = "" // kube-apiserver's files are not touched.
	f := &Folder{plan: &Plan{options: o.withDefaults(), updates: map[string]bool{}}}
	if f.config, err = config.Load(o.configFile()); err != nil {
		return nil, err
	}
	return f, errors.Join(f.plan.findOwners(), f.plan.startRecord())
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
	for _, entry := range f.plan.record.Webhooks {
		reviews[entry.Name] = entry.Kind.Review()
	}
	return reviews
}

// Copy is how one webhook's copied credentials compare with their originals.
type Copy struct {
	Webhook string
	// Source is the original kubeconfig; empty if init has no record of it.
	Source string
	// Outdated are the files that Refresh would write.
	Outdated []string
	// Err says why they could not be compared, or cannot be refreshed.
	Err error

	files []file
	entry recorded
}

// Copies compares every webhook that still uses the kubeconfig that init wrote.
// With force, an edit by hand counts as out of date too.
func (f *Folder) Copies(force bool) []Copy {
	var copies []Copy
	for _, w := range f.config.Webhooks {
		if w.Upstream.Kubeconfig != f.plan.path("proxy/"+upstreamName(w.Name, ".kubeconfig")) {
			continue
		}
		c := Copy{Webhook: w.Name}
		if entry := f.entry(w.Name); entry != nil && entry.Source != "" {
			c.Source, c.entry = entry.Source, *entry
			c.Err = f.compare(&c, w.Upstream.Kubeconfig, force)
		}
		copies = append(copies, c)
	}
	return copies
}

func (f *Folder) entry(name string) *recorded {
	entries := f.plan.record.Webhooks
	if i := slices.IndexFunc(entries, func(e recorded) bool { return e.Name == name }); i >= 0 {
		return &entries[i]
	}
	return nil
}

func (f *Folder) compare(c *Copy, kubeconfig string, force bool) error {
	fresh := Plan{options: f.plan.options, record: f.plan.record, owner: f.plan.owner, mountsFixed: true}
	written := c.entry.Written
	hook, err := fresh.addUpstream(&c.entry)
	if err != nil {
		return err
	}
	for _, want := range fresh.files {
		have, err := os.ReadFile(want.path)
		if errors.Is(err, os.ErrPermission) {
			return err
		}
		if bytes.Equal(have, want.data) {
			continue
		}
		// A plain cp of the original is a slip to mend, not an edit to keep.
		if edited := want.path == kubeconfig && err == nil && written != "" && digest(have) != written && !bytes.Equal(have, hook.original); edited && !force {
			if c.entry.Written == written {
				continue
			}
			return fmt.Errorf("%s has changed, and %s was edited by hand; make that edit in the original too, then run breakwater init refresh --force", show(c.Source), kubeconfig)
		}
		c.files, c.Outdated = append(c.files, want), append(c.Outdated, want.path)
	}
	return nil
}

// SetSource names a webhook's original: one that has moved, or that an earlier
// release did not record. An empty name means the only webhook with a copy.
func (f *Folder) SetSource(name, source string) error {
	var names []string
	for _, c := range f.Copies(false) {
		names = append(names, c.Webhook)
	}
	if name == "" && len(names) == 1 {
		name = names[0]
	}
	if !slices.Contains(names, name) {
		return fmt.Errorf("say with --name which webhook that kubeconfig is for; init wrote one for: %s", strings.Join(names, ", "))
	}
	if f.entry(name) == nil {
		f.plan.record.Webhooks = append(f.plan.record.Webhooks, recorded{Name: name, Root: name == firstName})
	}
	var err error
	f.entry(name).Source, err = filepath.Abs(source)
	return err
}

// Refresh brings every copy up to date. One that fails is left as it was, with
// its entry in the record, and does not hold up the others.
func (f *Folder) Refresh(force bool) ([]Copy, error) {
	p, copies := f.plan, f.Copies(force)
	var err error
	if p.record, err = readRecord(p.options.Dir); err != nil {
		return nil, err
	}
	var problems []error
	changed := false
	for _, c := range copies {
		switch known := f.entry(c.Webhook); {
		case c.Source == "":
			problems = append(problems, fmt.Errorf("webhook %s: init has no record of its original; name it once with --from-kubeconfig", c.Webhook))
		case c.Err != nil:
			problems = append(problems, fmt.Errorf("webhook %s: %w", c.Webhook, c.Err))
		case known == nil || *known != c.entry || len(c.files) > 0:
			p.files, p.record.Webhooks, changed = append(p.files, c.files...), append(p.record.Webhooks, c.entry), true
		}
	}
	// It runs every minute, so it writes nothing unless it must.
	if changed {
		if err := errors.Join(p.addRefreshUnits(), p.addRecord()); err != nil {
			return nil, err
		}
	}
	if err := p.replaceFiles(); err != nil {
		return nil, err
	}
	return copies, errors.Join(problems...)
}
