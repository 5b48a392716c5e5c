package setup

import (
	"fmt"
	"io/fs"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/breakwater/breakwater/deploy"
)

// audience decides a file's owner and mode.
type audience int

const (
	everyone audience = iota
	// rootOnly is for the CA's key, and for init's own record.
	rootOnly
	// apiServerOnly is for kube-apiserver's client key.
	apiServerOnly
	// proxyOnly is for the secrets that Breakwater itself reads.
	proxyOnly
)

func (a audience) mode() fs.FileMode {
	if a == everyone {
		return 0o644
	}
	return 0o600
}

type file struct {
	path     string
	data     []byte
	audience audience
}

// Plan is what init will write, and what the operator is to be told.
type Plan struct {
	// Steps is the way forward and the way back. It is saved beside the files too.
	Steps    string
	Warnings []string

	options Options
	files   []file
	// updates are the paths that may be replaced without Force.
	updates map[string]bool
	record  record
	routes  []route
	patches []patch
	// mountsFixed is set when a pod from an earlier run may be serving.
	mountsFixed bool
	// madePeerKey is set when this is the first node of a group.
	madePeerKey bool
	// sidecarPath is the path at which kube-apiserver calls a sidecar.
	sidecarPath string

	// owner is nil when proxyOnly files cannot be given to Breakwater's user
	// now. Steps then begin with the commands that do it. So it is with
	// apiServerOwner and apiServerOnly files.
	owner, apiServerOwner *owner
}

// New plans a rollout from resolved options.
func New(o Options) (*Plan, error) {
	p := &Plan{options: o, updates: map[string]bool{}}
	plan := p.planNode
	if o.Form == Sidecar {
		plan = p.planSidecar
	}
	err := plan()
	if err != nil {
		return nil, err
	}
	if p.Steps, err = p.renderSteps(); err != nil {
		return nil, err
	}
	p.add(p.stepsFile(), []byte(p.Steps), everyone)
	return p, nil
}

func (p *Plan) path(name string) string { return filepath.Join(p.options.Dir, name) }

func (p *Plan) add(name string, data []byte, to audience) {
	p.files = append(p.files, file{p.path(name), data, to})
}

// update adds a file that an added webhook shares with those before it.
func (p *Plan) update(name string, data []byte, to audience) {
	p.add(name, data, to)
	p.updates[p.path(name)] = p.options.Add
}

func (p *Plan) warn(format string, args ...any) {
	p.Warnings = append(p.Warnings, fmt.Sprintf(format, args...))
}

// addManifest adds a file from deploy/, filled in.
func (p *Plan) addManifest(name, source string, oldNew ...string) error {
	text, err := fillIn(source, oldNew...)
	p.add(name, []byte(text), everyone)
	return err
}

// fillIn returns a file from deploy/ with each old text replaced by the new one
// after it. A text that is not there is an error: left unnoticed, it would ship
// an example value.
func fillIn(source string, oldNew ...string) (string, error) {
	data, err := deploy.Files.ReadFile(source)
	if err != nil {
		return "", err
	}
	for i := 0; i < len(oldNew); i += 2 {
		if !strings.Contains(string(data), oldNew[i]) {
			return "", fmt.Errorf("deploy/%s lacks %q, which init fills in", source, oldNew[i])
		}
	}
	return strings.NewReplacer(oldNew...).Replace(string(data)), nil
}

// fillInUpTo is fillIn for a file whose end, after marker, init writes itself.
func fillInUpTo(source, marker string, oldNew ...string) (string, error) {
	text, err := fillIn(source, append(oldNew, marker, marker)...)
	head, _, _ := strings.Cut(text, marker)
	return head + marker, err
}

// show keeps a path from acting on the terminal that it is printed to.
func show(path string) string {
	if plain(path) {
		return path
	}
	return strconv.Quote(path)
}
