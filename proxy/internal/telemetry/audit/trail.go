// Package audit writes down each decision that was not simply the webhook's:
// stale allows, revocations, refusals of a user or a token, and purges.
//
// A review only puts its line on a bounded queue, and one goroutine does the
// writing. So a slow or full disk costs lines, never time. Lost lines are counted,
// and the trail itself says how many once it can be written again.
package audit

import (
	"bytes"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/breakwater/breakwater/proxy/internal/telemetry/history"
	"github.com/breakwater/breakwater/proxy/internal/telemetry/metrics"
	"github.com/breakwater/breakwater/proxy/status"
)

const (
	maxQueued = 8192
	// keptBack is the end of the queue that requests cannot fill, so that a flood
	// of them costs no revocation or purge.
	keptBack = 1024
	// closeTimeout is how long a stuck disk may hold up a shutdown.
	closeTimeout = 2 * time.Second
)

// Trail is safe for concurrent use. It records nothing until it is given a file.
type Trail struct {
	// History hears of the same events, with or without a file.
	History *history.Table

	log           *zap.Logger
	written, lost atomic.Uint64
	// wake tells the writer that there is work, and done that it has ended.
	wake, done chan struct{}

	mu      sync.Mutex
	file    string
	queue   []queued
	closed  bool
	problem error
}

// queued is a line, and the file that was configured when it happened.
type queued struct {
	file string
	line *line
}

// Start returns a trail, which must be closed.
func Start(log *zap.Logger) *Trail { return start(log, new(appender).write) }

// writeFunc appends data to a file, and returns how much of it was written. With
// no data it only opens the file, and with no name it closes it.
type writeFunc func(file string, data []byte) (int, error)

func start(log *zap.Logger, write writeFunc) *Trail {
	t := &Trail{History: history.New(), log: log, wake: make(chan struct{}, 1), done: make(chan struct{})}
	go (&writer{trail: t, write: write}).run()
	return t
}

// Configure sets where later lines go: a path, config.AuditStdout, or nowhere.
func (t *Trail) Configure(file string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.file = file
	t.signal()
}

// Close writes what is queued, unless the disk is stuck.
func (t *Trail) Close() {
	t.mu.Lock()
	t.closed = true
	t.signal()
	t.mu.Unlock()
	select {
	case <-t.done:
	case <-time.After(closeTimeout):
		t.log.Error("the audit file is stuck, so its last lines are lost")
	}
}

func (t *Trail) signal() {
	select {
	case t.wake <- struct{}{}:
	default:
	}
}

// add queues a line unless room lines are waiting already.
func (t *Trail) add(l line, room int) {
	l.Time, l.User, l.Peer = time.Now().UTC(), shorten(l.User), shorten(l.Peer)
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case t.file == "":
	case t.closed || len(t.queue) >= room:
		t.lost.Add(1)
	default:
		t.queue = append(t.queue, queued{t.file, &l})
		t.signal()
	}
}

// Status is nil while the trail is off.
func (t *Trail) Status() *status.Audit {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.file == "" {
		return nil
	}
	state := &status.Audit{Written: t.written.Load(), Lost: t.lost.Load()}
	if t.problem != nil {
		state.Error = t.problem.Error()
	}
	return state
}

// Collect publishes the trail's metrics.
func (t *Trail) Collect(w metrics.Writer) {
	lines := w.Counter("audit_lines_total", "Lines of the audit trail.", "result")
	lines.Set(float64(t.written.Load()), "written")
	lines.Set(float64(t.lost.Load()), "lost")
}

// writer is the state of the trail's goroutine.
type writer struct {
	trail *Trail
	write writeFunc
	// admitted is how many lost lines the trail has told of.
	admitted uint64
}

func (w *writer) run() {
	t := w.trail
	defer close(t.done)
	for range t.wake {
		t.mu.Lock()
		batch, file, closed := t.queue, t.file, t.closed
		t.queue = nil
		t.mu.Unlock()

		var data []byte
		for i, q := range batch {
			if data = q.line.appendTo(data); i+1 == len(batch) || batch[i+1].file != q.file {
				w.flush(q.file, data)
				data = data[:0]
			}
		}
		// A new file is opened at once, so that a wrong path shows before a line is lost.
		if len(batch) == 0 || batch[len(batch)-1].file != file {
			w.flush(file, nil)
		}
		if closed {
			_, _ = w.write("", nil)
			return
		}
	}
}

func (w *writer) flush(file string, data []byte) {
	t := w.trail
	n, err := w.write(file, data)
	t.written.Add(uint64(bytes.Count(data[:n], []byte("\n"))))
	lost := t.lost.Add(uint64(bytes.Count(data[n:], []byte("\n"))))
	if err == nil && file != "" && lost > w.admitted {
		gap := line{Time: time.Now().UTC(), Event: linesLost, Lines: lost - w.admitted}
		if _, err = w.write(file, gap.appendTo(nil)); err == nil {
			w.admitted = lost
		}
	}

	t.mu.Lock()
	before := t.problem
	t.problem = err
	t.mu.Unlock()
	switch {
	case err != nil && before == nil:
		t.log.Error("the audit file cannot be written, so its lines are lost; reviews are not affected", zap.Error(err))
	case err == nil && before != nil && file != "":
		t.log.Info("the audit file can be written again")
	}
}
