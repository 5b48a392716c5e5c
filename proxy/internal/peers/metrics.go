package peers

import (
	"math"
	"sync/atomic"

	"github.com/breakwater/breakwater/proxy/internal/store"
	"github.com/breakwater/breakwater/proxy/internal/telemetry/metrics"
	"github.com/breakwater/breakwater/proxy/status"
)

// Traffic counts what has passed between this instance and its peers.
type Traffic struct{ sent, received counts }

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
