package peers

import (
	"cmp"
	"errors"
	"math"
	"slices"
	"sync/atomic"

	"github.com/breakwater/breakwater/proxy/internal/store"
	"github.com/breakwater/breakwater/proxy/internal/telemetry/metrics"
	"github.com/breakwater/breakwater/proxy/status"
)

// Status describes the peers, in order of address.
func (g *Group) Status() *status.Peers {
	if g == nil {
		return nil
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.status()
}

func (g *Group) status() *status.Peers {
	s := &status.Peers{Address: g.settings.Address, KeyFingerprints: fingerprints(g.settings.Keys), Peers: []status.Peer{}}
	if g.network != nil {
		s.Address = g.network.Address()
	} else {
		s.Error = cmp.Or(g.failure, errors.New("its port is not open yet")).Error()
	}
	shown := map[string]bool{s.Address: true}
	show := func(p status.Peer) {
		if !shown[p.Address] {
			shown[p.Address], s.Peers = true, append(s.Peers, p)
		}
	}
	for address, l := range g.links {
		shown[address] = l.alias
		show(l.peer)
	}
	for _, entry := range g.settings.Join {
		listed := g.listed[entry]
		if listed.addresses == nil {
			show(failing(entry, cmp.Or(listed.err, errUntried)))
		}
		for _, address := range listed.addresses {
			show(failing(address, errUntried))
		}
	}
	slices.SortFunc(s.Peers, func(a, b status.Peer) int { return cmp.Compare(a.Address, b.Address) })
	return s
}

// failing describes a peer that is out of touch.
func failing(address string, err error) status.Peer {
	peer := status.Peer{Address: address, State: status.Unreachable, Detail: err.Error()}
	if errors.Is(err, ErrWrongKey) {
		peer.State = status.WrongKey
	} else if errors.Is(err, errIncompatible) || errors.Is(err, errMalformed) {
		peer.State = status.Incompatible
	}
	return peer
}

// traffic counts what has passed between this instance and its peers.
type traffic struct{ sent, received counts }

type counts struct{ bytes, allows, denials, purges atomic.Uint64 }

func (c *counts) count(piece store.Piece) {
	c.allows.Add(uint64(len(piece.Allows)))
	c.denials.Add(uint64(len(piece.Denials)))
	for _, t := range piece.Tombstones {
		if t.Purge {
			c.purges.Add(1)
		} else {
			c.denials.Add(1)
		}
	}
}

// Collect publishes the peers' metrics, if there are peers.
func (g *Group) Collect(w metrics.Writer) {
	if g == nil {
		return
	}
	now, states := g.Status(), map[status.PeerState]float64{}
	var skew, disagreeing float64
	differs := w.Gauge("peer_config_differs", "1 if the peer runs another config. Absent while that is not known.", "peer")
	for _, peer := range now.Peers {
		if peer.ConfigFingerprint != "" {
			differs.SetBool(peer.ConfigDiffers, peer.Address)
		}
		states[peer.State]++
		skew = max(skew, math.Abs(peer.ClockSkewSeconds))
		if len(peer.Disagrees) > 0 {
			disagreeing++
		}
	}
	peers := w.Gauge("peers", "Other instances, by how the last exchange with each went.", "state")
	for _, state := range []status.PeerState{status.Connected, status.Unreachable, status.WrongKey, status.Incompatible} {
		peers.Set(states[state], string(state))
	}
	w.Gauge("peers_listening", "0 while peers.address cannot be opened.").SetBool(now.Error == "")
	w.Gauge("peers_disagreeing", "Peers that differ from this instance about a webhook.").Set(disagreeing)
	w.Gauge("peers_clock_skew_seconds", "The largest difference between this clock and a peer's.").Set(skew)

	records := w.Counter("peer_records_total", "Allows, denials and purges exchanged with peers.", "direction", "type")
	bytes := w.Counter("peer_bytes_total", "Bytes exchanged with peers over TCP.", "direction")
	for direction, c := range map[string]*counts{"sent": &g.traffic.sent, "received": &g.traffic.received} {
		records.Set(float64(c.allows.Load()), direction, "allow")
		records.Set(float64(c.denials.Load()), direction, "denial")
		records.Set(float64(c.purges.Load()), direction, "purge")
		bytes.Set(float64(c.bytes.Load()), direction)
	}
}
