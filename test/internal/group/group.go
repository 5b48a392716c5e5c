// Package group sets up instances of the binary as each other's peers, on loopback.
package group

import (
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"

	"github.com/breakwater/breakwater/test/internal/harness"
	"github.com/breakwater/breakwater/test/internal/tools"
)

// KeyFile is the key file's name in each instance's folder.
const KeyFile = "peers.key"

// Group is a key, and a folder and a peers' address for each instance.
type Group struct {
	Key       []byte
	Addresses []string
	root      string
}

// New makes room for n instances, and starts none. The caller must Remove it.
func New(n int) (*Group, error) {
	// A test's own folder has its name in it, and can be too long for a socket.
	root, err := os.MkdirTemp("", "breakwater")
	g := &Group{Key: NewKey(), root: root}
	for err == nil && len(g.Addresses) < n {
		var address string
		if address, err = tools.ReserveAddress(); err == nil && freeForUDP(address) {
			g.Addresses = append(g.Addresses, address)
		}
	}
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(root))
	}
	return g, nil
}

func freeForUDP(address string) bool {
	conn, err := net.ListenPacket("udp", address)
	return err == nil && conn.Close() == nil
}

// Remove deletes the folders.
func (g *Group) Remove() { _ = os.RemoveAll(g.root) }

// NewKey returns a random key.
func NewKey() []byte {
	key := make([]byte, 32)
	rand.Read(key)
	return key
}

// Keys returns a key file.
func Keys(keys ...[]byte) harness.Files {
	var text []byte
	for _, key := range keys {
		text = append(base64.StdEncoding.AppendEncode(text, key), '\n')
	}
	return harness.Files{KeyFile: text}
}

// Options run instance i with a state folder and an admin socket, and with every
// instance in its list.
func (g *Group) Options(i int, config harness.Config) harness.Options {
	config.State, config.Admin = "dir: state", "socket: admin.sock"
	peers := fmt.Sprintf("peers: {address: %q, join: [%s], keyFile: %s}\n", g.Addresses[i], strings.Join(g.Addresses, ", "), KeyFile)
	return harness.Options{Dir: filepath.Join(g.root, fmt.Sprint(i)), Config: config.YAML() + peers, Files: Keys(g.Key)}
}

// Connected returns how many peers an instance is in touch with.
func Connected(p *harness.Process) int {
	metrics, _ := p.ReadMetrics() // an instance that does not answer has none
	return int(metrics.Sum("breakwater_peers", "state=connected"))
}

// Allows returns how many allows an instance holds for its first webhook.
func Allows(p *harness.Process) int {
	if status, err := p.ReadStatus(); err == nil {
		return status.Webhooks[0].Cache.Allows
	}
	return 0
}
