package model

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"time"
)

// request is one review as its caller saw it.
type request struct {
	question
	to *process
	// under is the config when it arrived.
	under   settings
	at      time.Time
	timeout time.Duration
	// left means that the caller's time ran out before the reply.
	left bool

	*httptest.ResponseRecorder
	verdict verdict
	// call is the one whose number the reply holds, if any.
	call *call
}

func (r *request) outcome() string { return r.Header().Get("Breakwater-Outcome") }

// ask sends a review as kube-apiserver would, and does not wait for the reply.
func (w *world) ask(in *instance, q question, timeout time.Duration) {
	p := in.process
	if p == nil {
		return
	}
	w.pass(w.upTo(time.Millisecond))
	w.note("%s is asked %s, within %s", in.name, q, timeout)
	s := q.spelling()
	w.spelt[s] = q
	r := &request{question: q, to: p, under: in.settings, at: time.Now(), timeout: timeout, ResponseRecorder: httptest.NewRecorder()}
	w.requests = append(w.requests, r)
	w.enter(func() {
		p.callers.Go(func() {
			ctx, cancel := context.WithTimeout(p.ctx, timeout)
			defer cancel()
			target := fmt.Sprintf("%s?timeout=%s&%s", s.path, timeout, s.query)
			sent := httptest.NewRequestWithContext(ctx, http.MethodPost, strings.TrimSuffix(target, "&"), strings.NewReader(s.body))
			if s.authorization != "" {
				sent.Header.Set("Authorization", s.authorization)
			}
			p.proxy.ServeHTTP(r.ResponseRecorder, sent)
			w.locked(func() {
				if !p.gone {
					w.read(r)
					w.judge(r)
				}
			})
		})
	})
}

func (w *world) read(r *request) {
	var reply struct {
		Status struct {
			Authenticated, Allowed, Denied bool
			Reason                         string
			User                           struct{ UID string }
		}
		Response struct {
			Allowed  bool
			Warnings []string
		}
	}
	r.verdict, r.left = failed, time.Since(r.at) >= r.timeout
	if r.Code == http.StatusUnauthorized && !r.left {
		r.verdict = denied
	}
	if r.Code != http.StatusOK || r.left {
		return
	}
	err := json.Unmarshal(r.Body.Bytes(), &reply)
	w.expect(err == nil, unchanged, "the reply %q is not JSON", r.Body)
	switch status := reply.Status; {
	case status.Authenticated || status.Allowed || reply.Response.Allowed:
		r.verdict = allowed
	case r.kind == access && !status.Denied:
		r.verdict = noOpinion
	default:
		r.verdict = denied
	}
	var number int
	if n, _ := fmt.Sscanf(reply.Status.User.UID+reply.Status.Reason+strings.Join(reply.Response.Warnings, ""), "call %d", &number); n == 1 {
		r.call = w.calls[number]
	}
}
