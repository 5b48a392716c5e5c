package server

import (
	"encoding/json"
	"net/http"

	"github.com/breakwater/breakwater/proxy"
	"github.com/breakwater/breakwater/proxy/status"
)

const maxSubject = 1 << 20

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
	var (
		result PurgeResult
		err    error
	)
	if result.Allows, result.Denials, err = s.proxy.Purge(q); err != nil {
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
