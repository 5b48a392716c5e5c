package server

import (
	"encoding/json"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/breakwater/breakwater/proxy"
	"github.com/breakwater/breakwater/proxy/internal/telemetry/metrics"
	"github.com/breakwater/breakwater/proxy/status"
	"github.com/breakwater/breakwater/proxy/status/diagnosis"
)

const (
	adminWriteTimeout = 30 * time.Second
	maxScrapes        = 8
	maxSubject        = 1 << 20
)

// status has names from requests and text from files only where it is guarded,
// since the admin address is open to anyone.
func (s *server) status(guarded bool) status.Page {
	now := s.setup.Load()
	page := status.Page{
		Version: s.Version, Started: s.started, Draining: s.shutdown.err() != nil,
		Config: status.Config{Fingerprint: now.plan.Fingerprint(), AwaitRestart: now.waiting}, Reload: s.reloadStatus(guarded),
		Webhooks: s.proxy.Status(), Handshakes: s.complaints.handshakes(), Audit: s.proxy.Audit(), Peers: s.proxy.Peers(), State: s.proxy.State(),
	}
	diagnosis.AddProcess(&page, now.Config)
	if guarded {
		for i, w := range page.Webhooks {
			page.Webhooks[i].Busiest = s.proxy.Busiest(w)
		}
	}
	return page
}

// adminServer serves the read-only routes, and where file permissions guard it,
// /purge, /explain and the names of callers.
func (s *server) adminServer(guarded bool, ready []*check) *http.Server {
	mux := s.probes(ready...)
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
	srv := s.httpServer(mux)
	srv.WriteTimeout = adminWriteTimeout
	return srv
}

func writeJSON[T status.Page | status.Explanation | PurgeResult](w http.ResponseWriter, page T) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(page) // a caller that has left cannot be told
}

func (s *server) collect(out chan<- prometheus.Metric) {
	w := metrics.NewWriter(out, nil)
	w.Gauge("build_info", "Always 1.", "version").Set(1, s.Version)
	w.Gauge("config_info", "Always 1.", "fingerprint").Set(1, s.setup.Load().plan.Fingerprint())
	w.Gauge("reload_success", "0 while the files on disk are not the ones serving.").SetBool(s.reloadStatus(false).OK)
	reloads := w.Counter("reloads_total", "Reloads of the config and the files it names.", "result")
	reloads.Set(float64(s.reloads.successes.Load()), "success")
	reloads.Set(float64(s.reloads.failures.Load()), "failure")
	w.Counter("handshake_errors_total", "Failed TLS handshakes on the listener.").Set(float64(s.complaints.handshakeErrors.Load()))
	w.Gauge("handshakes_failing", "Failed TLS handshakes in the last minute, less port checks.").Set(float64(s.complaints.handshakes().Failed))
}

// PurgeResult is the reply to POST /purge.
type PurgeResult struct {
	Allows  int `json:"allows"`
	Denials int `json:"denials"`
	// StateError is set if a restart could bring the entries back.
	StateError string `json:"stateError,omitempty"`
	// Peers is set if peers are on.
	Peers *status.Receipts `json:"peers,omitempty"`
}

func (s *server) purge(w http.ResponseWriter, r *http.Request) {
	q, ok := readSubject(w, r)
	if !ok {
		http.Error(w, `the body must be one of {"user": NAME}, {"token": TOKEN} and {"all": true}`, http.StatusBadRequest)
		return
	}
	allows, denials, err := s.proxy.Purge(q)
	result := PurgeResult{Allows: allows, Denials: denials}
	if err != nil {
		result.StateError = err.Error()
	}
	result.Peers = s.proxy.ConfirmPurges(r.Context())
	writeJSON(w, result)
}

func (s *server) explain(w http.ResponseWriter, r *http.Request) {
	q, ok := readSubject(w, r)
	if !ok || q.All {
		http.Error(w, `the body must be {"user": NAME} or {"token": TOKEN}`, http.StatusBadRequest)
		return
	}
	writeJSON(w, status.Explanation{Started: s.started, Webhooks: s.proxy.Explain(q)})
}

func readSubject(w http.ResponseWriter, r *http.Request) (q proxy.Subject, ok bool) {
	dec := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxSubject))
	dec.DisallowUnknownFields()
	err := dec.Decode(&q)
	return q, err == nil && q.Validate() == nil
}
