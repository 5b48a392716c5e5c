package peers

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net/netip"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"
)

// MaxSkew is the difference between clocks that is worth telling of.
const MaxSkew = 5 * time.Second

// State is how the last exchange with a peer went.
type State string

// The states.
const (
	Connected    State = "connected"
	Unreachable  State = "unreachable"
	WrongKey     State = "wrong_key"
	Incompatible State = "incompatible"
)

// Status is the peers' part of the /status page.
type Status struct {
	// Address is this instance's own.
	Address string `json:"address"`
	// Error says why its port is not open.
	Error string `json:"error,omitempty"`
	Peers []Peer `json:"peers"`
}

// Peer is another instance, or a name in peers.join that has never resolved.
type Peer struct {
	Address string `json:"address"`
	State   State  `json:"state"`
	// Detail says why it is not connected.
	Detail    string    `json:"detail,omitempty"`
	LastHeard time.Time `json:"lastHeard,omitzero"`
	// CatchingUp means that it holds more than this instance has taken yet.
	CatchingUp bool `json:"catchingUp,omitempty"`
	// ClockSkewSeconds is how far its clock is ahead.
	ClockSkewSeconds float64 `json:"clockSkewSeconds"`
	// Disagrees names the webhooks whose allows are not shared with it, since
	// only one of the two has them, or their path or upstream differs.
	Disagrees []string `json:"disagrees,omitempty"`
}

// Problem is something about a peer that needs the operator.
type Problem struct{ Message, Remedy string }

// Problems returns what is wrong with a peer.
func (p Peer) Problems() (problems []Problem) {
	add := func(remedy, format string, args ...any) {
		problems = append(problems, Problem{p.Address + " " + fmt.Sprintf(format, args...), remedy})
	}
	switch p.State {
	case Unreachable:
		add("start it, or open the peers' port between the two, both ways, for TCP and UDP", "cannot be reached: %s", p.Detail)
	case WrongKey:
		add("give both the same peers.keyFile", "has the wrong key: %s", p.Detail)
	case Incompatible:
		add("run the same release on both", "cannot be understood: %s", p.Detail)
	case Connected:
	}
	if math.Abs(p.ClockSkewSeconds) > MaxSkew.Seconds() {
		add("set both clocks by NTP: a token's expiry and the state file depend on them", "has a clock that is off from this one by %+.0f s", p.ClockSkewSeconds)
	}
	if len(p.Disagrees) > 0 {
		add("give each webhook the same name, path and upstream on both, or the same upstream.identity",
			"disagrees about %s, and shares no allows for that", strings.Join(p.Disagrees, ", "))
	}
	return problems
}

// Problems returns a sentence for each thing that needs the operator.
func (s *Status) Problems() (sentences []string) {
	if s == nil {
		return nil
	}
	if s.Error != "" {
		sentences = append(sentences, "This instance cannot listen for peers: "+s.Error+".")
	}
	for _, peer := range s.Peers {
		for _, p := range peer.Problems() {
			sentences = append(sentences, "Peer "+p.Message+"; "+p.Remedy+".")
		}
	}
	return sentences
}

// Status describes the peers, in order of address.
func (g *Group) Status() *Status {
	if g == nil {
		return nil
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.status()
}

func (g *Group) status() *Status {
	s := &Status{Address: g.settings.Address, Peers: []Peer{}}
	if g.network != nil {
		s.Address = g.network.Address()
	} else {
		s.Error = cmp.Or(g.failure, errors.New("its port is not open yet")).Error()
	}
	shown := map[string]bool{s.Address: true}
	show := func(p Peer) {
		if !shown[p.Address] {
			shown[p.Address], s.Peers = true, append(s.Peers, p)
		}
	}
	for address, l := range g.links {
		if shown[address] = l.alias; !l.alias {
			show(l.peer)
		}
	}
	for _, entry := range g.settings.Join {
		listed := g.listed[entry]
		if listed.addresses == nil {
			show(Peer{Address: entry, State: Unreachable, Detail: cmp.Or(listed.err, errUntried).Error()})
		}
		for _, address := range listed.addresses {
			show(untried(address))
		}
	}
	slices.SortFunc(s.Peers, func(a, b Peer) int { return cmp.Compare(a.Address, b.Address) })
	return s
}

var errUntried = errors.New("it has not answered yet")

func untried(address string) Peer {
	return Peer{Address: address, State: Unreachable, Detail: errUntried.Error()}
}

func stateAfter(err error) State {
	switch {
	case errors.Is(err, ErrWrongKey):
		return WrongKey
	case errors.Is(err, errIncompatible), errors.Is(err, errMalformed):
		return Incompatible
	default:
		return Unreachable
	}
}

func (g *Group) failed(l *link, err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	state := stateAfter(err)
	if state != l.peer.State || l.peer.Detail == errUntried.Error() {
		g.log.Warn("out of touch with a peer", zap.String("peer", l.address), zap.String("state", string(state)), zap.Error(err))
	}
	l.peer, l.alias = Peer{Address: l.address, State: state, Detail: err.Error(), LastHeard: l.peer.LastHeard}, false
}

// answeredByAnother lets only a name lead to an instance by an address that is not
// its own. Otherwise whoever diverts a peer's traffic could hide it from a purge.
func (g *Group) answeredByAnother(l *link, other string) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	named := false
	for entry, listed := range g.listed {
		if slices.Contains(listed.addresses, l.address) {
			if _, err := netip.ParseAddrPort(entry); err == nil {
				named = false
				break
			}
			named = true
		}
	}
	if l.genuine || !named {
		return fmt.Errorf("%s answers in its place; list each instance by its own peers.address, with no NAT or balancer between", other)
	}
	l.alias = true
	return nil
}

func (g *Group) answered(l *link, heard bool, peer Peer) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if l.peer.State != Connected {
		g.log.Info("in touch with a peer", zap.String("peer", l.address))
	}
	if len(peer.Disagrees) > 0 && !slices.Equal(peer.Disagrees, l.peer.Disagrees) {
		g.log.Warn("a peer disagrees about webhooks, whose allows are not shared with it", zap.String("peer", l.address), zap.Strings("webhooks", peer.Disagrees))
	}
	if heard && !l.heard {
		l.heard = true
		g.changed.raise()
	}
	l.peer, l.alias, l.genuine = peer, false, true
}
