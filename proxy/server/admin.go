package server

import (
	"encoding/json"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/breakwater/breakwater/proxy/internal/telemetry/metrics"
	"github.com/breakwater/breakwater/proxy/status"
	"github.com/breakwater/breakwater/proxy/status/diagnosis"
)

const (
	adminWriteTimeout = 30 * time.Second
	maxScrapes        = 8
)

// status has names from requests and text from files only where it is guarded,
// since the admin address is open to anyone.
func (s *server) status(guarded bool) status.Page {
	last := s.reloads.last.Load()
	page := status.Page{
		Version: s.Version, Started: s.started, Draining: s.drain.begun.Load(),
		Config: status.Config{Fingerprint: s.setup.Load().Fingerprint(), AwaitRestart: last.waiting}, Reload: last.status(guarded),
		Webhooks: s.proxy.Status(), Handshakes: s.handshakeStatus(), Audit: s.proxy.Audit(), Peers: s.proxy.Peers(), State: s.proxy.State(),
	}
	diagnosis.AddProcess(&page, s.setup.Load().Config)
	if guarded {
		for i, w := range page.Webhooks {
			page.Webhooks[i].Busiest = s.proxy.Busiest(w.Name)
		}
	}
	return page
}

// adminServer serves the read-only routes, and where file permissions guard it,
// /purge, /explain and the names of callers.
func (s *server) adminServer(guarded bool) *http.Server {
	mux := http.NewServeMux()
	for _, p := range s.probes(s.reach.checks()...) {
		p.install(mux)
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
		s.proxy.Collector(), metrics.Collector(s.collect),
	)
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: maxScrapes}))
	mux.HandleFunc("GET /status", func(w http.ResponseWriter, _ *http.Request) {
		writeJSON(w, s.status(guarded))
	})
	if guarded {
		mux.HandleFunc("POST /purge", s.purge)
		mux.HandleFunc("POST /explain", s.explain)
	}
	return &http.Server{
		Handler:     mux,
		ReadTimeout: readTimeout, WriteTimeout: adminWriteTimeout,
		MaxHeaderBytes: maxHeaderBytes,
		ErrorLog:       s.connectionLog(),
	}
}

func writeJSON[T status.Page | status.Explanation | PurgeResult](w http.ResponseWriter, page T) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(page) // a caller that has left cannot be told
}

func (s *server) collect(out chan<- prometheus.Metric) {
	w := metrics.NewWriter(out, nil)
	w.Gauge("build_info", "Always 1.", "version").Set(1, s.Version)
	w.Gauge("config_info", "Always 1.", "fingerprint").Set(1, s.setup.Load().Fingerprint())
	w.Gauge("reload_success", "0 while the files on disk are not the ones serving.").SetBool(s.reloads.last.Load().status(false).OK)
	reloads := w.Counter("reloads_total", "Reloads of the config and the files it names.", "result")
	reloads.Set(float64(s.reloads.successes.Load()), "success")
	reloads.Set(float64(s.reloads.failures.Load()), "failure")
	w.Counter("handshake_errors_total", "Failed TLS handshakes on the listener.").Set(float64(s.handshakeErrors.Load()))
	w.Gauge("handshakes_failing", "Failed TLS handshakes in the last minute, less port checks.").Set(float64(s.handshakeStatus().Failed))
}
