package setup

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/breakwater/breakwater/config"
)

const recordFile = "init.json"

// record is what a later run needs and the config does not say. A folder from
// an earlier release has none, which reads as an empty one.
type record struct {
	Form            Form         `json:"form"`
	Distribution    Distribution `json:"distribution"`
	KubeconfigOwner string       `json:"kubeconfigOwner,omitempty"`
	// Mounts are the folders of originals that the static pod can see.
	Mounts   []string   `json:"mounts,omitempty"`
	Webhooks []recorded `json:"webhooks"`
}

type recorded struct {
	Name string `json:"name"`
	Kind Kind   `json:"kind"`
	// Source is the original kubeconfig, if the webhook had one.
	Source string `json:"source,omitempty"`
	// Root is set for the webhook at "/", whose callers' paths are passed on.
	Root bool `json:"root,omitempty"`
	// Written is the SHA-256 of the copy as init last wrote it, to tell an edit by hand.
	Written string `json:"written,omitempty"`
	// Added is set for a webhook that came with --add.
	Added bool `json:"added,omitempty"`
}

func readRecord(dir string) (r record, err error) {
	path := filepath.Join(dir, recordFile)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return r, nil
	} else if err != nil {
		return r, err
	}
	if err := json.Unmarshal(data, &r); err != nil {
		return r, fmt.Errorf("%s is damaged (%w); remove it, and name each webhook's original again with breakwater init refresh --from-kubeconfig", show(path), err)
	}
	return r, nil
}

// startRecord also stops --force from dropping an added webhook: its reviews
// would then reach the one at "/".
func (p *Plan) startRecord() error {
	o := p.options
	earlier, err := readRecord(o.Dir)
	if o.Add {
		p.record = earlier
	}
	if _, err := os.Stat(o.configFile()); err == nil {
		p.record.Mounts, p.mountsFixed = earlier.Mounts, true
	}
	p.record.Form, p.record.Distribution, p.record.KubeconfigOwner = o.Form, o.Distribution, o.KubeconfigOwner
	if o.Add || !o.Force {
		return err
	}
	cfg, err := config.Load(o.configFile())
	if err != nil {
		return nil //nolint:nilerr // --force is also the way out of a broken config
	}
	for _, entry := range earlier.Webhooks {
		if entry.Added && slices.ContainsFunc(cfg.Webhooks, func(w config.Webhook) bool { return w.Name == entry.Name }) {
			return fmt.Errorf("--force would drop the added webhook %s; roll that back and take it out of %s first", entry.Name, o.configFile())
		}
	}
	if cfg.Peers.KeyFile != "" && len(o.Peers) == 0 {
		p.warn("the config no longer has peers, since --peer was not given")
	}
	return nil
}

func (p *Plan) addRecord() error {
	// Of two entries with one name, the later stands.
	var kept []recorded
	for _, entry := range p.record.Webhooks {
		entry.Added = entry.Added || p.options.Add && slices.ContainsFunc(p.routes, func(r route) bool { return r.Name == entry.Name })
		kept = append(slices.DeleteFunc(kept, func(old recorded) bool { return old.Name == entry.Name }), entry)
	}
	p.record.Webhooks = kept
	data, err := json.MarshalIndent(p.record, "", "  ")
	p.update(recordFile, append(data, '\n'), rootOnly)
	return err
}

var unitUser = regexp.MustCompile(`(?m)^User=(\S+)`)

// adopt takes the choices of an earlier run from its folder.
func (o *Options) adopt() error {
	if _, err := os.Stat(o.configFile()); errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s holds no static pod or systemd service from an earlier init", show(o.Dir))
	}
	cfg, err := config.Load(o.configFile())
	if err != nil {
		return err
	}
	earlier, err := readRecord(o.Dir)
	if err != nil {
		return err
	}
	if o.Listen, err = netip.ParseAddrPort(cfg.Listen.Address); err != nil {
		return fmt.Errorf("listen.address in %s is not the IP:PORT that init wrote", o.configFile())
	}
	o.Admin, _ = netip.ParseAddrPort(cfg.Admin.Address) // It serves only to catch a loop.
	o.Form, o.User = cmp.Or(earlier.Form, StaticPod), DefaultUser
	if unit, err := os.ReadFile(filepath.Join(o.Dir, "breakwater.service")); err == nil {
		o.Form = cmp.Or(earlier.Form, Systemd)
		if match := unitUser.FindSubmatch(unit); match != nil {
			o.User = string(match[1])
		}
	}
	o.Distribution = cmp.Or(o.Distribution, earlier.Distribution)
	o.KubeconfigOwner = cmp.Or(o.KubeconfigOwner, earlier.KubeconfigOwner)
	return nil
}

// vetCA makes sure that the running Breakwater would accept a certificate from ca.
func (p *Plan) vetCA(ca *authority) error {
	cfg, err := config.Load(p.options.configFile())
	if err != nil {
		return err
	}
	trusted, err := os.ReadFile(cfg.Listen.TLS.ClientCAFile)
	if err != nil || !bytes.Contains(onlyCertificates(trusted), onlyCertificates(ca.cert)) {
		return fmt.Errorf("listen.tls.clientCAFile in %s does not hold the CA in %s, so init cannot issue a certificate for kube-apiserver", cfg.File, p.path("ca"))
	}
	return nil
}
