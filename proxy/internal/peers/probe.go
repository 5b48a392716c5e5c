package peers

import (
	"cmp"
	"context"
	"errors"
	"net/netip"
	"time"

	"github.com/hashicorp/memberlist"
	"go.uber.org/zap"

	"github.com/breakwater/breakwater/proxy/internal/store"
	"github.com/breakwater/breakwater/proxy/status"
)

// Probe greets each listed peer, without a port of its own and without joining.
// It leaves out this instance, which need not be running.
func Probe(ctx context.Context, settings Settings, profile store.Profile, timeout time.Duration) (peers []status.Peer, err error) {
	bind, self, err := ownAddress(ctx, settings.Address, settings.Join)
	if err != nil {
		return nil, err
	}
	for _, entry := range settings.Join {
		addresses, err := resolve(ctx, entry, self)
		if err != nil {
			peers = append(peers, failing(entry, err))
		}
		for _, address := range addresses {
			if address != netip.AddrPortFrom(self, bind.Port()).String() {
				peers = append(peers, greet(ctx, address, settings.Keys, profile, timeout))
			}
		}
	}
	return peers, nil
}

func greet(ctx context.Context, address string, keys []Key, own store.Profile, timeout time.Duration) status.Peer {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var said []byte
	// With no members and no timers, memberlist only dials, so the transport needs no sockets.
	conf := memberlist.DefaultLANConfig()
	conf.ProbeInterval, conf.PushPullInterval, conf.GossipInterval, conf.Alive = 0, 0, 0, nobody{}
	conf.Transport, conf.AdvertiseAddr = newTransport(ctx, new(memberlist.NetTransport), new(traffic)), "127.0.0.1"
	conf.Delegate = delegate{receive: func([]byte) {}, greeting: func() []byte { return nil }, greeted: func(b []byte) { said = b }}
	network, err := startGossip(conf, keys, zap.NewNop())
	if err != nil {
		return failing(address, err)
	}
	defer network.Close()
	asked := time.Now()
	err = network.Join(address)
	m := decode(said)
	if m.Greeting == nil {
		return failing(address, cmp.Or(err, m.err, errMalformed))
	}
	return m.Greeting.peer(address, own, asked, time.Now())
}

// nobody keeps every node, its own too, off a list. There is then nobody to tell a peer of.
type nobody struct{}

func (nobody) NotifyAlive(*memberlist.Node) error { return errors.New("not joining") }
