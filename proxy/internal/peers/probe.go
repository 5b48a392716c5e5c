package peers

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"time"

	"github.com/hashicorp/memberlist"
	"go.uber.org/zap"

	"github.com/breakwater/breakwater/proxy/internal/store"
	"github.com/breakwater/breakwater/proxy/status"
)

// Probe greets each listed peer, without a port of its own and without joining.
// It leaves out this instance, which need not be running.
func Probe(ctx context.Context, settings Settings, profile store.Profile, timeout time.Duration) ([]status.Peer, error) {
	bind, self, err := ownAddress(ctx, settings.Address, settings.Join)
	if err != nil {
		return nil, err
	}
	var peers []status.Peer
	for _, entry := range settings.Join {
		addresses, err := resolve(ctx, entry, self)
		if err != nil {
			peers = append(peers, status.Peer{Address: entry, State: status.Unreachable, Detail: err.Error()})
		}
		for _, address := range addresses {
			if address == netip.AddrPortFrom(self, bind.Port()).String() {
				continue
			}
			asked := time.Now()
			got, err := greet(ctx, address, settings.Keys, timeout)
			if err != nil {
				peers = append(peers, status.Peer{Address: address, State: stateAfter(err), Detail: err.Error()})
				continue
			}
			peers = append(peers, got.peer(address, profile, asked, time.Now()))
		}
	}
	return peers, nil
}

func greet(ctx context.Context, address string, keys []Key, timeout time.Duration) (*greeting, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	conf, err := memberlistConfig(keys, zap.NewNop())
	if err != nil {
		return nil, err
	}
	var said []byte
	conf.ProbeInterval, conf.PushPullInterval, conf.GossipInterval = 0, 0, 0
	conf.Transport, conf.Alive = dialOnly{&transport{ctx: ctx, traffic: new(Traffic)}}, nobody{}
	conf.Delegate = delegate{receive: func([]byte) {}, greeting: func() []byte { return nil }, greeted: func(b []byte) { said = b }}
	list, err := memberlist.Create(conf)
	if err != nil {
		return nil, err
	}
	network := gossip{list: list}
	defer network.Close()
	if err := network.Join(address); err != nil {
		return nil, err
	}
	m, err := decode(said)
	if err == nil && m.Greeting == nil {
		err = errMalformed
	}
	return m.Greeting, err
}

// nobody keeps every node, its own too, off a list. There is then nobody to tell a peer of.
type nobody struct{}

func (nobody) NotifyAlive(*memberlist.Node) error { return errors.New("not joining") }

// dialOnly is a transport with no sockets of its own.
type dialOnly struct{ dialer *transport }

func (dialOnly) FinalAdvertiseAddr(string, int) (net.IP, int, error) {
	return net.IPv4(127, 0, 0, 1), 0, nil
}
func (dialOnly) WriteTo([]byte, string) (time.Time, error) { return time.Time{}, errors.ErrUnsupported }
func (dialOnly) PacketCh() <-chan *memberlist.Packet       { return nil }
func (dialOnly) StreamCh() <-chan net.Conn                 { return nil }
func (dialOnly) Shutdown() error                           { return nil }

func (d dialOnly) DialTimeout(address string, timeout time.Duration) (net.Conn, error) {
	return d.dialer.DialTimeout(address, timeout)
}
