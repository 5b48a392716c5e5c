package status

import (
	"fmt"
	"math"
	"strings"
	"time"
)

// MaxSkew is the difference between clocks that is worth telling of.
const MaxSkew = 5 * time.Second

// PeerState is how the last exchange with a peer went.
type PeerState string

// The states.
const (
	Connected    PeerState = "connected"
	Unreachable  PeerState = "unreachable"
	WrongKey     PeerState = "wrong_key"
	Incompatible PeerState = "incompatible"
)

// Peers is the peers' part of the /status page.
type Peers struct {
	// Address is this instance's own.
	Address string `json:"address"`
	// Error says why its port is not open.
	Error string `json:"error,omitempty"`
	// KeyFingerprints stand for the keys in its peers.keyFile. The first encrypts.
	KeyFingerprints []string `json:"keyFingerprints"`
	Peers           []Peer   `json:"peers"`
}

// Peer is another instance, or a name in peers.join that has never resolved.
type Peer struct {
	Address string    `json:"address"`
	State   PeerState `json:"state"`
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
	// These are empty while it is out of touch, or if it runs an older release.
	ConfigFingerprint string   `json:"configFingerprint,omitempty"`
	ConfigDiffers     bool     `json:"configDiffers,omitempty"`
	KeyFingerprints   []string `json:"keyFingerprints,omitempty"`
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
		add("give each webhook the same path and upstream on both, or the same upstream.identity",
			"disagrees about %s, and shares no allows for that", strings.Join(p.Disagrees, ", "))
	}
	if p.ConfigDiffers {
		add("apply the same config on both, since a refuse rule holds only where it is loaded", "runs another config (%s)", p.ConfigFingerprint)
	}
	return problems
}

// Problems returns a sentence for each thing that needs the operator.
func (s *Peers) Problems() (sentences []string) {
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

// Receipts say which peers have carried out the purges so far.
type Receipts struct {
	Peers []Receipt `json:"peers"`
	// Error is set if this instance cannot reach any peer, known or not.
	Error string `json:"error,omitempty"`
}

// Receipt is one peer's part of Receipts.
type Receipt struct {
	Address string `json:"address"`
	// Confirmed means that the verdicts are gone from its memory and its state file.
	Confirmed bool `json:"confirmed"`
	// Detail says why not.
	Detail string `json:"detail,omitempty"`
}
