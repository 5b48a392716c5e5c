package doctor

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/breakwater/breakwater/cmd/breakwater/internal/process"
	"github.com/breakwater/breakwater/config"
	"github.com/breakwater/breakwater/proxy/memory"
	"github.com/breakwater/breakwater/proxy/upstream"
)

// need is one thing that Breakwater does with a path.
type need struct {
	what, path string
	access     process.Access
}

// needsOf lists what Breakwater opens: its paths, and why it needs each kind of socket.
func needsOf(cfg *config.Config) ([]need, map[process.Family]string) {
	files := []string{cfg.File, cfg.Listen.TLS.CertFile, cfg.Listen.TLS.KeyFile, cfg.Listen.TLS.ClientCAFile, cfg.Peers.KeyFile}
	addresses := append([]string{cfg.Listen.Address, cfg.Admin.Address, cfg.Peers.Address}, cfg.Peers.Join...)
	for _, w := range cfg.Webhooks {
		files, addresses = append(files, w.Canary.TokenFile, w.Callback.TokenFile), append(addresses, w.Upstream.Replicas...)
		if client, err := upstream.New(w.Upstream, nil); err == nil {
			files, addresses = append(files, client.Files...), append(addresses, client.Address())
			client.Close()
		}
	}
	needs := []need{
		{"write state.dir", cfg.State.Dir, process.MayWrite | process.MayEnter},
		{"make admin.socket", filepath.Dir(cfg.Admin.Socket), process.MayWrite | process.MayEnter},
		{"write audit.file", cfg.Audit.File, process.MayWrite},
	}
	slices.Sort(files)
	for _, file := range slices.Compact(files) {
		if _, err := os.Stat(file); err == nil { // One that is missing for everyone has been reported.
			needs = append(needs, need{"read a file", file, process.MayRead})
		}
	}
	families := map[process.Family]string{process.Unix: cfg.Admin.Socket}
	for _, address := range addresses {
		if strings.HasPrefix(address, "[") {
			families[process.IPv6] = address
		} else if address != "" {
			families[process.IPv4] = address
		}
	}
	if host, _, err := net.SplitHostPort(cfg.Peers.Address); err == nil && listensEverywhere(host) {
		families[process.Netlink] = "peers.address with no IP address"
	}
	return slices.DeleteFunc(needs, func(n need) bool { return !filepath.IsAbs(n.path) }), families // What is off has no path.
}

// examineSandbox judges all that Breakwater opens by its own user, mounts and limits,
// since doctor itself is usually root on the host.
func (x exam) examineSandbox() {
	var problems []error
	needs, families := needsOf(x.cfg)
	for _, n := range needs {
		// A manifest may mount the config's folder under another name.
		if inside, err := filepath.Rel(filepath.Dir(x.cfg.File), n.path); err == nil && filepath.IsLocal(inside) && x.own.Flags["config"] != "" {
			n.path = filepath.Join(filepath.Dir(x.own.Abs(x.own.Flags["config"])), inside)
		}
		if _, err := x.own.Locate(n.path, n.access); err != nil && !errors.Is(err, process.ErrNotOnHost) {
			problems = append(problems, fmt.Errorf("%s: %w", n.what, err))
		}
	}
	for _, family := range x.own.Barred {
		if families[family] != "" {
			problems = append(problems, fmt.Errorf("open an %s socket, which it needs for %s; allow it in RestrictAddressFamilies, with no PrivateNetwork", family, families[family]))
		}
	}
	for _, problem := range problems {
		x.fail("access", fmt.Errorf("run by %s, Breakwater could not %w", cmp.Or(x.own.File, "root"), problem))
	}
	if len(problems) > 0 && x.Manifest == "" {
		x.add(Note, "access", "if it runs some other way, pass --breakwater-manifest with that file, or "+NoManifest, "")
	} else if len(problems) == 0 && x.own.File != "" {
		x.ok("access", "run by %s, Breakwater can open every file and socket", x.own.File)
	}
}

// memoryLimit is what the sizes in the config must fit: GOMEMLIMIT, unless it is killed sooner.
func (x exam) memoryLimit() memory.Limit {
	soft, hard := x.own.GoMemoryLimit(), x.own.MemoryMax
	if hard > 0 && soft > hard {
		soft = 0
	}
	return cmp.Or(memory.Limit(soft), memory.OfContainer(hard), memory.OfProcess())
}
