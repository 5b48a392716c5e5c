package cli

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/breakwater/breakwater/test/internal/harness"
)

// An input is one file that one command reads.
type input struct {
	// command runs in a folder of inputFiles. "< NAME" gives it standard input.
	command, file string
	limitMiB      int
	// says is in the output of a run that has understood the file.
	says string
}

// inputs are those of the commands that end by themselves.
func inputs() []input {
	const (
		doctor = "doctor --config config.yaml"
		setup  = "init --out out --from-kubeconfig hook.kubeconfig"
		inject = "inject --service gate --image b --tls-secret s --overrides overrides.yaml < chart.yaml"
	)
	all := []input{
		{"check --config config.yaml", "config.yaml", 1, "user: andré"},
		{doctor, "config.yaml", 1, "exit 0"},
		{doctor + " --webhook a --token-stdin < user.token", "user.token", 1, "alice"},
		{doctor + " --apiserver-manifest apiserver.args", "apiserver.args", 4, "names no token or authorization webhook"},
		{doctor + " --breakwater-manifest own.service", "own.service", 4, "run by DIR/own.service"},
		{doctor + " --webhook-config admission.yaml", "admission.yaml", 32, "policy.example.com"},
		{"explain --config config.yaml --user alice", "config.yaml", 1, "DIR/admin.sock"},
		{"explain --config config.yaml --token-stdin < user.token", "user.token", 1, "DIR/admin.sock"},
		{"purge --config config.yaml --all", "config.yaml", 1, "DIR/admin.sock"},
		{"purge --config config.yaml --token-stdin < user.token", "user.token", 1, "DIR/admin.sock"},
		{setup, "hook.kubeconfig", 4, "exit 0"},
		{setup, "kube-ca.crt", 4, "exit 0"},
		{setup, "kube.token", 4, "exit 0"},
		{setup + " --peer-address 127.0.0.1:9442 --peer 127.0.0.2:9442 --peer-key peers.key", "peers.key", 1, "exit 0"},
		{"init --out out --config git.yaml", "git.yaml", 1, "exit 0"},
		{"init --out out --from-webhook-config admission.yaml", "admission.yaml", 32, "exit 0"},
		{inject, "chart.yaml", 32, "exit 0"},
		{inject, "overrides.yaml", 1, "exit 0"},
	}
	for file, named := range configuredFiles {
		all = append(all, input{"check --config config.yaml", file, named.limitMiB, "exit 0"}, input{doctor, file, named.limitMiB, "exit 0"})
	}
	return all
}

// runCapped allows half a GiB of memory and five seconds of CPU, which a loaded machine does not use up.
func runCapped(t *testing.T, dir, command string) harness.Result {
	t.Helper()
	program, err := harness.Binary()
	if err != nil {
		t.Fatal(err)
	}
	var stdout, stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), "sh", "-c", `ulimit -d 524288 && ulimit -t 5 && exec timeout 60 "$0" `+command, program)
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		t.Fatal(err)
	}
	return harness.Result{Code: cmd.ProcessState.ExitCode(), Stdout: stdout.String(), Stderr: stderr.String()}
}

func TestEveryInputHasALimit(t *testing.T) {
	t.Parallel()
	files, huge := inputFiles(t), filepath.Join(t.TempDir(), "huge.log")
	write(t, filepath.Dir(huge), harness.Files{"huge.log": []byte(strings.Repeat("a line of some log\n", 1<<16))})
	if err := os.Truncate(huge, 4<<30); err != nil {
		t.Fatal(err)
	}
	all := append(inputs(),
		input{"status --config config.yaml", "config.yaml", 1, ""},
		input{"serve --config config.yaml", "config.yaml", 1, ""},
		input{"serve --upstream-kubeconfig hook.kubeconfig --listen 127.0.0.1:0 --admin-listen 127.0.0.1:0", "hook.kubeconfig", 4, ""},
	)
	for file, named := range configuredFiles {
		all = append(all, input{"serve --config config.yaml", file, named.limitMiB, ""})
	}
	for _, in := range all {
		t.Run(in.command+"/"+in.file, func(t *testing.T) {
			name := in.file
			if strings.HasSuffix(in.command, "< "+in.file) {
				name = "standard input"
			}
			for _, target := range []string{"/dev/zero", huge} {
				dir := shortDir(t)
				write(t, dir, files)
				path := filepath.Join(dir, in.file)
				if err := errors.Join(os.Remove(path), os.Symlink(target, path)); err != nil {
					t.Fatal(err)
				}
				expect(t, runCapped(t, dir, in.command), 1, fmt.Sprintf("%s is larger than %d MiB", name, in.limitMiB))
			}
		})
	}
}

func TestEveryInputMayHaveAByteOrderMark(t *testing.T) {
	t.Parallel()
	files := inputFiles(t)
	took := regexp.MustCompile(`[0-9.]+(µs|ms|s)\b|\d{4}-\d\d-\d\dT[0-9:]+Z`)
	for _, in := range inputs() {
		t.Run(in.command+"/"+in.file, func(t *testing.T) {
			runWith := func(content []byte) string {
				dir := shortDir(t)
				write(t, dir, files)
				write(t, dir, harness.Files{in.file: content})
				got := runCapped(t, dir, in.command)
				output := took.ReplaceAllString(strings.ReplaceAll(got.Stdout+got.Stderr, dir, "DIR"), "TIME")
				return fmt.Sprint("exit ", got.Code, ": ", strings.Join(strings.Fields(output), " "))
			}
			want, marked := runWith(files[in.file]), "\ufeff"+string(files[in.file])
			if !strings.Contains(want, in.says) {
				t.Fatalf("no %q in: %s", in.says, want)
			}
			for encoding, content := range map[string][]byte{
				"UTF-8": []byte(marked), "UTF-16LE": inUTF16(marked, binary.LittleEndian), "UTF-16BE": inUTF16(marked, binary.BigEndian),
			} {
				if got := runWith(content); got != want {
					t.Errorf("in %s:\n got %s\nwant %s", encoding, got, want)
				}
			}
		})
	}
}

func inUTF16(text string, order binary.AppendByteOrder) []byte {
	var data []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		data = order.AppendUint16(data, unit)
	}
	return data
}
