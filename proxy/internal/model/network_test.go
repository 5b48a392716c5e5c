package model

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/breakwater/breakwater/proxy/internal/peers"
)

// network carries the peers' messages in memory. It reads them only to search for tokens.
type network struct {
	// rough has messages lost, delayed and repeated.
	rough bool
	// replaying has some messages met by an old one from the other side, which must change nothing.
	replaying bool
	// recorded is the longest message on each route since its last replay, as the likeliest to hold news.
	recorded map[route][]byte
}

type route struct{ from, to string }

// socket is one process's peers.Network.
type socket struct {
	w        *world
	owner    *process
	endpoint peers.Endpoint
}

func (w *world) listen(owner *process) peers.Listen {
	return func(_ context.Context, e peers.Endpoint) (peers.Network, error) {
		s := &socket{w, owner, e}
		w.locked(func() { owner.socket = s })
		return s, nil
	}
}

func (s *socket) Address() string   { return s.endpoint.Address }
func (s *socket) Members() []string { return nil }
func (s *socket) Close()            { s.w.locked(func() { s.owner.socket = nil }) }

func (s *socket) reach(address string) (*socket, error) {
	s.w.mu.Lock()
	defer s.w.mu.Unlock()
	to := s.w.instances[slices.IndexFunc(s.w.instances, func(in *instance) bool { return in.address == address })]
	switch {
	case s.owner.gone || s.owner.cutOff || to.cutOff || to.process == nil || to.process.socket == nil:
		return nil, errors.New("no route to host")
	case !slices.Contains(to.process.socket.endpoint.Keys, s.endpoint.Keys[0]):
		return nil, peers.ErrWrongKey
	}
	return to.process.socket, nil
}

func (s *socket) Join(address string) error {
	_, err := s.reach(address)
	return err
}

func (s *socket) Send(to string, message []byte) error {
	if _, err := s.reach(to); err != nil {
		return err
	}
	s.w.mu.Lock()
	defer s.w.mu.Unlock()
	s.w.holdsNoToken("a message to a peer", message)
	r := s.w.chance(s.Address(), to)
	delays := []time.Duration{between(r, time.Millisecond, 50*time.Millisecond)}
	if s.w.rough {
		delays = [][]time.Duration{{}, delays, {between(r, 0, 4*time.Second)}, {delays[0], between(r, 0, time.Minute)}}[r.IntN(4)]
	}
	if out := (route{s.Address(), to}); len(message) > len(s.w.recorded[out]) {
		s.w.recorded[out] = message
	}
	if back := (route{to, s.Address()}); s.w.replaying && s.w.recorded[back] != nil && r.IntN(20) == 0 {
		old := s.w.recorded[back]
		delete(s.w.recorded, back)
		time.AfterFunc(between(r, 0, time.Millisecond), func() {
			if self, err := s.reach(s.Address()); err == nil {
				self.endpoint.Receive(old)
			}
		})
	}
	for _, delay := range delays {
		time.AfterFunc(delay, func() {
			if other, err := s.reach(to); err == nil {
				other.endpoint.Receive(message)
			}
		})
	}
	return nil
}
