package setup

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/breakwater/breakwater/config"
	"github.com/breakwater/breakwater/config/userfile"
)

const emptyConfig = "# `breakwater check --config FILE` prints every setting in effect.\n" +
	"apiVersion: breakwater/v1\nlisten:\nadmin:\nstate:\n"

// source is the file that the config comes from.
func (p *Plan) source() string { return cmp.Or(p.options.Config, p.path(configFile)) }

// fromGit reports whether that is another than the installed one, and so has the last word.
func (p *Plan) fromGit() bool { return p.source() != p.path(configFile) }

// settleConfig makes the config that this node runs.
func (p *Plan) settleConfig() error {
	o := p.options
	if installed, err := config.Load(p.path(configFile)); err == nil { // --config is also the way out of a broken one.
		p.installed = *installed
	}
	var asWritten error
	switch text, err := userfile.Read(p.source(), userfile.Settings); {
	case err == nil:
		// The operator's own text gives the lines to show, but may need the node's part to be valid.
		_, asWritten = config.Parse(p.source(), text)
		if p.document, err = parseDocument(p.source(), text); err != nil {
			return cmp.Or(asWritten, err)
		}
	case o.Config != "" || !errors.Is(err, fs.ErrNotExist):
		return err
	case o.Add:
		return usagef("--add: %s holds no static pod or systemd service from an earlier init", o.Dir)
	case o.Kubeconfig+o.WebhookConfig == "":
		return usagef("give --config, or name the webhook with --from-kubeconfig or --from-webhook-config")
	default:
		p.document, _ = parseDocument("", []byte(emptyConfig)) // It is valid.
	}
	mergesFirst(p.document.node.Node)
	if err := p.run(p.fillFromNode, p.fillDelay, p.addKubeconfigEntry, p.addRegistrations, p.editEntries, p.settlePeers); err != nil {
		return err
	}
	p.eachFile(p.claimOriginal)
	if err := p.parse(); err != nil {
		return cmp.Or(asWritten, err)
	}
	return p.run(p.vetAddresses, p.fitCallers, p.parse)
}

func (p *Plan) parse() (err error) {
	p.Config, err = config.Parse(p.path(configFile), p.encoded(p.document.bytes()))
	return err
}

// fillFromNode gives each setting that the config leaves out its flag's value, or
// else the value that the node has, or else the default.
func (p *Plan) fillFromNode() error {
	o, d, has := p.options, p.document, p.installed
	state := p.path("state")
	if p.fromGit() && o.Dir == DefaultDir {
		state = defaultState
	} else if !p.fromGit() && has.File != "" {
		state = "" // An installed config with no state.dir is one whose operator wants none.
	}
	socket := d.get("state.dir") + "/admin.sock"
	for _, s := range []struct{ key, flag, given, fallback string }{
		{"listen.address", "--listen", string(o.Listen.AppendTo(nil)), cmp.Or(has.Listen.Address, DefaultListen)},
		{"admin.address", "--admin-listen", string(o.Admin.AppendTo(nil)), cmp.Or(has.Admin.Address, DefaultAdmin)},
		{"state.dir", "--state-dir", o.StateDir, cmp.Or(has.State.Dir, state)},
	} {
		if p.fromGit() && s.given != "" && d.has(s.key) && d.get(s.key) != s.given {
			return usagef("%s differs from %s in %s; leave one of them out", s.flag, s.key, show(o.Config))
		}
		d.set(s.key, cmp.Or(s.given, d.get(s.key), s.fallback))
	}
	if d.has("state.dir") && (!d.has("admin.socket") || d.get("admin.socket") == socket) {
		d.set("admin.socket", d.get("state.dir")+"/admin.sock")
	}
	for _, tls := range [][2]string{{"certFile", "serving.crt"}, {"keyFile", "serving.key"}, {"clientCAFile", "ca.crt"}} {
		key := "listen.tls." + tls[0]
		d.fill(key, tls[1])
		if file := d.get(key); file != "" && file != tls[1] && file != p.path(proxyDir+tls[1]) {
			return fmt.Errorf("%s: leave %s out; init makes each node's certificates, and gives kube-apiserver their CA", show(p.source()), key)
		}
	}
	return nil
}

