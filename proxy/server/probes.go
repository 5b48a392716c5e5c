package server

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
)

const (
	watchdogTick = 2 * time.Second
	// Ticks are counted, not time: a process that was frozen or starved of CPU
	// misses ticks along with the sentinel, and is not wedged.
	watchdogPatience = 5
)

var errWedged = errors.New("the sentinel has not come back from the request path")

// check is one line of a probe. Others set it, so a probe does constant work, waits
// on nothing and ignores the webhook.
type check struct {
	name  string
	fault atomic.Pointer[error]
}

func newCheck(name string, fault error) *check {
	c := &check{name: name}
	c.set(fault)
	return c
}

func (c *check) set(fault error) { c.fault.Store(&fault) }

func (c *check) err() error { return *c.fault.Load() }

// probes returns the health routes. It takes any further checks that readiness depends on.
func (s *server) probes(ready ...*check) *http.ServeMux {
	mux := http.NewServeMux()
	install := func(name string, failStatus int, checks []*check) {
		mux.Handle("GET /"+name, probe(name, failStatus, checks...))
		for _, c := range checks {
			mux.Handle("GET /"+name+"/"+c.name, probe(name, failStatus, c))
		}
	}
	alive := []*check{newCheck("ping", nil), s.watchdog}
	install("livez", http.StatusInternalServerError, alive)
	install("healthz", http.StatusInternalServerError, alive)
	install("readyz", http.StatusServiceUnavailable, slices.Concat(alive, ready, []*check{s.shutdown}))
	return mux
}

// probe answers in kube-apiserver's format.
func probe(name string, failStatus int, checks ...*check) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		query := r.URL.Query()
		excluded := strings.FieldsFunc(strings.Join(query["exclude"], ","), func(r rune) bool { return r == ',' })
		var report strings.Builder
		failed := false
		for _, c := range checks {
			if slices.Contains(excluded, c.name) {
				excluded = slices.DeleteFunc(excluded, func(name string) bool { return name == c.name })
				fmt.Fprintf(&report, "[+]%s excluded: ok\n", c.name)
			} else if err := c.err(); err != nil {
				failed = true
				fmt.Fprintf(&report, "[-]%s failed: %v\n", c.name, err)
			} else {
				fmt.Fprintf(&report, "[+]%s ok\n", c.name)
			}
		}
		for i, name := range excluded {
			excluded[i] = strconv.Quote(name)
		}
		if len(excluded) > 0 {
			fmt.Fprintf(&report, "warn: some health checks cannot be excluded: no matches for %s\n", strings.Join(excluded, ","))
		}

		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		body := "ok"
		if failed {
			w.WriteHeader(failStatus)
			body = report.String() + name + " check failed\n"
		} else if query.Has("verbose") {
			body = report.String() + name + " check passed\n"
		}
		_, _ = io.WriteString(w, body)
	}
}

// runWatchdog keeps /livez honest. The probe bypasses every limit, so on its own it would go on
// passing through a deadlock. One sentinel is out at a time, so a wedge strands one goroutine at most.
func (s *server) runWatchdog(ctx context.Context, tick time.Duration, sentinel func() error) {
	ticks, back := time.Tick(tick), make(chan error, 1)
	report := func(err error) {
		if was := s.watchdog.err(); err != nil && was == nil {
			s.log.Error("the request path is wedged, so /livez fails", zap.Error(err))
		} else if err == nil && was != nil {
			s.log.Info("the request path is moving again")
		}
		s.watchdog.set(err)
	}
	for ticksOut := 0; ; {
		select {
		case <-ctx.Done():
			return
		case err := <-back:
			ticksOut = 0
			report(err)
		case <-ticks:
			ticksOut++
			if ticksOut == 1 {
				go func() { back <- sentinel() }()
			} else if ticksOut > watchdogPatience {
				report(errWedged)
			}
		}
	}
}
