package setup

import (
	"crypto/sha256"
	"crypto/tls"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// upstreamName names one of a webhook's files in proxy/.
func upstreamName(webhook, suffix string) string {
	if webhook == firstName {
		return "upstream" + suffix
	}
	return webhook + ".upstream" + suffix
}

func digest(data []byte) string { return fmt.Sprintf("%x", sha256.Sum256(data)) }

// addUpstream gives Breakwater a kubeconfig of its own, and notes it in entry.
// A file that the original names is used where it lies if Breakwater can read
// it there, so that a renewal needs nothing more. Any other is copied.
func (p *Plan) addUpstream(entry *recorded) (*webhook, error) {
	hook, err := loadWebhook(entry.Source, p.options.Form)
	if err != nil {
		return nil, err
	}
	if err := p.options.refuseLoop(entry.Source, hook.url); err != nil {
		return nil, err
	}
	if hook.user.Exec != nil && p.options.Form == StaticPod {
		return nil, fmt.Errorf("%s gets its credentials by running %q, and the image holds no other program; use a token or a client certificate, or --form systemd", show(entry.Source), hook.user.Exec.Command)
	}
	cluster, user := hook.cluster.DeepCopy(), hook.user.DeepCopy()
	if hook.url.Path == "" && !entry.Root {
		// With no path, the webhook would be sent ours, which it has never heard of.
		server := *hook.url
		server.Path = "/"
		cluster.Server = server.String()
	}
	type reference struct {
		path   *string
		suffix string
		inline *[]byte
	}
	cert, key := user.ClientCertificateData, user.ClientKeyData
	// A certificate and its key are both followed or both copied, or a renewal would part them.
	for _, group := range [][]reference{
		{{&cluster.CertificateAuthority, "-ca.crt", new([]byte)}},
		{{&user.ClientCertificate, "-client.crt", &cert}, {&user.ClientKey, "-client.key", &key}},
		{{&user.TokenFile, ".token", new([]byte)}},
	} {
		group = slices.DeleteFunc(group, func(ref reference) bool { return *ref.path == "" })
		copied := slices.ContainsFunc(group, func(ref reference) bool { return !p.canFollow(*ref.path) })
		for _, ref := range group {
			if *ref.inline, err = os.ReadFile(*ref.path); err != nil {
				return nil, fmt.Errorf("a file that the kubeconfig names: %w", err)
			} else if len(*ref.inline) == 0 {
				return nil, fmt.Errorf("%s, which the kubeconfig names, is empty", show(*ref.path))
			}
			if copied {
				// Even a certificate's file may hold its key too.
				*ref.path = upstreamName(entry.Name, ref.suffix)
				p.add("proxy/"+*ref.path, *ref.inline, proxyOnly)
			} else if p.options.Form == StaticPod && !p.mounted(*ref.path) {
				p.record.Mounts = append(p.record.Mounts, filepath.Dir(*ref.path))
			}
		}
	}
	if _, err := tls.X509KeyPair(cert, key); len(cert) > 0 && err != nil {
		return nil, fmt.Errorf("the client certificate of %s: %w", show(entry.Source), err)
	}
	kubeconfig, err := encodeKubeconfig("webhook", cluster, user)
	p.add("proxy/"+upstreamName(entry.Name, ".kubeconfig"), kubeconfig, proxyOnly)
	entry.Written = digest(kubeconfig)
	return hook, err
}

// canFollow reports whether Breakwater, as it will run, can read an original.
func (p *Plan) canFollow(path string) bool {
	target, err := filepath.EvalSymlinks(path)
	if err != nil || !p.canReach(path) || !p.canReach(target) {
		return false
	}
	if p.options.Form == Systemd {
		return hiddenByUnit(path) == "" && hiddenByUnit(target) == ""
	}
	if p.mounted(path) && p.mounted(target) {
		return true
	}
	// A pod that is serving would be sent to a file that it cannot see.
	dir := filepath.Dir(path)
	return !p.mountsFixed && within(target, dir) && p.canMount(dir)
}

func (p *Plan) mounted(path string) bool {
	return slices.ContainsFunc(p.record.Mounts, func(dir string) bool { return within(path, dir) })
}

// canMount keeps the pod out of any folder that holds something closed to it,
// such as the cluster's own keys.
func (p *Plan) canMount(dir string) bool {
	o := p.options
	if !plain(dir) || strings.Contains(dir, ":") || strings.Count(dir, "/") < 2 ||
		within(o.Dir, dir) || within(dir, o.Dir) || within(o.StateDir, dir) || within(dir, o.StateDir) {
		return false
	}
	return filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if info, err := entry.Info(); err != nil || !p.may(info, 0o4) || info.Mode()&(fs.ModeSocket|fs.ModeDevice|fs.ModeNamedPipe) != 0 {
			return fs.ErrPermission
		}
		return nil
	}) == nil
}

func (p *Plan) canReach(path string) bool {
	for need := fs.FileMode(0o4); path != "/"; path, need = filepath.Dir(path), 0o1 {
		if info, err := os.Stat(path); err != nil || !p.may(info, need) {
			return false
		}
	}
	return true
}

// may tests a permission bit for Breakwater's user, or for anyone if that is unknown.
func (p *Plan) may(info fs.FileInfo, bit fs.FileMode) bool {
	switch file := ownerOfFile(info); {
	case p.owner != nil && p.owner.uid == file.uid:
		bit <<= 6
	case p.owner != nil && p.owner.gid == file.gid:
		bit <<= 3
	}
	return info.Mode()&bit != 0
}
