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
	write         writeFunc
	queue         chan entry
	done          chan struct{}
	written, lost atomic.Uint64
	// admitted is how many lost lines the trail has told of. It is the writer's.
	admitted uint64

	mu     sync.Mutex
	file   string
	closed bool
	// problem is why the last write failed, if it did.
	problem string
}

// entry is a line, and the file that was configured when it happened. One with no
// line opens the file, so that a wrong path shows before a line is lost.
type entry struct {
	file string
	line *line
}

// writeFunc appends data to a file, and returns how much of it was written. With
// no data it only opens the file, and with no name it closes it.
type writeFunc func(file string, data []byte) (int, error)

// Start returns a trail, which must be closed.
func Start(log *zap.Logger) *Trail { return start(log, new(appender).write) }

func start(log *zap.Logger, write writeFunc) *Trail {
	t := &Trail{History: history.New(), log: log, write: write, queue: make(chan entry, maxQueued), done: make(chan struct{})}
	go t.run()
	return t
}

// Configure sets where later lines go: a path, config.AuditStdout, or nowhere.
func (t *Trail) Configure(file string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.file = file
	if !t.closed && len(t.queue) < maxQueued {
		t.queue <- entry{file: file}
	}
}

// Close writes what is queued, unless the disk is stuck.
func (t *Trail) Close() {
	t.mu.Lock()
	if !t.closed {
		t.closed = true
		close(t.queue)
	}
	t.mu.Unlock()
	select {
	case <-t.done:
	case <-time.After(closeTimeout):
		t.log.Error("the audit file is stuck, so its last lines are lost")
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
		t.queue <- entry{t.file, &l}
	}
}

// Status is nil while the trail is off.
func (t *Trail) Status() *status.Audit {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.file == "" {
		return nil
	}
	return &status.Audit{Written: t.written.Load(), Lost: t.lost.Load(), Error: t.problem}
}

// Collect publishes the trail's metrics.
func (t *Trail) Collect(w metrics.Writer) {
	lines := w.Counter("audit_lines_total", "Lines of the audit trail.", "result")
	lines.Set(float64(t.written.Load()), "written")
	lines.Set(float64(t.lost.Load()), "lost")
}

// run writes at once all that has queued up for one file, so that a slow disk keeps up.
func (t *Trail) run() {
	defer close(t.done)
	for first := range t.queue {
		file, data := first.file, first.line.appendTo(nil)
		for range len(t.queue) {
			next := <-t.queue
			if next.file != file {
				t.flush(file, data)
				file, data = next.file, nil
			}
			data = next.line.appendTo(data)
		}
		t.flush(file, data)
	}
	_, _ = t.write("", nil)
}

func (t *Trail) flush(file string, data []byte) {
	n, err := t.write(file, data)
	t.written.Add(uint64(bytes.Count(data[:n], []byte("\n"))))
	lost := t.lost.Add(uint64(bytes.Count(data[n:], []byte("\n"))))
	if err == nil && file != "" && lost > t.admitted {
		gap := line{Time: time.Now().UTC(), Event: linesLost, Lines: lost - t.admitted}
		if _, err = t.write(file, gap.appendTo(nil)); err == nil {
			t.admitted = lost
		}
	}
	t.mu.Lock()
	failedBefore := t.problem != ""
	t.problem = ""
	if err != nil {
		t.problem = err.Error()
	}
	t.mu.Unlock()
	switch {
	case err != nil && !failedBefore:
		t.log.Error("the audit file cannot be written, so its lines are lost; reviews are not affected", zap.Error(err))
	case err == nil && failedBefore && file != "":
		t.log.Info("the audit file can be written again")
	}
}
