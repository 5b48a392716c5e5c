// Package gunicorn runs the webhook of the incident: a real gunicorn whose 13
// synchronous workers do not stop when their caller hangs up.
package gunicorn

import (
	"context"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/breakwater/breakwater/test/internal/tools"
)

// Workers is how many reviews the webhook works on at once.
const Workers = 13

//go:embed *.py
var sources embed.FS

// Behaviour is how the webhook treats the reviews that reach a worker from now on.
type Behaviour struct {
	// AllowAfter and DenyAfter are how long a good and a bad token hold a worker.
	AllowAfter time.Duration
	DenyAfter  time.Duration
	// Outage, unless zero, holds a worker that long for any token and then denies it.
	Outage time.Duration
	// Revoked users' tokens are bad.
	Revoked  []string
	Callback *Callback
}

// Callback makes the webhook read URL from kube-apiserver, as the bearer of
// Token, before it judges any other token.
type Callback struct {
	URL    string
	CAFile string
	Token  string
	// Held makes workers wait, just before they call back, until it is unset.
	Held bool
}

// Healthy answers every token in 20 ms.
func Healthy() Behaviour {
	return Behaviour{AllowAfter: 20 * time.Millisecond, DenyAfter: 20 * time.Millisecond}
}

// Webhook is a running gunicorn.
type Webhook struct {
	// Address takes plain HTTP, and URL is the review endpoint there.
	Address string
	URL     string

	dir     string
	process *tools.Process
	meter   *meter
}

// New starts a webhook that lasts as long as the test.
func New(t testing.TB) *Webhook {
	t.Helper()
	w, err := Start(t.Context(), t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("gunicorn's log ends:\n%s", w.process.Tail())
		}
		w.Stop()
	})
	return w
}

// Start returns a Healthy webhook once every worker is up. Its files go in dir.
func Start(ctx context.Context, dir string) (*Webhook, error) {
	w := &Webhook{dir: dir}
	address, err := tools.ReserveAddress()
	if err := errors.Join(err, os.CopyFS(dir, sources), w.Set(Healthy())); err != nil {
		return nil, err
	}
	w.process, err = tools.Start(dir, "gunicorn", "--bind="+address, "--workers="+strconv.Itoa(Workers), "--preload", "webhook:app")
	if err != nil {
		return nil, err
	}
	if err = w.process.Await(ctx, w.booted); err == nil {
		w.meter, err = startMeter(address)
	}
	if err != nil {
		w.process.Kill()
		return nil, err
	}
	w.Address = w.meter.listener.Addr().String()
	w.URL = "http://" + w.Address + "/v1beta1"
	return w, nil
}

func (w *Webhook) booted(context.Context) error {
	pids, err := w.numbers("booted")
	if err == nil && len(pids) < Workers {
		return fmt.Errorf("%d of %d workers are up", len(pids), Workers)
	}
	return err
}

// Stop ends gunicorn at once, stalled workers too.
func (w *Webhook) Stop() {
	w.process.Kill()
	w.meter.close()
}

// Set switches the behaviour. A worker already stalled stays so.
func (w *Webhook) Set(b Behaviour) error {
	data, err := json.Marshal(b)
	if err != nil {
		return err
	}
	path := filepath.Join(w.dir, "behaviour.json")
	if err := os.WriteFile(path+".new", data, 0o600); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

// Calls counts the calls that have reached the webhook.
func (w *Webhook) Calls() Calls { return w.meter.read() }

// ResetPeak starts a new measurement from the calls now active.
func (w *Webhook) ResetPeak() { w.meter.resetPeak() }

// CallbackRefusals has, for each review that called back, how many 401s it got.
func (w *Webhook) CallbackRefusals() ([]int, error) { return w.numbers("callbacks") }

// numbers reads a file to which the workers append one number a line.
func (w *Webhook) numbers(name string) ([]int, error) {
	data, err := os.ReadFile(filepath.Join(w.dir, name))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var numbers []int
	for field := range strings.FieldsSeq(string(data)) {
		n, err := strconv.Atoi(field)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		numbers = append(numbers, n)
	}
	return numbers, nil
}
