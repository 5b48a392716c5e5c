package setup

import (
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const (
	peerPort    = 9442
	peerKeySize = 32
	peerKeyFile = "proxy/peers.key"
)

var hostName = regexp.MustCompile(`^[A-Za-z0-9]([A-Za-z0-9._-]*[A-Za-z0-9.])?$`)

// addPeers adds the group's key, and returns the config's peers section.
func (p *Plan) addPeers() (string, error) {
	o := p.options
	if len(o.Peers) == 0 {
		return "", nil
	}
	var join, quoted []string
	for _, given := range o.Peers {
		peer, err := withPeerPort(given)
		if err != nil {
			return "", fmt.Errorf("--peer %w", err)
		}
		if !slices.Contains(join, peer) {
			join, quoted = append(join, peer), append(quoted, strconv.Quote(peer))
		}
	}
	own, err := o.ownPeerAddress(join)
	if err != nil {
		return "", err
	}
	if err := p.addPeerKey(); err != nil {
		return "", err
	}
	return fmt.Sprintf("peers:\n  address: %q\n  join: [%s]\n  keyFile: peers.key\n", own, strings.Join(quoted, ", ")), nil
}

func withPeerPort(given string) (string, error) {
	given = strings.TrimSpace(given)
	host, port, err := net.SplitHostPort(given)
	if err != nil {
		host, port = strings.Trim(given, "[]"), strconv.Itoa(peerPort)
	}
	if number, err := strconv.ParseUint(port, 10, 16); err != nil || number == 0 || net.ParseIP(host) == nil && !hostName.MatchString(host) {
		return "", fmt.Errorf("%q is not HOST or HOST:PORT", given)
	}
	return net.JoinHostPort(host, port), nil
}

// ownPeerAddress finds this node among the peers, or failing that its one
// address on their network. It looks up no name.
func (o Options) ownPeerAddress(join []string) (string, error) {
	if o.PeerAddress != "" {
		own, err := withPeerPort(o.PeerAddress)
		if _, notIP := netip.ParseAddrPort(own); err != nil || notIP != nil {
			return "", fmt.Errorf("--peer-address %q is not IP or IP:PORT", o.PeerAddress)
		}
		return own, nil
	}
	interfaces, _ := net.InterfaceAddrs() // With none, the error below says what to do.
	var listed, nearby []string
	for _, peer := range join {
		host, port, _ := net.SplitHostPort(peer)
		for _, address := range interfaces {
			network, ok := address.(*net.IPNet)
			if ip := net.ParseIP(host); ok && network.IP.Equal(ip) {
				listed = append(listed, peer)
			} else if ok && network.Contains(ip) {
				nearby = append(nearby, net.JoinHostPort(network.IP.String(), port))
			}
		}
	}
	if len(listed) == 0 {
		listed = nearby
	}
	if listed = slices.Compact(listed); len(listed) != 1 {
		return "", errors.New("cannot tell which address of this node its peers can reach; give it with --peer-address IP[:PORT]")
	}
	return listed[0], nil
}

// addPeerKey takes the key that was given or that the folder has, and makes one
// only where there is neither: a new key would cut this node off from its group.
func (p *Plan) addPeerKey() error {
	own, source := p.path(peerKeyFile), p.options.PeerKey
	if source == "" {
		source = own
	}
	data, err := os.ReadFile(source)
	if p.options.PeerKey == "" && errors.Is(err, fs.ErrNotExist) {
		key := make([]byte, peerKeySize)
		_, _ = rand.Read(key) // It never fails.
		data, p.madePeerKey = []byte(base64.StdEncoding.EncodeToString(key)), true
	} else if err != nil {
		return fmt.Errorf("--peer-key: %w", err)
	}
	keys := strings.Fields(strings.TrimPrefix(string(data), "\ufeff"))
	if len(keys) == 0 || slices.ContainsFunc(keys, func(text string) bool {
		key, err := base64.StdEncoding.DecodeString(text)
		return err != nil || len(key) != peerKeySize
	}) {
		return fmt.Errorf("%s is not a peers' key, which has %d bytes in base64 on each line; copy %s from the first node", show(source), peerKeySize, peerKeyFile)
	}
	p.add(peerKeyFile, []byte(strings.Join(keys, "\n")+"\n"), proxyOnly)
	p.updates[own] = source == own
	return nil
}
