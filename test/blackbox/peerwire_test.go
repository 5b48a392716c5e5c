package blackbox

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net"
	"net/netip"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/memberlist"

	"github.com/breakwater/breakwater/test/internal/fakehook"
	"github.com/breakwater/breakwater/test/internal/group"
	"github.com/breakwater/breakwater/test/internal/harness"
)

// tappedPeer is a member of a group that holds the key, shares no code with the
// product, and keeps each byte that reaches its own sockets.
type tappedPeer struct {
	*memberlist.NetTransport
	list     *memberlist.Memberlist
	streams  chan net.Conn
	packets  chan *memberlist.Packet
	messages chan []byte

	mu       sync.Mutex
	tcp, udp bytes.Buffer
}

func startTappedPeer(t *testing.T, address string, key []byte) *tappedPeer {
	t.Helper()
	conf, port := memberlist.DefaultLANConfig(), int(netip.MustParseAddrPort(address).Port())
	conf.Logger = log.New(io.Discard, "", 0)
	sockets := bindReserved(t, func() (*memberlist.NetTransport, error) {
		return memberlist.NewNetTransport(&memberlist.NetTransportConfig{BindAddrs: []string{"127.0.0.1"}, BindPort: port, Logger: conf.Logger})
	})
	p := &tappedPeer{NetTransport: sockets, streams: make(chan net.Conn, 1024), packets: make(chan *memberlist.Packet, 1024), messages: make(chan []byte, 1024)}
	stopped := make(chan struct{})
	go func() {
		for {
			select {
			case conn := <-sockets.StreamCh():
				p.streams <- tappedConn{conn, p}
			case packet := <-sockets.PacketCh():
				p.keep(&p.udp, packet.Buf)
				p.packets <- packet
			case <-stopped:
				return
			}
		}
	}()
	conf.Name, conf.Label, conf.SecretKey, conf.Transport, conf.Delegate = address, "breakwater", key, p, p
	var err error
	p.list, err = memberlist.Create(conf)
	check(t, err)
	t.Cleanup(func() {
		check(t, p.list.Shutdown())
		close(stopped)
	})
	return p
}

func (p *tappedPeer) StreamCh() <-chan net.Conn           { return p.streams }
func (p *tappedPeer) PacketCh() <-chan *memberlist.Packet { return p.packets }
func (p *tappedPeer) NotifyMsg(message []byte)            { p.messages <- bytes.Clone(message) }
func (*tappedPeer) NodeMeta(int) []byte                   { return nil }
func (*tappedPeer) GetBroadcasts(int, int) [][]byte       { return nil }
func (*tappedPeer) LocalState(bool) []byte                { return nil }
func (*tappedPeer) MergeRemoteState([]byte, bool)         {}

func (p *tappedPeer) keep(capture *bytes.Buffer, data []byte) {
	p.mu.Lock()
	defer p.mu.Unlock()
	capture.Write(data)
}

func (p *tappedPeer) captured() (tcp, udp string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.tcp.String(), p.udp.String()
}

type tappedConn struct {
	net.Conn
	peer *tappedPeer
}

func (c tappedConn) Read(data []byte) (int, error) {
	n, err := c.Conn.Read(data)
	c.peer.keep(&c.peer.tcp, data[:n])
	return n, err
}

func (p *tappedPeer) send(t *testing.T, to, format string, args ...any) {
	t.Helper()
	node := &memberlist.Node{Addr: net.IPv4(127, 0, 0, 1), Port: netip.MustParseAddrPort(to).Port()}
	check(t, p.list.SendReliable(node, fmt.Appendf(nil, `{"from":%q,%s}`, p.list.LocalNode().Name, fmt.Sprintf(format, args...))))
}

// peerMessage is the part of the wire format that these tests read.
type peerMessage struct {
	text  string
	Nonce uint64
	Ask   *struct{ Profile json.RawMessage }
	Piece *struct {
		Tombstones []json.RawMessage
		Allows     []struct{ Body []byte }
	}
}

