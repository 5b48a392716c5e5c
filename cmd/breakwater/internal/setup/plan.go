package setup

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	core "k8s.io/api/core/v1"

	"github.com/breakwater/breakwater/cmd/breakwater/internal/apiserver"
	"github.com/breakwater/breakwater/cmd/breakwater/internal/distro"
	"github.com/breakwater/breakwater/config"
	"github.com/breakwater/breakwater/config/userfile"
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

const (
	recordFile    = "init.json"
	recordVersion = 2
)

// record is what a later run needs and the config does not say.
type record struct {
	Version int `json:"version,omitempty"`
	Choices
	// Kinds are by the webhook's name.
	Kinds map[string]apiserver.Kind `json:"kinds"`
	// Sources are the originals, by the name of their copy in proxy/.
	Sources map[string]string `json:"sources"`
	// Before is what each flag that we override named, by the flag.
	Before  map[string]original `json:"before"`
	Patches []patch             `json:"patches,omitempty"`
	// Written is the SHA-256 of each file as init last wrote it.
	Written map[string]string `json:"written"`

	// text is the file as it was read.
	text []byte
}

// readRecord also takes a folder with the first format of record, or with none. A flag overrides its choice.
func (p *Plan) readRecord() (err error) {
	p.Kinds, p.Sources, p.Before, p.Written = map[string]apiserver.Kind{}, map[string]string{}, map[string]original{}, map[string]string{}
	var first struct {
		Webhooks []struct{ Name, Kind, Source, Written string }
	}
	p.text, err = userfile.Read(p.path(recordFile), userfile.Settings)
	if err == nil {
		err = cmp.Or(json.Unmarshal(p.text, &p.record), json.Unmarshal(p.text, &first))
		if err != nil || p.Kinds == nil || p.Sources == nil || p.Before == nil || p.Written == nil || p.Version > recordVersion {
			return fmt.Errorf("%s is damaged, or from a later release; remove it, and run init again with --config or the first run's flags", show(p.path(recordFile)))
		}
	} else if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for _, w := range first.Webhooks {
		name := copyName(w.Name, kubeconfigRole)
		p.Kinds[w.Name], p.Sources[name], p.Written[proxyDir+name] = apiserver.Kind(w.Kind), w.Source, w.Written
	}
	if p.Version < recordVersion {
		p.Choices = p.or(p.choicesInManifests())
	}
	p.formerForm, p.Choices = p.Form, p.options.or(p.Choices)
	return nil
}

// choicesInManifests finds what the first two releases kept only there.
func (p *Plan) choicesInManifests() (c Choices) {
	setting := func(file, key string) string {
		text, _ := os.ReadFile(p.path(file)) // Each form has only its own.
		if match := regexp.MustCompile(`(?m)^\s*` + key + `"?([^"\s]+)`).FindSubmatch(text); match != nil {
			return string(match[1])
		}
		return ""
	}
	c.DNSPolicy, c.User = core.DNSPolicy(setting(podFile, "dnsPolicy: ")), setting(unitFile, "User=")
	if image := setting(podFile, "image: "); !strings.HasPrefix(image, imageName) {
		c.Image = image
	}
	if c.User != "" {
		c.Form = Systemd
	} else if c.DNSPolicy != "" {
		c.Form = StaticPod
	}
	return c
}

func (c Choices) or(other Choices) Choices {
	return Choices{
		Form: cmp.Or(c.Form, other.Form), Distribution: cmp.Or(c.Distribution, other.Distribution),
		APIServer: cmp.Or(c.APIServer, other.APIServer), KubeconfigOwner: cmp.Or(c.KubeconfigOwner, other.KubeconfigOwner),
		Image: cmp.Or(c.Image, other.Image), DNSPolicy: cmp.Or(c.DNSPolicy, other.DNSPolicy), User: cmp.Or(c.User, other.User),
	}
}
