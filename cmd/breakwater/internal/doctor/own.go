package doctor

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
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

func needsOf(cfg *config.Config) []need {
	files := []string{cfg.File, cfg.Listen.TLS.CertFile, cfg.Listen.TLS.KeyFile, cfg.Listen.TLS.ClientCAFile, cfg.Peers.KeyFile}
	for _, w := range cfg.Webhooks {
		files = append(files, w.Canary.TokenFile, w.Callback.TokenFile)
		if client, err := upstream.New(w.Upstream, nil); err == nil {
			files = append(files, client.Files...)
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
	return slices.DeleteFunc(needs, func(n need) bool { return !filepath.IsAbs(n.path) }) // What is off has no path.
}

// familiesOf says why Breakwater needs each kind of socket that it does.
func familiesOf(cfg *config.Config) map[process.Family]string {
	families := map[process.Family]string{}
	addresses := []string{cfg.Listen.Address, cfg.Admin.Address, cfg.Peers.Address}
	for _, w := range cfg.Webhooks {
		if client, err := upstream.New(w.Upstream, nil); err == nil {
			addresses = append(append(addresses, client.Address()), w.Upstream.Replicas...)
			client.Close()
		}
	}
	for _, address := range slices.Concat(addresses, cfg.Peers.Join) {
		if strings.HasPrefix(address, "[") {
			families[process.IPv6] = address
		} else if address != "" {
			families[process.IPv4] = address
		}
	}
	if cfg.Admin.Socket != "" {
		families[process.Unix] = "admin.socket"
	}
	if host, _, err := net.SplitHostPort(cfg.Peers.Address); err == nil && listensEverywhere(host) {
		families[process.Netlink] = "peers.address with no IP address, since it lists this host's"
	}
	return families
}

// examineSandbox judges all that Breakwater opens by its own user, mounts and limits,
// since doctor itself is usually root on the host.
func (x exam) examineSandbox() {
	sound := x.own.File != ""
	fail := func(problem, remedy string) {
		sound = false
		if x.Manifest == "" && !strings.HasPrefix(x.own.File, "/proc/") {
			remedy += "; if it runs some other way, pass --breakwater-manifest with that file, or " + NoManifest
		}
		x.add(Fail, "access", fmt.Sprintf("run by %s, Breakwater could not %s", cmp.Or(x.own.File, "root"), problem), remedy)
	}
	for _, n := range needsOf(x.cfg) {
		// A manifest may mount the config's folder under another name.
		if inside, err := filepath.Rel(filepath.Dir(x.cfg.File), n.path); err == nil && filepath.IsLocal(inside) && x.own.Flags["config"] != "" {
			n.path = filepath.Join(filepath.Dir(x.own.Abs(x.own.Flags["config"])), inside)
		}
		_, err := x.own.Locate(n.path, n.access)
		problem := fmt.Sprintf("%s: %v", n.what, err)
		switch closed, isClosed := errors.AsType[process.ClosedError](err); {
		case err == nil, errors.Is(err, process.ErrNotOnHost):
		case isClosed:
			fail(problem, fmt.Sprintf("give user %d access to %s, or use another folder", closed.UID, closed.At))
		case errors.Is(err, process.ErrNoVolume):
			fail(problem, "make that folder, owned by Breakwater's user")
		case n.access == process.MayRead:
			fail(problem, "keep it in "+filepath.Dir(x.cfg.File)+"; after a renewal, use breakwater init refresh and not cp")
		default:
			fail(problem, "put it in a folder that Breakwater may write, such as its state folder, or add a writable mount, ReadWritePaths or RuntimeDirectory")
		}
	}
	families := familiesOf(x.cfg)
	for _, family := range slices.Sorted(maps.Keys(families)) {
		if !x.own.MayOpen(family) {
			fail(fmt.Sprintf("open an %s socket, which it needs for %s", family, families[family]), fmt.Sprintf("allow %s in RestrictAddressFamilies, with no PrivateNetwork", family))
		}
	}
	if sound {
		x.ok("access", "run by %s, Breakwater can open every file and socket", x.own.File)
	}
}

// memoryLimit is what Breakwater will work out for itself.
func (x exam) memoryLimit() memory.Limit {
	return cmp.Or(memory.Limit(x.own.GoMemoryLimit()), memory.OfContainer(x.own.MemoryMax), memory.OfProcess())
}

// examineMemory fails what would not fit even with no room left for anything else.
// examineFiles has warned of sizes that are merely too tight.
func (x exam) examineMemory() {
	most := memory.Limit(x.own.MemoryMax)
	if most == 0 {
		return
	}
	if x.memoryLimit() > most {
		x.add(Fail, "memory", fmt.Sprintf("GOMEMLIMIT is %s, but it is killed at %s", x.memoryLimit(), most),
			fmt.Sprintf("remove GOMEMLIMIT from %s, or lower it to %s", x.own.File, memory.OfContainer(x.own.MemoryMax)))
	}
	if len(most.Warnings(x.cfg.Webhooks)) > 0 {
		x.add(Fail, "memory", fmt.Sprintf("the sizes that are set cannot fit in the %s at which it is killed", most), "use auto, or give it more in "+x.own.File)
	}
}