// next waits for an ask, or for a piece.
func (p *tappedPeer) next(t *testing.T, ask bool) peerMessage {
	t.Helper()
	for patience := time.After(harness.Patience); ; {
		select {
		case data := <-p.messages:
			m := peerMessage{text: string(data)}
			if check(t, json.Unmarshal(data, &m)); ask && m.Ask != nil || !ask && m.Piece != nil {
				return m
			}
		case <-patience:
			t.Fatal("no message came")
		}
	}
}

// inClear looks for text as it is, and at each alignment within base64.
func inClear(capture, text string) bool {
	for skip := range 3 {
		if part := text[skip:]; strings.Contains(capture, base64.StdEncoding.EncodeToString([]byte(part[:len(part)/3*3]))) {
			return true
		}
	}
	return strings.Contains(capture, text)
}

func TestPeerTrafficHoldsNoTokenAndNoNameInClear(t *testing.T) {
	t.Parallel()
	const token, user = "token-that-must-not-travel", "user-who-travels-encrypted"
	g := newGroup(t, 2)
	hook := fakehook.Start(t, fakehook.Options{}, func(c fakehook.Call) fakehook.Reply {
		return c.Answer(fmt.Sprintf(`{"authenticated":true,"user":{"username":%q,"uid":%q}}`, user, c.Token))
	})
	tap := startTappedPeer(t, g.Addresses[1], g.Key)
	p := harness.Start(t, g.Options(0, harness.Simple(hook.URL, patient, alwaysAsk)))
	asked := tap.next(t, true)
	tap.send(t, g.Addresses[0], `"needs":2,"nonce":%d`, asked.Nonce)
	awaitMetric(t, p, 1, "breakwater_peers", "state=incompatible")

	purge(t, p, `{"token":"`+token+`-purged"}`)
	want(t, p.Token(token), "allowed")
	want(t, p.Token(token+"-denied"), "allowed")
	hook.Set(fakehook.Call.Deny)
	want(t, p.Token(token+"-denied"), "denied")
	tap.send(t, g.Addresses[0], `"needs":1,"nonce":1,"addedLater":true,"ask":{"profile":%s}`, asked.Ask.Profile)
	got := tap.next(t, false)
	if len(got.Piece.Allows) != 1 || len(got.Piece.Tombstones) != 3 || !inClear(got.text, user) || inClear(got.text, token) {
		t.Errorf("decrypted, it should be one allow with its user, three tombstones (the purge, the denied token and its review), and no token: %s", got.text)
	}
	p.Eventually("a packet is captured", func() bool { _, udp := tap.captured(); return udp != "" })
	tcp, udp := tap.captured()
	if len(tcp) < len(got.text) || inClear(tcp+udp, user) || inClear(tcp+udp, token) {
		t.Errorf("the capture is short, or gives something away: %q %q", tcp, udp)
	}
}

func TestRecordedPiecePlantsNothing(t *testing.T) {
	t.Parallel()
	g, hook := newGroup(t, 2), healthyHook(t)
	tap := startTappedPeer(t, g.Addresses[1], g.Key)
	p := harness.Start(t, g.Options(0, peerConfig(hook)))
	want(t, p.Token("good-ann"), "allowed")
	old := tap.next(t, true)
	tap.send(t, g.Addresses[0], `"needs":1,"nonce":1,"ask":{"profile":%s}`, old.Ask.Profile)
	_, piece, _ := strings.Cut(strings.TrimSuffix(tap.next(t, false).text, "}"), `"piece":`)
	p.Kill()
	for len(tap.messages) > 0 {
		<-tap.messages
	}

	options := g.Options(0, peerConfig(hook))
	options.Dir = strings.TrimSuffix(options.Dir, "0") + "rebuilt"
	p = harness.Start(t, options)
	tap.send(t, g.Addresses[0], `"needs":1,"nonce":%d,"piece":{}`, tap.next(t, true).Nonce)
	tap.send(t, g.Addresses[0], `"needs":1,"nonce":%d,"piece":%s`, old.Nonce, piece)
	open := tap.next(t, true)
	equal(t, "allows after a recording", group.Allows(p.Process), 0)
	tap.send(t, g.Addresses[0], `"needs":1,"nonce":%d,"piece":%s`, open.Nonce, piece)
	awaitAllows(t, 1, p)
}
