package harness

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"
)

// Patience bounds every wait. It is long because only a failure reaches it.
const Patience = 30 * time.Second

// ConfigName is the config file's name within Options.Dir.
const ConfigName = "breakwater.yaml"

// Options say how to run the binary.
type Options struct {
	// Binary, unless empty, is run in place of this checkout's.
	Binary string
	// Dir is the working directory. Start makes one if it is empty.
	Dir string
	// Config, unless empty, is written to ConfigName in Dir, and Files beside
	// it. It must log JSON at level info or below, since the addresses are
	// learnt from the log.
	Config string
	Files  Files
	// Args defaults to serving ConfigName in Dir.
	Args []string
	// Env is added to the environment.
	Env []string
	// TLS is how to reach a listener that has a certificate.
	TLS *tls.Config
}

// Process is a running `breakwater serve`.
type Process struct {
	Dir        string
	ConfigFile string
	// Address is where reviews go, and URL is the same with a scheme.
	Address  string
	URL      string
	AdminURL string
	// Client keeps connections open, and speaks HTTP/2 over TLS.
	Client *http.Client

	cmd    *exec.Cmd
	output output
	exited chan struct{}
}

// Launch starts the binary and returns once it is listening.
func Launch(options Options) (*Process, error) {
	binary, err := Binary()
	if err != nil {
		return nil, err
	}
	p := &Process{
		Dir:        options.Dir,
		ConfigFile: filepath.Join(options.Dir, ConfigName),
		Client:     NewClient(options.TLS),
		exited:     make(chan struct{}),
	}
	if err := options.Files.Write(p.Dir); err != nil {
		return nil, err
	}
	if options.Config != "" {
		if err := (Files{ConfigName: []byte(options.Config)}).Write(p.Dir); err != nil {
			return nil, err
		}
	}
	if options.Args == nil {
		options.Args = []string{"serve", "--config", p.ConfigFile}
	}
	p.cmd = exec.Command(cmp.Or(options.Binary, binary), options.Args...)
	p.cmd.Dir, p.cmd.Env = p.Dir, append(os.Environ(), options.Env...)
	p.cmd.Stdout, p.cmd.Stderr = &p.output, &p.output
	dieWithParent(p.cmd)
	if err := p.cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		_ = p.cmd.Wait() // Wait reports the exit code.
		close(p.exited)
	}()
	if err := p.learnAddresses(options.TLS != nil); err != nil {
		p.Kill()
		return nil, fmt.Errorf("%w; its output:\n%s", err, p.Output())
	}
	return p, nil
}

func (p *Process) learnAddresses(secure bool) error {
	if !Poll(Patience, func() bool { return p.Exited() || p.readServingLine() }) {
		return errors.New("breakwater did not start listening")
	}
	if p.Address == "" {
		return fmt.Errorf("breakwater ended with %v", p.cmd.ProcessState)
	}
	p.URL = "http://" + p.Address
	if secure {
		p.URL = "https://" + p.Address
	}
	return nil
}

func (p *Process) readServingLine() bool {
	for line := range strings.Lines(p.Output()) {
		var entry struct{ Msg, Listen, Admin string }
		if json.Unmarshal([]byte(line), &entry) == nil && entry.Msg == "serving" {
			p.Address, p.AdminURL = entry.Listen, "http://"+entry.Admin
			return true
		}
	}
	return false
}

// PID is the process's id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Output is all it has written to standard output and error.
func (p *Process) Output() string { return p.output.String() }

// Signal sends it a signal.
func (p *Process) Signal(signal syscall.Signal) error { return p.cmd.Process.Signal(signal) }

// Exited reports whether it has ended.
func (p *Process) Exited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// Wait returns the exit code, which is -1 if a signal killed it.
func (p *Process) Wait() (int, error) {
	select {
	case <-p.exited:
		return p.cmd.ProcessState.ExitCode(), nil
	case <-time.After(Patience):
		return 0, fmt.Errorf("breakwater still runs after %v", Patience)
	}
}

// Stop sends SIGTERM and fails unless the process then exits with 0.
func (p *Process) Stop() error {
	defer p.Kill()
	p.Client.CloseIdleConnections()
	if err := p.Signal(syscall.SIGTERM); err != nil {
		return err
	}
	code, err := p.Wait()
	if err == nil && code != 0 {
		return fmt.Errorf("breakwater ended with %v", p.cmd.ProcessState)
	}
	return err
}

// Kill ends the process at once, if it still runs.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill() // It fails only if the process has ended.
	<-p.exited
	p.Client.CloseIdleConnections()
}

// Poll reports whether done came true within the limit.
func Poll(limit time.Duration, done func() bool) bool {
	deadline := time.Now().Add(limit)
	for pause := time.Millisecond; !done(); pause = min(2*pause, 50*time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
		time.Sleep(pause)
	}
	return true
}

type output struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (o *output) Write(data []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.buffer.Write(data)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.buffer.String()
}
