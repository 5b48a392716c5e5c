package doctor

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/breakwater/breakwater/config"
	"github.com/breakwater/breakwater/proxy/upstream"
)

// findManifest looks for the pod or unit that serves this config: one that is
// installed, or else the one that init wrote beside it.
func findManifest(cfg *config.Config) string {
	beside := filepath.Dir(filepath.Dir(cfg.File))
	for _, file := range []string{
		"/etc/kubernetes/manifests/breakwater-pod.yaml",
		"/var/lib/rancher/rke2/agent/pod-manifests/breakwater-pod.yaml",
		"/var/lib/rancher/k3s/agent/pod-manifests/breakwater-pod.yaml",
		"/etc/systemd/system/breakwater.service",
		filepath.Join(beside, "breakwater-pod.yaml"),
		filepath.Join(beside, "breakwater.service"),
	} {
		if data, err := os.ReadFile(file); err == nil && cfg.File != "" &&
			slices.ContainsFunc(splitWords(string(data)), func(word string) bool { return word == cfg.File || word == "--config="+cfg.File }) {
			return file
		}
	}
	return ""
}

// examineOwnAccess judges the config's files as the user and the mounts that
// Breakwater runs with, since doctor itself is usually root on the host. It
// returns nil if it does not know them.
func examineOwnAccess(cfg *config.Config, manifest string, r reporter) *process {
	if manifest = cmp.Or(manifest, findManifest(cfg)); manifest == "" {
		return nil
	}
	p, err := readProcess(manifest, "breakwater")
	if err != nil {
		r.add(Fail, "access", err.Error(), "")
		return nil
	}
	// A manifest may mount the config's folder under another name.
	seenAs := func(file string) string {
		if inside, err := filepath.Rel(filepath.Dir(cfg.File), file); err == nil && filepath.IsLocal(inside) && p.flags["config"] != "" {
			return filepath.Join(filepath.Dir(p.flags["config"]), inside)
		}
		return file
	}
	sound := true
	try := func(file string, need permission, verb string) {
		_, err := p.locate(seenAs(file), need)
		// A file that is missing on the host too has been reported, and Breakwater makes its own folders.
		if _, onHost := os.Stat(file); err == nil || errors.Is(err, errNotOnHost) || errors.Is(onHost, fs.ErrNotExist) && (need == mayRead || errors.Is(err, fs.ErrNotExist)) {
			return
		}
		remedy := "keep it in " + filepath.Dir(cfg.File) + "; after a renewal, use breakwater init refresh and not cp"
		if closed, ok := errors.AsType[closedError](err); ok && closed.at == closed.name {
			remedy = fmt.Sprintf("chown %d %s", closed.user.uid, closed.at)
		} else if need != mayRead {
			remedy = "give Breakwater that folder in " + manifest
		}
		sound = false
		r.add(Fail, "access", fmt.Sprintf("run by %s, Breakwater could not %s a file: %v", manifest, verb, err), remedy)
	}
	for _, file := range filesRead(cfg) {
		try(file, mayRead, "read")
	}
	for _, dir := range foldersWritten(cfg) {
		try(dir, mayWrite|mayEnter, "write")
	}
	if sound {
		r.ok("access", "the user and mounts of %s reach every file", manifest)
	}
	return p
}

func filesRead(cfg *config.Config) []string {
	files := []string{cfg.File, cfg.Listen.TLS.CertFile, cfg.Listen.TLS.KeyFile, cfg.Listen.TLS.ClientCAFile, cfg.Peers.KeyFile}
	for _, w := range cfg.Webhooks {
		files = append(files, w.Canary.TokenFile, w.Callback.TokenFile)
		if client, err := upstream.New(w.Upstream, nil); err == nil {
			files = append(files, client.Files...)
			client.Close()
		}
	}
	return distinct(files)
}

func foldersWritten(cfg *config.Config) []string {
	dirs := []string{cfg.State.Dir}
	for _, file := range []string{cfg.Admin.Socket, cfg.Audit.File} {
		if filepath.IsAbs(file) {
			dirs = append(dirs, filepath.Dir(file))
		}
	}
	return distinct(dirs)
}

func distinct(names []string) []string {
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return name == "" })
}

// examineRoots warns when doctor trusts the webhook by roots that the pod lacks.
func (p *process) examineRoots(settings config.Upstream, client *upstream.Client, r reporter) {
	if p == nil || !client.UsesTLS() || settings.TLS.CAFile != "" {
		return
	}
	if _, err := p.hostPath(systemRoots); err == nil {
		return
	}
	if settings.Kubeconfig != "" {
		if e, err := newProcess().readEndpoint(settings.Kubeconfig); err != nil || e.cluster.InsecureSkipTLSVerify || len(e.cluster.CertificateAuthorityData) > 0 {
			return
		}
	}
	r.add(Warn, "tls", "the webhook is verified by this node's CA roots, but Breakwater's pod has only those of its image", "mount "+systemRoots+" in the pod, or name the webhook's CA")
}
