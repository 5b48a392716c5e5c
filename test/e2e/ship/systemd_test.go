package ship

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/breakwater/breakwater/test/internal/fakehook"
	"github.com/breakwater/breakwater/test/internal/harness"
	"github.com/breakwater/breakwater/test/internal/tools"
)

const unitBinary = "/usr/local/bin/breakwater"

func settings(unit, key string) (values []string) {
	for _, match := range regexp.MustCompile(`(?m)^`+key+`=(.*)$`).FindAllStringSubmatch(unit, -1) {
		values = append(values, match[1])
	}
	return values
}

func TestSystemdAcceptsTheUnits(t *testing.T) {
	t.Parallel()
	n := newNode(t, "--form=systemd")
	for _, source := range []string{inCheckout(t, "deploy/systemd"), n.dir} {
		dir := t.TempDir()
		service := read(t, source+"/breakwater.service")
		check(t, harness.Files{
			// verify wants the programs to exist.
			"breakwater.service":         []byte(replace(t, service, unitBinary, get(harness.Binary())(t))),
			"breakwater.socket":          []byte(read(t, source+"/breakwater.socket")),
			"breakwater-refresh.service": []byte(replace(t, read(t, source+"/breakwater-refresh.service"), unitBinary, get(harness.Binary())(t))),
			"breakwater-refresh.timer":   []byte(read(t, source+"/breakwater-refresh.timer")),
		}.Write(dir))
		verify := exec.Command(get(tools.Find("systemd-analyze"))(t), "verify", dir+"/breakwater.service", dir+"/breakwater.socket",
			dir+"/breakwater-refresh.service", dir+"/breakwater-refresh.timer")
		// An unknown key is only a warning, so our units may not be mentioned at all.
		if out, err := verify.CombinedOutput(); err != nil || regexp.MustCompile(`breakwater(\.s|-refresh)`).Match(out) {
			t.Errorf("%s: %v\n%s", source, err, out)
		}
		if _, drain := drainOf(t, n.effectiveConfig(t)); get(time.ParseDuration(settings(service, "TimeoutStopSec")[0]))(t) <= drain {
			t.Errorf("%s: TimeoutStopSec would cut a drain of %v short", source, drain)
		}
	}
}

// manager plays systemd for the units that init wrote: it holds the sockets,
// runs ExecStart as User, and hears notifications.
type manager struct {
	dir, unit string
	command   []string
	sockets   []*os.File
	notify    *net.UnixConn
}

func newManager(t *testing.T, n *node) *manager {
	t.Helper()
	m := &manager{dir: openDir(t), unit: read(t, n.path("breakwater.service"))}
	// The checkout may be closed to the unit's user.
	run(t, m.dir, "install", get(harness.Binary())(t), "breakwater")
	m.command = strings.Fields(replace(t, settings(m.unit, "ExecStart")[0], unitBinary, m.dir+"/breakwater"))
	for _, address := range settings(read(t, n.path("breakwater.socket")), "ListenStream") {
		listener := get(net.Listen("tcp", address))(t)
		socket := get(listener.(*net.TCPListener).File())(t)
		check(t, listener.Close())
		t.Cleanup(func() { socket.Close() })
		m.sockets = append(m.sockets, socket)
	}
	m.notify = get(net.ListenUnixgram("unixgram", &net.UnixAddr{Name: m.dir + "/notify"}))(t)
	t.Cleanup(func() { m.notify.Close() })
	check(t, os.Chmod(m.dir+"/notify", 0o666))
	return m
}

func (m *manager) start(t *testing.T) *exec.Cmd {
	t.Helper()
	cmd := exec.Command("/bin/sh", append([]string{"-c", `LISTEN_PID=$$ exec "$@"`, "sh"}, m.command...)...)
	cmd.Dir, cmd.ExtraFiles = "/", m.sockets
	cmd.Env = append(settings(m.unit, "Environment"), "NOTIFY_SOCKET="+m.dir+"/notify", fmt.Sprint("LISTEN_FDS=", len(m.sockets)))
	if os.Geteuid() == 0 {
		account := get(user.Lookup(settings(m.unit, "User")[0]))(t)
		uid, gid := get(strconv.Atoi(account.Uid))(t), get(strconv.Atoi(account.Gid))(t)
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}}
	}
	log := get(os.CreateTemp(m.dir, "log"))(t)
	defer log.Close()
	cmd.Stderr = log
	check(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Kill() // It may have ended, and been waited for.
		_ = cmd.Wait()
		if t.Failed() {
			t.Logf("%s:\n%s", filepath.Base(log.Name()), read(t, log.Name()))
		}
	})
	m.await(t, "READY=1")
	return cmd
}

func (m *manager) await(t *testing.T, state string) {
	t.Helper()
	check(t, m.notify.SetReadDeadline(time.Now().Add(harness.Patience)))
	for message := make([]byte, 4096); ; {
		size, err := m.notify.Read(message)
		if err != nil {
			t.Fatalf("no %s: %v", state, err)
		}
		if strings.Contains(string(message[:size]), state) {
			return
		}
	}
}

// Not parallel: the drain gives a new connection only so long to send its
// request, and the other tests keep the CPUs busy compiling.
func TestRestartUnderAHeldSocketLosesNoRequest(t *testing.T) {
	n := newNode(t, "--form=systemd", "--user=nobody")
	n.enforce(t)
	// Slow enough that each restart finds calls in flight.
	n.hook.Set(func(call fakehook.Call) fakehook.Reply { return fakehook.Healthy(call).After(20 * time.Millisecond) })
	m := newManager(t, n)
	service := m.start(t)

	// Half of the callers share a connection, as kube-apiserver does. The rest
	// connect anew each time, so restarts also find handshakes in progress.
	shared, fresh := n.client(t), n.client(t)
	fresh.Transport.(*http.Transport).DisableKeepAlives = true
	var served atomic.Int64
	var done atomic.Bool
	var callers sync.WaitGroup
	defer callers.Wait()
	defer done.Store(true)
	for caller, client := range []*http.Client{shared, shared, shared, fresh, fresh, fresh} {
		callers.Go(func() {
			for i := 0; !done.Load(); i++ {
				name := fmt.Sprintf("user-%d-%d", caller, i)
				if reply, err := n.review(t, client, "good-"+name); err != nil || reply.User() != name {
					t.Errorf("%s: %v, %v", name, reply, err)
					return
				}
				served.Add(1)
			}
		})
	}
	progress := func() {
		goal := served.Load() + 30
		harness.Eventually(t, "more reviews are served", func() bool { return served.Load() >= goal || t.Failed() })
	}

	for range 5 {
		progress()
		check(t, service.Process.Signal(syscall.SIGTERM))
		m.await(t, "STOPPING=1")
		check(t, service.Wait())
		// No process is running now, and still a connection is not refused.
		check(t, get(net.Dial("tcp", n.listen))(t).Close())
		service = m.start(t)
	}
	progress()
	check(t, answers("http://"+n.admin+"/readyz")(t.Context()))
}
