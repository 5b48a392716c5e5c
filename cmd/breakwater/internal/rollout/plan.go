package rollout

import (
	"embed"
	"fmt"
	"io/fs"
	"path/filepath"
	"strconv"
	"strings"
	"text/template"

	"github.com/breakwater/breakwater/deploy"
)

//go:embed steps
var steps embed.FS

// audience decides a file's owner and mode.
type audience int

const (
	everyone audience = iota
	// rootOnly is for kube-apiserver's client key and the CA's key.
	rootOnly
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
	// Steps is the way forward and the way back. It is saved as STEPS.txt too.
	Steps    string
	Warnings []string

	options Options
	files   []file
	// owner is nil when proxyOnly files cannot be given to Breakwater's user
	// now. Steps then begin with the commands that do it.
	owner *owner
}

// New plans a rollout from resolved options.
func New(o Options) (*Plan, error) {
	hook, err := loadWebhook(o.Kubeconfig)
	if err != nil {
		return nil, err
	}
	p := &Plan{options: o}
	if o.Form == Sidecar {
		err = p.planSidecar(hook)
	} else {
		err = p.planNode(hook)
	}
	if err != nil {
		return nil, err
	}
	if p.Steps, err = p.renderSteps(); err != nil {
		return nil, err
	}
	p.add("STEPS.txt", []byte(p.Steps), everyone)
	return p, nil
}

func (p *Plan) add(name string, data []byte, to audience) {
	p.files = append(p.files, file{filepath.Join(p.options.Dir, name), data, to})
}

func (p *Plan) warn(format string, args ...any) {
	p.Warnings = append(p.Warnings, fmt.Sprintf(format, args...))
}

// addManifest adds a file from deploy/ with each old text replaced by the new
// one after it. A text that is not there is an error: left unnoticed, it would
// ship an example value.
func (p *Plan) addManifest(name, source string, oldNew ...string) error {
	data, err := deploy.Files.ReadFile(source)
	if err != nil {
		return err
	}
	for i := 0; i < len(oldNew); i += 2 {
		if !strings.Contains(string(data), oldNew[i]) {
			return fmt.Errorf("deploy/%s lacks %q, which init fills in", source, oldNew[i])
		}
	}
	p.add(name, []byte(strings.NewReplacer(oldNew...).Replace(string(data))), everyone)
	return nil
}

func (p *Plan) renderSteps() (string, error) {
	templates, err := template.New("").Funcs(template.FuncMap{"show": show}).ParseFS(steps, "steps/*")
	if err != nil {
		return "", err
	}
	view := struct {
		Options
		Config string
		// Unowned lists what is still to be given to Breakwater's user.
		Unowned []string
	}{Options: p.options, Config: p.options.Dir + "/proxy/breakwater.yaml"}
	if p.owner == nil {
		view.Unowned = append(view.Unowned, p.options.StateDir)
		for _, f := range p.files {
			if f.audience == proxyOnly {
				view.Unowned = append(view.Unowned, f.path)
			}
		}
	}
	var text strings.Builder
	err = templates.ExecuteTemplate(&text, string(p.options.Form)+".txt", view)
	return text.String(), err
}

// show keeps a path from acting on the terminal that it is printed to.
func show(path string) string {
	if plain(path) {
		return path
	}
	return strconv.Quote(path)
}
