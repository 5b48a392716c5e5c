package setup

import (
	"embed"
	"strings"
	"text/template"
)

//go:embed steps
var steps embed.FS

// gift is a file that init could not give to its reader.
type gift struct{ Owner, Path string }

// stepsView is what the templates in steps/ may use.
type stepsView struct {
	Options
	HasWebhook, MadePeerKey bool
	Config, StepsFile       string
	// Flags are kube-apiserver's, and Seen is the folder apiserver/ as it sees it.
	Flags                []flag
	Seen, SeenKubeconfig string
	Routes               []route
	URL                  string
	Patches              []patch
	// Backup, KubeadmFile and DropIn are files in Dir.
	Backup, KubeadmFile, DropIn string
	// FlagsFile is what doctor --apiserver-manifest takes.
	FlagsFile   string
	Unowned     []gift
	SidecarPath string
}

func (p *Plan) stepsFile() string {
	if !p.options.hasWebhook() {
		return "STEPS-peers.txt"
	}
	return p.options.ownName("STEPS", ".txt")
}

func (p *Plan) renderSteps() (string, error) {
	o := p.options
	number := 0
	templates, err := template.New("").Funcs(template.FuncMap{
		"show": show,
		"step": func() int { number++; return number },
	}).ParseFS(steps, "steps/*")
	if err != nil {
		return "", err
	}
	view := stepsView{
		Options: o, HasWebhook: o.hasWebhook(), MadePeerKey: p.madePeerKey, Config: o.configFile(), StepsFile: p.stepsFile(),
		Flags: o.flags(), Seen: o.apiServerDir(), SeenKubeconfig: o.apiServerKubeconfig(), Routes: p.routes, Patches: p.patches,
		Backup: o.ownName("kube-apiserver", ".before"), KubeadmFile: o.ownName("kubeadm", ".yaml"), DropIn: o.dropIn(),
		Unowned: p.unowned(), SidecarPath: p.sidecarPath,
		FlagsFile: map[Distribution]string{
			Kubeadm: "/etc/kubernetes/manifests/kube-apiserver.yaml",
			K3s:     "/etc/rancher/k3s/config.yaml",
			RKE2:    "/etc/rancher/rke2/config.yaml",
			Charmed: "/var/snap/kube-apiserver/current/args",
			Other:   "FILE_OF_ITS_FLAGS",
		}[o.Distribution],
	}
	if len(p.routes) > 0 {
		view.URL = o.url(p.routes[0])
	}
	name := "node.txt"
	if o.Form == Sidecar {
		name = "sidecar.txt"
	}
	var text strings.Builder
	err = templates.ExecuteTemplate(&text, name, view)
	return text.String(), err
}

func (p *Plan) unowned() (gifts []gift) {
	o := p.options
	names := map[audience]string{proxyOnly: "65532:65532", apiServerOnly: o.KubeconfigOwner}
	if o.Form == Systemd {
		names[proxyOnly] = o.User + ":"
	}
	if p.owner == nil && !o.Add {
		gifts = append(gifts, gift{names[proxyOnly], o.StateDir})
	}
	for _, f := range p.files {
		if name := names[f.audience]; name != "" && p.ownerOf(f.audience) == nil {
			gifts = append(gifts, gift{name, f.path})
		}
	}
	return gifts
}
