package peers

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net"
	"net/netip"
	"strings"
	"time"

	"github.com/hashicorp/memberlist"
	"go.uber.org/zap"
)

// patience bounds each connection, and each wait for an answer.
const patience = 5 * time.Second

// ErrWrongKey means that one of two instances encrypts with a key that the other lacks.
var ErrWrongKey = errors.New("one of the two encrypts with a key that the other lacks")

// Network carries messages between instances, which go by their IP address and
// port. It may lose, delay and repeat them, but only a holder of the key can make one.
type Network interface {
	Address() string
	// Join meets an instance, and through it the others.
	Join(address string) error
	Members() []string
	Send(to string, message []byte) error
	Close()
}

// Endpoint is this instance's end of a Network.
type Endpoint struct {
	Settings
	// Receive may block, and may be called from many goroutines.
	Receive func(message []byte)
	// greeting is told to whoever joins.
	greeting func() []byte
	traffic  *traffic
	log      *zap.Logger
}

// Listen opens a Network, whose calls end when ctx does.
type Listen func(ctx context.Context, e Endpoint) (Network, error)

// ListenMemberlist is the real Listen.
func ListenMemberlist(ctx context.Context, e Endpoint) (Network, error) {
	bind, advertise, err := ownAddress(ctx, e.Address, e.Join)
	if err != nil {
		return nil, err
	}
	sockets, err := memberlist.NewNetTransport(&memberlist.NetTransportConfig{
		BindAddrs: []string{bind.Addr().String()}, BindPort: int(bind.Port()), Logger: log.New(debugLog{e.log}, "", 0),
	})
	if err != nil {
		return nil, err
	}
	conf := memberlist.DefaultLANConfig()
	conf.AdvertiseAddr, conf.AdvertisePort = advertise.String(), sockets.GetAutoBindPort()
	conf.Name = netip.AddrPortFrom(advertise, uint16(conf.AdvertisePort)).String()
	conf.Transport = newTransport(ctx, sockets, e.traffic)
	conf.Delegate = delegate{receive: e.Receive, greeting: e.greeting, greeted: func([]byte) {}}
	return startGossip(conf, e.Keys, e.log)
}

func startGossip(conf *memberlist.Config, keys []Key, logger *zap.Logger) (_ Network, err error) {
	defer func() {
		if err != nil {
			_ = conf.Transport.Shutdown()
		}
	}()
	var all [][]byte
	for _, key := range keys {
		all = append(all, key[:])
	}
	if len(all) == 0 { // memberlist would run in the clear
		return nil, errors.New("peers need a key")
	}
	conf.Label, conf.TCPTimeout, conf.Logger = "breakwater", patience, log.New(debugLog{logger}, "", 0)
	// Compressing secrets together with text that a user chooses can reveal them.
	conf.EnableCompression = false
	conf.Keyring, err = memberlist.NewKeyring(all, all[0])
	if err != nil {
		return nil, err
	}
	list, err := memberlist.Create(conf)
	if err != nil {
		return nil, err
	}
	return gossip{list, conf.Name}, nil
}

type gossip struct {
	list    *memberlist.Memberlist
	address string
}

func (g gossip) Address() string { return g.address }

// Close does not say goodbye: an instance that is off is still owed its purges.
func (g gossip) Close() { _ = g.list.Shutdown() }

func (g gossip) Join(address string) error {
	_, err := g.list.Join([]string{address})
	if err == nil {
		return nil
	}
	// memberlist keeps only the text of the cause.
	_, cause, _ := strings.Cut(err.Error(), address+": ")
	if strings.Contains(cause, "no installed keys could decrypt") {
		return ErrWrongKey
	}
	return errors.New(strings.TrimSpace(cause))
}

func (g gossip) Members() (addresses []string) {
	for _, node := range g.list.Members() {
		addresses = append(addresses, node.Name)
	}
	return addresses
}

func (g gossip) Send(to string, message []byte) error {
	address, err := netip.ParseAddrPort(to)
	if err != nil {
		return fmt.Errorf("not an address: %w", err)
	}
	return g.list.SendReliable(&memberlist.Node{Name: to, Addr: net.IP(address.Addr().AsSlice()), Port: address.Port()}, message)
}

// delegate is what memberlist calls.
type delegate struct {
	receive  func([]byte)
	greeting func() []byte
	greeted  func([]byte)
}

func (delegate) NodeMeta(int) []byte                        { return nil }
func (delegate) GetBroadcasts(int, int) [][]byte            { return nil }
func (d delegate) NotifyMsg(message []byte)                 { d.receive(message) }
func (d delegate) LocalState(bool) []byte                   { return d.greeting() }
func (d delegate) MergeRemoteState(greeting []byte, _ bool) { d.greeted(greeting) }

// debugLog takes memberlist's log, which anyone who reaches the port can fill.
type debugLog struct{ log *zap.Logger }

func (l debugLog) Write(line []byte) (int, error) {
	if text := strings.TrimSpace(string(line)); !strings.HasPrefix(text, "[DEBUG]") {
		l.log.Debug("memberlist", zap.String("said", text))
	}
	return len(line), nil
}