// fillDelay has the pod outlast kube-apiserver when the node shuts down. systemd
// holds the ports through a restart and stops kube-apiserver first, so it needs none.
func (p *Plan) fillDelay() error {
	const margin = 5 * time.Second
	if p.changesForm() && !p.fromGit() {
		p.document.remove("shutdown", "delay")
	}
	if p.Form == Systemd {
		p.document.fill("shutdown.delay", "0s")
	} else if p.Server != nil {
		theirs, err := p.Server.Duration("shutdown-delay-duration", 0)
		if theirs > 0 {
			p.document.fill("shutdown.delay", (theirs + margin).String())
		}
		return err
	}
	return nil
}

func (p *Plan) vetAddresses() error {
	listen, admin, before := addrPort(p.Config.Listen.Address), addrPort(p.Config.Admin.Address), p.installed.Listen.Address
	switch {
	case !listen.Addr().IsLoopback():
		return fmt.Errorf("listen.address (--listen) %q is not on loopback; each node's kube-apiserver uses the Breakwater beside it, at an IP:PORT", p.Config.Listen.Address)
	case !admin.IsValid():
		return fmt.Errorf("admin.address (--admin-listen) %q is not IP:PORT or :PORT", p.Config.Admin.Address)
	case listen.Port() < 1024 || admin.Port() < 1024:
		return errors.New("--listen and --admin-listen need ports from 1024 up, since Breakwater runs with no privileges")
	case before != "" && before != p.Config.Listen.Address && !p.options.Force:
		return fmt.Errorf("kube-apiserver may be calling %s, so a new listen.address takes a restart of both; if that is meant, give --force", before)
	case listen.Addr().Zone()+admin.Addr().Zone() != "":
		return errors.New("--listen and --admin-listen take no IPv6 zone")
	}
	return nil
}

// addrPort is zero for anything but IP:PORT and :PORT.
func addrPort(address string) netip.AddrPort {
	host, port, _ := net.SplitHostPort(address)
	parsed, _ := netip.ParseAddrPort(net.JoinHostPort(cmp.Or(host, "::"), port))
	return parsed
}

// addConfig comes last, so that a running Breakwater finds every file that it names.
func (p *Plan) addConfig() error {
	p.Version = recordVersion // The folder is now this release's, whichever wrote it.
	have, text := p.read(configFile), p.encoded(p.document.bytes())
	edited := have != nil && digest(have) != p.Written[configFile]
	if p.fromGit() || !edited { // If not, its edits stay, and are still unknown to Git.
		p.noted[configFile] = digest(text)
	}
	if p.fromGit() && edited && !bytes.Equal(have, text) {
		p.replace(configFile+".old", have, everyone)
	}
	p.replace(configFile, text, everyone)
	if !p.fromGit() || p.installed.File == "" || p.options.Force {
		return nil
	}
	// Git may not undo what was done on the node, such as a refuse rule made in an
	// emergency, nor drop a webhook that is still called.
	for _, w := range p.installed.Webhooks {
		if !slices.ContainsFunc(p.Config.Webhooks, func(kept config.Webhook) bool { return kept.Name == w.Name }) {
			return fmt.Errorf("nothing was written, since %s drops the webhook %s; point kube-apiserver away from it first, and then give --force", show(p.source()), w.Name)
		}
	}
	if keys := config.Diff(&p.installed, p.Config); edited && len(keys) > 0 {
		return fmt.Errorf("nothing was written, since %s may have been edited by hand, and differs in %v; carry that over to %s, or replace it with --force", p.path(configFile), keys, show(p.source()))
	}
	return nil
}

// Portable returns the config without what belongs to this node, for --config on every node.
func (p *Plan) Portable() ([]byte, error) {
	d := p.document
	p.eachFile(func(in section, key, _ string) {
		in.set(key, cmp.Or(p.Sources[in.get(key)], in.get(key)))
	})
	if _, port, err := net.SplitHostPort(d.get("peers.address")); err == nil {
		d.set("peers.address", ":"+port)
	}
	if addrPort(p.Config.Admin.Address).Addr().IsGlobalUnicast() {
		d.remove("admin", "address")
	}
	return d.bytes()
}
