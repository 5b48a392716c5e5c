package breaker

import (
	"context"
	"testing"
	"testing/synctest"
	"time"
)

const (
	tokens Class = iota
	policies
	classCount

	ms = time.Millisecond
)

func learning() Settings {
	return Settings{Least: 2, Start: 8, Most: 256, MaxQueue: 8192, Failures: 5, OpenFor: 1250 * ms, MayHangUp: true}
}

func capOf(n int) Settings {
	s := learning()
	s.Least, s.Start, s.Most, s.MayHangUp = n, n, n, false
	return s
}

// rig is a gate on fake time.
type rig struct {
	*testing.T
	*Gate
	ctx     context.Context
	asked   []*asked
	changes []Change
	sources Source
}

// asked is a request, and what has come of it so far.
type asked struct {
	*Slot
	err     error
	rig     *rig
	decided chan asked
}

func onFakeTime(t *testing.T, settings Settings, test func(r *rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		r := &rig{T: t, ctx: ctx}
		r.Gate = NewGate(classCount, settings, func(c Change) { r.changes = append(r.changes, c) })
		test(r)
	})
}

// pass lets time go by, and then takes in what the gate has decided.
func (r *rig) pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
	for _, a := range r.asked {
		select {
		case got := <-a.decided:
			a.Slot, a.err = got.Slot, got.err
		default:
		}
	}
}

// login is a request from a token of its own.
func (r *rig) login(flow Flow) Request {
	r.sources++
	return Request{Lane: Lane{tokens, flow}, Source: r.sources, Repeatable: true, AwaitsProbe: flow.stranger()}
}

func create(user Source, path string) Request {
	return Request{Lane: Lane{policies, Known}, Service: path, Source: 1e6 + user, Guarded: true, FailsAfter: 10 * time.Second}
}

func (r *rig) ask(req Request) *asked {
	req.Deadline, req.Hold, req.Ticket = time.Now().Add(30*time.Second), time.Minute, new(Ticket)
	a := &asked{rig: r, decided: make(chan asked, 1)}
	r.asked = append(r.asked, a)
	go func() {
		slot, err := r.Acquire(r.ctx, req)
		a.decided <- asked{Slot: slot, err: err}
	}()
	r.pass(0)
	return a
}

func (r *rig) logins(flow Flow, n int) (all []*asked) {
	for range n {
		all = append(all, r.ask(r.login(flow)))
	}
	return all
}

func (a *asked) end(result Result) {
	a.Done(result)
	a.rig.pass(0)
}

// warm teaches the gate how long a login takes.
func (r *rig) warm(took time.Duration) {
	for range 16 {
		a := r.ask(r.login(New))
		r.pass(took)
		a.end(Answered)
	}
}

// serve puts n logins at once to a webhook whose workers each take so long, and waits for them all.
func (r *rig) serve(n, workers int, took time.Duration) {
	pool, done := make(chan struct{}, workers), make(chan struct{})
	for range n {
		req := r.login(Known)
		req.Deadline = time.Now().Add(time.Hour)
		go func() {
			defer func() { done <- struct{}{} }()
			slot, err := r.Acquire(r.ctx, req)
			if err != nil {
				r.Error(err)
				return
			}
			time.Sleep(time.Duration(slot.number)) // so that calls sent in one instant arrive in order
			pool <- struct{}{}
			time.Sleep(took)
			<-pool
			slot.Done(Answered)
		}()
	}
	for range n {
		<-done
	}
}

func started(all []*asked) (n int) {
	for _, a := range all {
		n += one(a.Slot != nil)
	}
	return n
}

func (r *rig) expectStarted(what string, all []*asked, want int) {
	r.Helper()
	if got := started(all); got != want {
		r.Errorf("%s: %d of %d started, want %d", what, got, len(all), want)
	}
}

func (r *rig) expectState(what string, req Request, want State) {
	r.Helper()
	if got := r.State(&req); got != want {
		r.Errorf("%s: the circuit is %s, want %s", what, got, want)
	}
}
