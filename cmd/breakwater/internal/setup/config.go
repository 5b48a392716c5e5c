package setup

import (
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

// The example values in the files under deploy/, which are also the defaults.
const (
	DefaultListen = "127.0.0.1:9440"
	DefaultAdmin  = "127.0.0.1:9441"
	exampleState  = "/var/lib/breakwater"
)

const emptyConfig = `# ` + "`breakwater check --config FILE`" + ` prints every setting in effect.
apiVersion: breakwater/v1
listen:
admin:
state:
`

// source is the file that the config comes from.
func (p *Plan) source() string { return cmp.Or(p.options.Config, p.path(configFile)) }

// fromGit reports whether that is another than the installed one, and so has the last word.
func (p *Plan) fromGit() bool { return p.source() != p.path(configFile) }

// settleConfig makes the config that this node runs.
func (p *Plan) settleConfig() error {
	o := p.options
	text, err := userfile.Read(p.source(), userfile.Settings)
	if errors.Is(err, fs.ErrNotExist) && o.Config == "" {
		if o.Add {
			return UsageError{fmt.Errorf("--add: %s holds no static pod or systemd service from an earlier init", o.Dir)}
		} else if o.Kubeconfig+o.WebhookConfig == "" {
			return UsageError{errors.New("give --config, or name the webhook with --from-kubeconfig or --from-webhook-config")}
		}
		text = []byte(emptyConfig)
	} else if err != nil {
		return err
	}
	// The operator's own text gives the lines to show, but may need the node's part to be valid.
	_, asWritten := config.Parse(p.source(), text)
	if p.document, err = parseDocument(p.source(), text); err != nil {
		return cmp.Or(asWritten, err)
	}
	if err := inOrder(p.fillFromNode, p.addKubeconfigEntry, p.addRegistrations, p.editEntries, p.settlePeers, p.claimOriginals); err != nil {
		return err
	}
	if err := p.parse(); err != nil && string(text) != emptyConfig {
		return cmp.Or(asWritten, err)
	}
	return inOrder(p.parse, p.vetAddresses, p.settleKinds, p.fitCallers, p.parse)
}

func (p *Plan) parse() error {
	text, err := p.document.bytes()
	if err == nil {
		p.config, err = config.Parse(p.path(configFile), text)
	}
	return err
}

// fillFromNode gives each setting that the config leaves out its flag's value, or
// else the value that the node has, or else the default.
func (p *Plan) fillFromNode() error {
	o, d, has := p.options, p.document, cmp.Or(p.installed, new(config.Config))
	text := func(address netip.AddrPort) string {
		given, _ := address.MarshalText() // It cannot fail, and is empty for a flag that was not given.
		return string(given)
	}
	state := p.path("state")
	if p.fromGit() && o.Dir == DefaultDir {
		state = exampleState
	}
	socket := d.get("state.dir") + "/admin.sock"
	for _, s := range []struct{ key, flag, given, fallback string }{
		{"listen.address", "--listen", text(o.Listen), cmp.Or(has.Listen.Address, DefaultListen)},
		{"admin.address", "--admin-listen", text(o.Admin), cmp.Or(has.Admin.Address, DefaultAdmin)},
		{"state.dir", "--state-dir", o.StateDir, cmp.Or(has.State.Dir, state)},
	} {
		if p.fromGit() && s.given != "" && d.has(s.key) && d.get(s.key) != s.given {
			return UsageError{fmt.Errorf("%s differs from %s in %s; leave one of them out", s.flag, s.key, show(o.Config))}
		}
		// An installed config with no state.dir is one whose operator wants none.
		if s.key != "state.dir" || s.given != "" || p.fromGit() || p.installed == nil {
			d.set(s.key, cmp.Or(s.given, d.get(s.key), s.fallback))
		}
	}
	if d.has("state.dir") && (!d.has("admin.socket") || d.get("admin.socket") == socket) {
		d.set("admin.socket", d.get("state.dir")+"/admin.sock")
	}
	for _, tls := range [][2]string{{"certFile", "serving.crt"}, {"keyFile", "serving.key"}, {"clientCAFile", "ca.crt"}} {
		key := "listen.tls." + tls[0]
		d.fill(key, tls[1])
		if file := d.get(key); file != tls[1] && file != p.path(proxyDir+tls[1]) {
			return fmt.Errorf("%s: leave %s out; init makes each node's certificates, and gives kube-apiserver their CA", show(p.source()), key)
		}
	}
	return p.fillDelay()
}

// fillDelay has the pod outlast kube-apiserver when the node shuts down. systemd
// holds the ports through a restart and stops kube-apiserver first, so it needs none.
func (p *Plan) fillDelay() error {
	const margin = 5 * time.Second
	if p.formerly.Form != "" && p.formerly.Form != p.Form() && !p.fromGit() {
		p.document.remove("shutdown", "delay")
	}
	if p.Form() == Systemd {
		p.document.fill("shutdown.delay", "0s")
	} else if p.server != nil {
		theirs, err := p.server.Duration("shutdown-delay-duration", 0)
		if theirs > 0 {
			p.document.fill("shutdown.delay", (theirs + margin).String())
		}
		return err
	}
	return nil
}

func (p *Plan) vetAddresses() error {
	listen, listenErr := netip.ParseAddrPort(p.config.Listen.Address)
	admin, adminErr := p.admin()
	switch {
	case listenErr != nil || !listen.Addr().IsLoopback():
		return fmt.Errorf("listen.address (--listen) %q is not on loopback; each node's kube-apiserver uses the Breakwater beside it, at an IP:PORT", p.config.Listen.Address)
	case adminErr != nil:
		return fmt.Errorf("admin.address (--admin-listen) %q is not IP:PORT or :PORT", p.config.Admin.Address)
	case listen.Port() < 1024 || admin.Port() < 1024:
		return errors.New("--listen and --admin-listen need ports from 1024 up, since Breakwater runs with no privileges")
	case p.installed != nil && p.installed.Listen.Address != p.config.Listen.Address && !p.options.Force:
		return fmt.Errorf("kube-apiserver may be calling %s, so a new listen.address takes a restart of both; if that is meant, give --force", p.installed.Listen.Address)
	case listen.Addr().Zone()+admin.Addr().Zone() != "":
		return errors.New("--listen and --admin-listen take no IPv6 zone")
	}
	return nil
}

// listen is valid once vetAddresses has passed, and zero for a config that it would refuse.
func (p *Plan) listen() netip.AddrPort {
	address, _ := netip.ParseAddrPort(p.config.Listen.Address)
	return address
}

func (p *Plan) admin() (netip.AddrPort, error) {
	host, port, _ := net.SplitHostPort(p.config.Admin.Address) // The config is valid.
	return netip.ParseAddrPort(net.JoinHostPort(cmp.Or(host, "::"), port))
}

// addConfig comes last, so that a running Breakwater finds every file that it names.
func (p *Plan) addConfig() error {
	text, err := p.document.bytes()
	p.replace(configFile, text, everyone)
	return err
}

// vetReplacement keeps --config from undoing what was done on the node, such as a
// refuse rule made in an emergency, and from dropping a webhook that is still called.
func (p *Plan) vetReplacement(edited bool) error {
	if p.installed == nil || p.options.Force {
		return nil
	}
	for _, w := range p.installed.Webhooks {
		if !slices.ContainsFunc(p.config.Webhooks, func(kept config.Webhook) bool { return kept.Name == w.Name }) {
			return fmt.Errorf("nothing was written, since %s drops the webhook %s; point kube-apiserver away from it first, and then give --force", show(p.source()), w.Name)
		}
	}
	if keys := config.Diff(p.installed, p.config); edited && len(keys) > 0 {
		return fmt.Errorf("nothing was written, since %s may have been edited by hand, and differs in %v; carry that over to %s, or replace it with --force", p.path(configFile), keys, show(p.source()))
	}
	return nil
}

// Portable returns the config without what belongs to this node, for --config on every node.
func (p *Plan) Portable() ([]byte, error) {
	d := p.document
	for _, named := range p.namedFiles() {
		if source := p.record.Sources[named.in.get(named.key)]; source != "" {
			named.in.set(named.key, source)
		}
	}
	if _, port, err := net.SplitHostPort(d.get("peers.address")); err == nil {
		d.set("peers.address", ":"+port)
	}
	if admin, err := p.admin(); err == nil && admin.Addr().IsGlobalUnicast() {
		d.remove("admin", "address")
	}
	return d.bytes()
}
