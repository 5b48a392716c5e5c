package setup

import (
	"cmp"
	"embed"
	"slices"
	"strings"
	"text/template"

	"al.essio.dev/pkg/shellescape"

	"github.com/breakwater/breakwater/cmd/breakwater/internal/distro"
)

//go:embed steps
var steps embed.FS

// stepsView is what the templates in steps/ may use. Dir, and each value of a flag, is
// plain text. Any other name goes through sh.
type stepsView struct {
	Choices
	Dir, Config, Image, User string
	Distro                   distro.Distribution
	// FlagsFile is what doctor --apiserver-manifest takes. Known is set if it was read.
	FlagsFile      string
	Known, MustAsk bool
	Flags          []flag
	// Seen is the folder apiserver/ as kube-apiserver sees it.
	Seen            string
	DropIns, ByHand []string
	Patches         []patch
	// Unregistered are the URLs of admission webhooks that have no patch.
	Unregistered               []string
	Kinds                      map[string]bool
	Pointed, Tmpfiles, Peers   bool
	NeedsCanary                bool
	Unowned                    []string
	SidecarPath, SidecarReview string
	SidecarTTL                 string
}

// sh makes text one word of a shell command, on one line and with no escape code.
func sh(text string) string { return shellescape.Quote(shellescape.StripUnsafe(text)) }

func (p *Plan) addSteps() error {
	number := 0
	templates, err := template.New("").Funcs(template.FuncMap{"sh": sh, "step": func() int { number++; return number }}).ParseFS(steps, "steps/*")
	if err != nil {
		return err
	}
	row := cmp.Or(p.options.Kind, distro.Authentication).Webhook()
	name, view := "sidecar.txt", stepsView{
		Choices: p.record.Choices, Dir: p.options.Dir, Image: p.image(),
		SidecarPath: p.sidecarPath, SidecarReview: string(row.Review), SidecarTTL: row.TTLFlag,
	}
	if p.Form() != Sidecar {
		name = "node.txt"
		p.describeNode(&view)
	}
	var text strings.Builder
	err = templates.ExecuteTemplate(&text, name, view)
	p.Steps = text.String()
	p.replace(stepsFile, []byte(p.Steps), everyone)
	return err
}

func (p *Plan) describeNode(v *stepsView) {
	v.Config, v.User, v.Distro, v.Flags, v.Seen = p.path(configFile), p.user(), p.distribution, p.flags, p.seen("")
	v.FlagsFile, v.Known = cmp.Or(p.record.APIServer, p.distribution.FlagsFile, "FILE_OF_ITS_FLAGS"), p.server != nil
	v.MustAsk, v.ByHand = p.mustAsk(), p.byHand
	for _, f := range p.flags {
		if _, known := p.record.Before[f.Name]; v.Known && !known && f.Value != shortTTL.String() {
			v.ByHand = append(v.ByHand, f.Name)
		}
	}
	v.Patches, v.Peers, v.Kinds = p.record.Patches, p.config.Peers.KeyFile != "", map[string]bool{}
	for _, f := range p.files {
		v.Pointed, v.Tmpfiles = v.Pointed || f.name == pointedFile, v.Tmpfiles || f.name == tmpfilesFile
		if p.distribution.Style == distro.DropIns && strings.HasPrefix(f.name, p.dropInPrefix()) {
			v.DropIns = append(v.DropIns, f.name)
		}
	}
	for _, w := range p.config.Webhooks {
		kind := p.record.Kinds[w.Name]
		v.Kinds[string(kind)] = true
		v.NeedsCanary = v.NeedsCanary || kind == distro.Authentication && w.Canary.TokenFile == ""
		if kind == distro.Admission && (len(v.Patches) == 0 || w.Upstream.Kubeconfig != "") {
			v.Unregistered = append(v.Unregistered, w.Name+": "+p.url(w.Path))
		}
	}
	if p.owner == nil {
		owner := map[Form]string{StaticPod: "65532:65532", Systemd: p.user() + ":"}[p.Form()]
		v.Unowned = append(v.Unowned, "find "+p.path(proxyDir)+" -type f ! -perm -004 -exec chown "+owner+" {} +")
		if len(p.writable) > 0 {
			v.Unowned = append(v.Unowned, strings.Join(slices.Concat([]string{"chown -R", owner}, p.writable), " "))
		}
	}
	if p.apiServerOwner == nil && p.record.KubeconfigOwner != "" {
		v.Unowned = append(v.Unowned, "chown "+p.record.KubeconfigOwner+" "+p.path("apiserver")+"/*")
	}
	if p.formerly.Form != "" && p.formerly.Form != p.Form() {
		p.notice("Both forms use the same ports. Unless you have, stop the old one before step 1:\n     %s", map[Form]string{
			StaticPod: "rm " + p.distribution.ManifestDir + "/" + podFile,
			Systemd:   "systemctl disable --now breakwater.socket breakwater.service",
		}[p.formerly.Form])
	}
}

// NeedsSteps reports whether any of the changed paths takes more than Breakwater's own reload.
func (p *Plan) NeedsSteps(changed []string) bool {
	return slices.ContainsFunc(changed, func(path string) bool { return p.inProxy(path) == path && path != p.path(stepsFile) })
}
