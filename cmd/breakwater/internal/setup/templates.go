package setup

import (
	"bytes"
	"cmp"
	"embed"
	"slices"
	"text/template"

	"al.essio.dev/pkg/shellescape"

	"github.com/breakwater/breakwater/cmd/breakwater/internal/distro"
)

//go:embed templates
var templates embed.FS

// render fills in a template. Our folders and flags are plain text. Any other name goes
// through sh, which makes it one word of a shell command, on one line and with no escape code.
func (p *Plan) render(name string, data any) []byte {
	var text bytes.Buffer
	steps := 0
	all := template.Must(template.New("").Funcs(template.FuncMap{
		"sh":        func(text string) string { return shellescape.Quote(shellescape.StripUnsafe(text)) },
		"step":      func() int { steps++; return steps },
		"writes":    func(name string) bool { return dataOf(p.files, name) != nil },
		"distro":    func() distro.Distribution { return p.Distro },
		"flagsFile": func() string { return cmp.Or(p.APIServer, p.Distro.FlagsFile, "FILE_OF_ITS_FLAGS") },
		"image":     p.image, "user": p.user, "seen": p.seen, "ofKind": p.ofKind, "mustAsk": p.mustAsk, "url": urlOf,
	}).ParseFS(templates, "templates/*"))
	err := all.ExecuteTemplate(&text, name, data)
	return p.encoded(text.Bytes(), err)
}

func (p *Plan) addSteps() error {
	for _, f := range p.Flags {
		if _, known := p.Before[f.Name]; p.Server != nil && !known && f.Value != shortTTL.String() {
			p.ByHand = append(p.ByHand, f.Name)
		}
	}
	if p.changesForm() {
		p.notice("%s", p.render("other-form", p))
	}
	p.replace(stepsFile, p.render("node.txt", p), everyone)
	return nil
}

// Steps is the way forward and the way back.
func (p *Plan) Steps() string { return string(p.read(stepsFile)) }

// NeedsSteps reports whether any of the changed paths takes more than Breakwater's own reload.
func (p *Plan) NeedsSteps(changed []string) bool {
	return slices.ContainsFunc(changed, func(path string) bool { return p.inProxy(path) == path && path != p.path(stepsFile) })
}
