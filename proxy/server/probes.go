package server

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
)

// probe is a health route in kube-apiserver's format. Its checks read flags that
// others set, so it does constant work, waits on nothing and ignores the webhook.
type probe struct {
	name       string
	failStatus int
	checks     []check
}

type check struct {
	name string
	run  func() error
}

var errDraining = errors.New("the process is shutting down")

// probes takes any further checks that readiness depends on.
func (s *server) probes(ready ...check) []probe {
	alive := []check{{"ping", func() error { return nil }}, {"watchdog", s.watchdog.check}}
	shutdown := check{"shutdown", func() error {
		if s.drain.begun.Load() {
			return errDraining
		}
		return nil
	}}
	return []probe{
		{"livez", http.StatusInternalServerError, alive},
		{"healthz", http.StatusInternalServerError, alive},
		{"readyz", http.StatusServiceUnavailable, slices.Concat(alive, ready, []check{shutdown})},
	}
}

func (p probe) install(mux *http.ServeMux) {
	mux.Handle("GET /"+p.name, p)
	for _, c := range p.checks {
		mux.Handle("GET /"+p.name+"/"+c.name, probe{p.name, p.failStatus, []check{c}})
	}
}

func (p probe) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	var excluded []string
	for _, list := range query["exclude"] {
		excluded = append(excluded, strings.Split(list, ",")...)
	}
	var report strings.Builder
	failed := false
	for _, c := range p.checks {
		if slices.Contains(excluded, c.name) {
			excluded = slices.DeleteFunc(excluded, func(name string) bool { return name == c.name })
			fmt.Fprintf(&report, "[+]%s excluded: ok\n", c.name)
		} else if err := c.run(); err != nil {
			failed = true
			fmt.Fprintf(&report, "[-]%s failed: %v\n", c.name, err)
		} else {
			fmt.Fprintf(&report, "[+]%s ok\n", c.name)
		}
	}
	if len(excluded) > 0 {
		for i, name := range excluded {
			excluded[i] = fmt.Sprintf("%q", name)
		}
		fmt.Fprintf(&report, "warn: some health checks cannot be excluded: no matches for %s\n", strings.Join(excluded, ","))
	}

	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	body := "ok"
	if failed {
		w.WriteHeader(p.failStatus)
		body = report.String() + p.name + " check failed\n"
	} else if query.Has("verbose") {
		body = report.String() + p.name + " check passed\n"
	}
	_, _ = io.WriteString(w, body)
}
