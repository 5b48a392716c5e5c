package setup

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/breakwater/breakwater/cmd/breakwater/internal/apiserver"
	"github.com/breakwater/breakwater/cmd/breakwater/internal/distro"
	"github.com/breakwater/breakwater/config"
)

// DefaultDir is the folder in the files under deploy/, and --out's default beside --config.
const DefaultDir = "/etc/breakwater"

// Names in the folder.
const (
	proxyDir   = "proxy/"
	configFile = "proxy/breakwater.yaml"
	podFile    = "breakwater-pod.yaml"
	unitFile   = "breakwater.service"
	stepsFile  = "STEPS.txt"
)

// Plan is the files that a node should have.
type Plan struct {
	// Steps is the way forward and the way back.
	Steps string
	// Notices are what this run alone calls for.
	Notices []string

	options Options
	record  record
	// formerly is how Breakwater ran before this run.
	formerly     Choices
	distribution distro.Distribution
	// server is nil if kube-apiserver's flags were not found.
	server *apiserver.Server
	// installed is nil on a first run, or if it does not load. config is the desired one.
	installed, config *config.Config
	document          *document
	flags             []flag
	files             []file
	// byHand are the settings of kube-apiserver that led to us before init first saw them.
	byHand []string
	// sidecarPath is the path at which kube-apiserver calls a sidecar.
	sidecarPath string
	// writable are the folders that Breakwater writes to.
	writable []string
	// An owner is nil if files cannot be given to it now. The steps then do that.
	owner, apiServerOwner *owner
}

// New plans a run.
func New(o Options) (*Plan, error) {
	if err := errors.Join(o.makeAbsolute(), o.validate()); err != nil {
		return nil, UsageError{err}
	}
	if o.Form == Sidecar {
		p := &Plan{options: o, record: record{Choices: o.Choices, Written: map[string]string{}}}
		return p, inOrder(p.addSidecar, p.addSteps)
	}
	p, err := open(o)
	if err != nil {
		return nil, err
	}
	p.record.Version = recordVersion
	return p, inOrder(p.findAPIServer, p.findOwners, p.settleConfig, p.addCopies, p.addPeerKey, p.addCertificates,
		p.pointAPIServer, p.findWritable, p.addManifests, p.addRefreshUnits, p.addSteps, p.addConfig)
}

func inOrder(steps ...func() error) error {
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

func open(o Options) (*Plan, error) {
	r, err := readRecord(o.Dir)
	p := &Plan{options: o, record: r, formerly: r.Choices}
	p.record.Choices = o.or(r.Choices)
	p.installed, _ = config.Load(p.path(configFile)) // --config is also the way out of a broken one.
	return p, err
}

// findAPIServer reads kube-apiserver's flags, and lets each choice that was made or
// found settle those that were not.
func (p *Plan) findAPIServer() (err error) {
	c := &p.record.Choices
	candidates := []string{c.APIServer}
	for _, d := range distro.All() {
		if _, err := os.Stat(d.FlagsFile); d.Name == c.Distribution || c.Distribution == "" && err == nil {
			c.Distribution, candidates = cmp.Or(c.Distribution, d.Name), append(candidates, d.FlagsFile)
		}
	}
	if file := cmp.Or(candidates...); file != "" {
		p.server, err = apiserver.Read(file, "")
		if err == nil {
			c.Distribution = cmp.Or(c.Distribution, p.server.Distribution.Name)
		} else if p.server = nil; c.APIServer != "" || !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("cannot read kube-apiserver's flags: %w; name their file with --apiserver-manifest", err)
		}
	}
	if d, known := distro.Lookup(c.Distribution); known && !d.InPod && d.Style != distro.ByHand {
		c.Form = cmp.Or(c.Form, Systemd)
	}
	c.Form = cmp.Or(c.Form, StaticPod)
	if c.Form == StaticPod {
		c.Distribution = cmp.Or(c.Distribution, distro.Kubeadm)
	}
	c.Distribution = cmp.Or(c.Distribution, distro.Other)
	p.distribution, _ = distro.Lookup(c.Distribution)
	if c.Form == StaticPod && p.distribution.ManifestDir == "" {
		return UsageError{fmt.Errorf("--distribution %s runs no static pods; use --form systemd", c.Distribution)}
	}
	return nil
}

// Form is how Breakwater will run.
func (p *Plan) Form() Form { return p.record.Form }

func (p *Plan) path(name string) string { return filepath.Join(p.options.Dir, name) }

// read returns a file as it will be.
func (p *Plan) read(name string) ([]byte, error) {
	if data := dataOf(p.files, name); data != nil {
		return data, nil
	}
	return os.ReadFile(p.path(name))
}

func dataOf(files []file, name string) []byte {
	if i := slices.IndexFunc(files, func(f file) bool { return f.name == name }); i >= 0 {
		return files[i].data
	}
	return nil
}

func (p *Plan) notice(format string, args ...any) {
	p.Notices = append(p.Notices, fmt.Sprintf(format, args...))
}

// show keeps a path in a message from passing for more of the message.
func show(path string) string {
	if plain(path) {
		return path
	}
	return strconv.Quote(path)
}
