package peers

import (
	"errors"
	"fmt"
	"net/netip"
	"time"

	jsonv2 "github.com/go-json-experiment/json"
	jsonv1 "github.com/go-json-experiment/json/v1"

	"github.com/breakwater/breakwater/proxy/internal/store"
	"github.com/breakwater/breakwater/proxy/status"
)

// wireVersion is the newest format that this release reads. A later release may
// add members, which this one skips. If skipping one would be unsafe, it raises
// "needs" in the messages that hold it.
const wireVersion = 1

var (
	errMalformed    = errors.New("it sent a message that cannot be read")
	errIncompatible = errors.New("it speaks a newer format")
)

// message is JSON. At most one of Ask, Piece and Greeting is set. With none, it
// says that there is news worth asking for.
type message struct {
	// Needs is the oldest version that can read it.
	Needs int    `json:"needs"`
	From  string `json:"from"`
	// Nonce is random in an ask, and repeated in its answer.
	Nonce    uint64    `json:"nonce,omitzero"`
	Ask      *ask      `json:"ask,omitzero"`
	Piece    *greeting `json:"piece,omitempty"`
	Greeting *greeting `json:"greeting,omitempty"`

	// err is why there is no more to it than the nonce.
	err error
}

type ask struct {
	Profile store.Profile `json:"profile"`
	After   store.Cursor  `json:"after"`
	OwnOnly bool          `json:"ownOnly,omitzero"`
	// Unsaved means that a restart could undo the purges before the cursor.
	Unsaved bool `json:"unsaved,omitzero"`
}

// greeting is how an instance describes itself. Its piece holds only a profile, except in an answer.
type greeting struct {
	store.Piece
	// Clock is only for telling the operator of skew.
	Clock time.Time `json:"clock"`
	// Keys are the fingerprints of its keys, so that a rotation can be followed.
	Keys []string `json:"keys,omitempty"`
}

// peer describes an instance that gave its greeting between two times. The skew is the least that fits those.
func (g greeting) peer(address string, own store.Profile, asked, answered time.Time) status.Peer {
	skew := max(g.Clock.Sub(answered), 0) + min(g.Clock.Sub(asked), 0)
	return status.Peer{
		Address: address, State: status.Connected, LastHeard: answered, CatchingUp: g.MoreTombstones || g.MoreAllows,
		ClockSkewSeconds: skew.Seconds(), Disagrees: own.Disagreements(g.From), KeyFingerprints: g.Keys,
		ConfigFingerprint: g.From.Config, ConfigDiffers: g.From.Config != "" && g.From.Config != own.Config,
	}
}

func (m message) send(network Network, to string) error {
	m.From = network.Address()
	return network.Send(to, m.encode())
}

func (m message) encode() []byte {
	m.Needs = 1
	data, _ := jsonv2.Marshal(m, jsonv1.FormatDurationAsNano(true)) // none of its types can fail before the year 10000
	return data
}

// decode returns the nonce even with an error, so that the asker can be told.
func decode(data []byte) message {
	var m message
	err := jsonv2.Unmarshal(data, &m, jsonv1.FormatDurationAsNano(true))
	if m.Needs > wireVersion {
		return message{Nonce: m.Nonce, err: fmt.Errorf("%w (%d, and this release reads %d)", errIncompatible, m.Needs, wireVersion)}
	}
	if _, badAddress := netip.ParseAddrPort(m.From); err != nil || badAddress != nil || m.Needs < 1 || m.Piece != nil && !m.Piece.Valid() {
		return message{Nonce: m.Nonce, err: errMalformed}
	}
	return m
}
