package ship

import (
	"debug/elf"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/breakwater/breakwater/test/internal/tools"
)

// These run on clones, so they test what is committed.
func TestRelease(t *testing.T) {
	t.Parallel()
	const version = "v0.0.1-test"
	first, second, unpacked, prefix := t.TempDir(), t.TempDir(), t.TempDir(), t.TempDir()
	run(t, first, "git", "clone", "--quiet", inCheckout(t, "."), ".")
	run(t, first, "make", "dist", "install", "VERSION="+version, "PREFIX="+prefix)
	run(t, first+"/dist", "sha256sum", "--check", "--strict", "SHA256SUMS")
	sums := read(t, first+"/dist/SHA256SUMS")

	// Another folder, time, zone and umask, and a stray key.
	run(t, second, "sh", "-c", `umask 077 && git clone --quiet "$1" . && echo secret > deploy/stray.key && TZ=JST-9 make dist VERSION=`+version, "sh", first)
	if again := read(t, second+"/dist/SHA256SUMS"); again != sums {
		t.Errorf("two builds differ:\n%s%s", sums, again)
	}

	for arch, machine := range map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64} {
		name := "breakwater_" + version + "_linux_" + arch
		if !strings.Contains(sums, name+".tar.gz") {
			t.Errorf("%s has no checksum", name)
		}
		run(t, unpacked, "tar", "-xzf", first+"/dist/"+name+".tar.gz")
		for _, file := range []string{"docs/rollout.md", "deploy/monitoring/alerts.yaml", "completions/breakwater.bash"} {
			get(os.Stat(filepath.Join(unpacked, name, file)))(t)
		}
		binary := get(elf.Open(filepath.Join(unpacked, name, "breakwater")))(t)
		if binary.Machine != machine || binary.Section(".interp") != nil {
			t.Errorf("%s is not a static binary for %v", name, machine)
		}
		check(t, binary.Close())
	}
	check(t, os.RemoveAll(first))
	check(t, os.RemoveAll(second))

	for name, binary := range map[string]string{
		"from the archive": filepath.Join(unpacked, "breakwater_"+version+"_linux_"+runtime.GOARCH, "breakwater"),
		"installed":        filepath.Join(prefix, "bin", "breakwater"),
	} {
		t.Run(name, func(t *testing.T) {
			if out := run(t, prefix, binary, "version"); !strings.Contains(out, version) {
				t.Errorf("version is %q", out)
			}
			n := newNodeWith(t, binary)
			if !strings.Contains(read(t, n.path("breakwater-pod.yaml")), "localhost/breakwater:"+version) {
				t.Error("the pod does not name this version's image")
			}
			n.enforce(t)
			process := get(tools.Start(t.TempDir(), binary, "serve", "--config", n.config))(t)
			defer process.Kill()
			check(t, process.Await(t.Context(), answers("http://"+n.admin+"/readyz")))
			n.expectProtection(t)
		})
	}

	t.Run("completions", func(t *testing.T) {
		if out := run(t, prefix, "bash", "-c", "source share/bash-completion/completions/breakwater && complete -p breakwater"); !strings.Contains(out, "__start_breakwater") {
			t.Errorf("bash has %q", out)
		}
		for file, want := range map[string]string{"zsh/site-functions/_breakwater": "#compdef breakwater", "fish/vendor_completions.d/breakwater.fish": "complete -c breakwater"} {
			if !strings.Contains(read(t, filepath.Join(prefix, "share", file)), want) {
				t.Errorf("%s lacks %q", file, want)
			}
		}
		if out := run(t, prefix, prefix+"/bin/breakwater", "__complete", "init", "--form", ""); !strings.Contains(out, "systemd\n") {
			t.Errorf("--form completes to %q", out)
		}
	})
}
