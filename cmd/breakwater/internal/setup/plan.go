package setup

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"

	"github.com/breakwater/breakwater/cmd/breakwater/internal/apiserver"
	"github.com/breakwater/breakwater/cmd/breakwater/internal/distro"
	"github.com/breakwater/breakwater/config"
)

// Names in the folder.
const (
	proxyDir     = "proxy/"
	apiServerDir = "apiserver/"
	configFile   = "proxy/breakwater.yaml"
	podFile      = "breakwater-pod.yaml"
	unitFile     = "breakwater.service"
	socketFile   = "breakwater.socket"
	timerFile    = "breakwater-refresh.timer"
	stepsFile    = "STEPS.txt"
	// tmpfilesFile has systemd make the pod's folders in /run, which the kubelet would give to root.
	tmpfilesFile = "breakwater-tmpfiles.conf"
)

// Plan is the files that a node should have. The templates read its exported fields.
type Plan struct {
	record
	Dir    string
	Config *config.Config
	Distro distro.Distribution
	// Server is nil if kube-apiserver's flags were not found. Flags are those that we add.
	Server *apiserver.Server
	Flags  []flag
	// ByHand are the settings of kube-apiserver that led to us before init first saw them.
	ByHand, DropIns []string
	// Writable are the folders that Breakwater writes to.
	Writable []string
	// An owner is nil if files cannot be given to it now. The steps then do that.
	Owner, APIServerOwner *owner
	// Notices are what this run alone calls for.
	Notices []string

	options Options
	// formerForm is empty on a first run. So is installed, as it is for a config that does not load.
	formerForm Form
	installed  config.Config
	document   *document
	files      []file
	// noted are the digests that Written gets once the files are stored.
	noted map[string]string
	// encodeErr is the first error that encoded was given.
	encodeErr error
}

// New plans a run.
func New(o Options) (*Plan, error) {
	if err := errors.Join(o.makeAbsolute(), o.validate()); err != nil {
		return nil, UsageError{err}
	}
	p := &Plan{Dir: o.Dir, options: o, noted: map[string]string{}}
	if o.Form == Sidecar {
		p.Choices = o.Choices
		return p, p.run(p.addSidecar)
	}
	return p, p.run(p.readRecord, p.findAPIServer, p.findOwners, p.settleConfig, p.addCopies, p.addPeerKey,
		p.addCertificates, p.pointAPIServer, p.findWritable, p.addManifests, p.addSteps, p.addConfig)
}

// run stops at the first stage that fails.
func (p *Plan) run(stages ...func() error) error {
	for _, stage := range stages {
		if err := stage(); err != nil || p.encodeErr != nil {
			return cmp.Or(p.encodeErr, err)
		}
	}
	return nil
}

// encoded takes the result of a call that only a bug can make fail. That fails the stage.
func (p *Plan) encoded(data []byte, err error) []byte {
	p.encodeErr = cmp.Or(p.encodeErr, err)
	return data
}

// findAPIServer reads kube-apiserver's flags, and lets each choice that was made or
// found settle those that were not.
func (p *Plan) findAPIServer() error {
	for _, d := range distro.All() {
		if exists(d.FlagsFile) {
			p.Distribution = cmp.Or(p.Distribution, d.Name)
		}
	}
	if file := cmp.Or(p.APIServer, p.Distribution.Row().FlagsFile); file != "" {
		server, err := apiserver.Read(file, "")
		if err == nil {
			p.Server, p.Distribution = server, cmp.Or(p.Distribution, server.Distribution.Name)
		} else if p.APIServer != "" || !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("cannot read kube-apiserver's flags: %w; name their file with --apiserver-manifest", err)
		}
	}
	if p.Form == Systemd {
		p.Distribution = cmp.Or(p.Distribution, distro.Other)
	}
	p.Distribution = cmp.Or(p.Distribution, distro.Kubeadm)
	p.Distro = p.Distribution.Row()
	if !p.Distro.InPod && p.Distro.Style != distro.ByHand {
		p.Form = cmp.Or(p.Form, Systemd)
	}
	p.Form = cmp.Or(p.Form, StaticPod)
	if p.Form == StaticPod && p.Distro.ManifestDir == "" {
		return usagef("--distribution %s runs no static pods; use --form systemd", p.Distribution)
	}
	return nil
}

func (p *Plan) path(name string) string { return filepath.Join(p.Dir, name) }

func (p *Plan) changesForm() bool { return p.formerForm != "" && p.formerForm != p.Form }

func (p *Plan) notice(format string, args ...any) {
	p.Notices = append(p.Notices, fmt.Sprintf(format, args...))
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// show keeps a path in a message from passing for more of the message.
func show(path string) string {
	if plain(path) {
		return path
	}
	return strconv.Quote(path)
}
