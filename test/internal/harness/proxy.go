package harness

import (
	"bytes"
	"context"
	"os/exec"
	"strings"
	"syscall"
	"testing"
)

// Proxy is a Process that belongs to a test and reports its errors there.
type Proxy struct {
	*Process
	t testing.TB
}

// Start runs the binary until the test ends, and logs its output if the test
// failed.
func Start(t testing.TB, options Options) *Proxy {
	t.Helper()
	if options.Dir == "" {
		options.Dir = t.TempDir()
	}
	process, err := Launch(options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		process.Kill()
		output := process.Output()
		if strings.Contains(output, "goroutine ") && strings.Contains(output, "panic") || strings.Contains(output, "DATA RACE") {
			t.Error("breakwater reported a panic or a data race")
		}
		if t.Failed() {
			t.Logf("breakwater's output ended with:\n%s", output[max(0, len(output)-6000):])
		}
	})
	return &Proxy{Process: process, t: t}
}

// Serve runs the binary before one webhook, with these lines of settings.
func Serve(t testing.TB, url string, settings ...string) *Proxy {
	t.Helper()
	return Start(t, Options{Config: Simple(url, settings...).YAML()})
}

// Post sends a review to path. It may be called from any goroutine: with no
// reply it marks the test failed and returns a Response whose Code is zero.
func (p *Proxy) Post(path string, body []byte) Response {
	p.t.Helper()
	response, err := Post(context.Background(), p.Client, p.URL+path, body)
	if err != nil {
		p.t.Error(err)
	}
	return response
}

// Token posts a TokenReview to the root path.
func (p *Proxy) Token(token string) Response {
	p.t.Helper()
	return p.Post("/", TokenReview(token))
}

// Admin gets a path of the admin listener.
func (p *Proxy) Admin(path string) Response {
	p.t.Helper()
	response, err := Get(p.Client, p.AdminURL+path)
	if err != nil {
		p.t.Fatal(err)
	}
	return response
}

// Metrics scrapes /metrics.
func (p *Proxy) Metrics() Metrics {
	p.t.Helper()
	metrics, err := p.ReadMetrics()
	if err != nil {
		p.t.Fatal(err)
	}
	return metrics
}

// Metric scrapes /metrics and sums one metric; see Metrics.Sum.
func (p *Proxy) Metric(name string, labels ...string) float64 {
	p.t.Helper()
	return p.Metrics().Sum(name, labels...)
}

// Status fetches /status.
func (p *Proxy) Status() Status {
	p.t.Helper()
	status, err := p.ReadStatus()
	if err != nil {
		p.t.Fatal(err)
	}
	return status
}

// Write replaces files in the process's folder.
func (p *Proxy) Write(files Files) {
	p.t.Helper()
	if err := files.Write(p.Dir); err != nil {
		p.t.Fatal(err)
	}
}

// Send sends a signal.
func (p *Proxy) Send(signal syscall.Signal) {
	p.t.Helper()
	if err := p.Signal(signal); err != nil {
		p.t.Fatal(err)
	}
}

// Reload replaces the config, sends SIGHUP and waits for a successful reload.
func (p *Proxy) Reload(config string) {
	p.t.Helper()
	reloads := func() float64 { return p.Metric("breakwater_reloads_total", "result=success") }
	before := reloads()
	p.Write(Files{ConfigName: []byte(config)})
	p.Send(syscall.SIGHUP)
	Eventually(p.t, "the reload succeeds", func() bool { return reloads() > before })
}

// Eventually is the function of that name, for the test that owns the process.
func (p *Proxy) Eventually(what string, done func() bool) {
	p.t.Helper()
	Eventually(p.t, what, done)
}

// Eventually fails the test unless done comes true within Patience.
func Eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	if !Poll(Patience, done) {
		t.Fatalf("waited %v in vain until %s", Patience, what)
	}
}

// Result is how a command ended.
type Result struct {
	Code           int
	Stdout, Stderr string
}

// Run runs a subcommand to its end.
func Run(t testing.TB, stdin string, args ...string) Result {
	t.Helper()
	binary, err := Binary()
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 2*Patience)
	defer cancel()
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, binary, args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &stdout, &stderr
	dieWithParent(cmd)
	if err := cmd.Run(); cmd.ProcessState == nil || ctx.Err() != nil {
		t.Fatalf("breakwater %s: %v\n%s", strings.Join(args, " "), err, &stderr)
	}
	return Result{Code: cmd.ProcessState.ExitCode(), Stdout: stdout.String(), Stderr: stderr.String()}
}
