package setup

import (
	"cmp"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net"
	"slices"
	"strings"

	"github.com/breakwater/breakwater/config"
	"github.com/breakwater/breakwater/config/userfile"
)

const (
	peerPort    = "9442"
	peerKeySize = 32
)

// settlePeers applies --peer, and gives peers.address this node's host.
func (p *Plan) settlePeers() error {
	o, d := p.options, p.document
	var given []string
	// A list may come from a command's output, with a line or a space between addresses.
	for word := range strings.FieldsSeq(strings.Join(o.Peers, " ")) {
		if peer := withPeerPort(word); !slices.Contains(given, peer) {
			given = append(given, peer)
		}
	}
	if len(o.Peers) > 0 && len(given) == 0 {
		return usagef("--peer names no address")
	} else if len(given) > 0 {
		d.at("peers.join").Set(given)
	}
	if !d.has("peers") && o.PeerKey+o.PeerAddress != "" {
		return usagef("--peer-key and --peer-address need --peer, or peers in the config")
	} else if !d.has("peers") {
		return nil
	}
	own, err := p.ownPeerAddress()
	d.set("peers.address", own)
	d.fill("peers.keyFile", "peers.key")
	return err
}

// withPeerPort leaves it to the config to judge the result.
func withPeerPort(given string) string {
	if _, _, err := net.SplitHostPort(given); err == nil {
		return given
	}
	return net.JoinHostPort(strings.Trim(given, "[]"), peerPort)
}

// ownPeerAddress takes the flag, the config, or what this node had before.
func (p *Plan) ownPeerAddress() (string, error) {
	join := slices.Sorted(maps.Values(p.document.at("peers.join").Strings()))
	configured, had := p.document.get("peers.address"), p.installed.Peers.Address
	host, port, _ := net.SplitHostPort(configured)
	hadHost, hadPort, _ := net.SplitHostPort(had)
	switch {
	case p.options.PeerAddress != "":
		return withPeerPort(p.options.PeerAddress), nil
	case configured != "" && (!p.fromGit() || configured == had || len(join) == 0):
		return configured, nil
	case !config.IsWildcard(host):
		if own, _ := findOwn([]string{configured}); own != configured {
			return "", fmt.Errorf("peers.address %q is not an IP address of this node; leave its host out, as in \":%s\", or give --peer-address", configured, port)
		}
		return configured, nil
	case hadHost != "" && slices.Contains(join, had):
		return had, nil
	case hadHost != "":
		return net.JoinHostPort(hadHost, cmp.Or(port, hadPort)), nil
	}
	return findOwn(join)
}

// findOwn finds this node among the peers, or failing that its one address on their
// network. It looks up no name.
func findOwn(join []string) (string, error) {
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
	if len(slices.Compact(listed)) != 1 {
		return "", errors.New("cannot tell which address of this node its peers can reach; give it with --peer-address IP[:PORT]")
	}
	return listed[0], nil
}

// addPeerKey takes the key that was given or that the folder has, and makes one
// only where there is neither: a new key would cut this node off from its group.
func (p *Plan) addPeerKey() error {
	own := p.Config.Peers.KeyFile
	if own == "" {
		return nil
	}
	source := cmp.Or(p.options.PeerKey, p.sourceOf(own), own)
	data, err := userfile.Read(source, userfile.Secret)
	if source == own && errors.Is(err, fs.ErrNotExist) {
		key := make([]byte, peerKeySize)
		_, _ = rand.Read(key) // It never fails.
		data = base64.StdEncoding.AppendEncode(nil, key)
		p.notice("Made a new key for the peers. Copy %s privately to every other node, and give it there with --peer-key. If another node has a key already, give that one here.", show(source))
	} else if err != nil {
		return fmt.Errorf("the peers' key: %w", err)
	}
	keys := strings.Fields(string(data))
	if len(keys) == 0 || slices.ContainsFunc(keys, func(text string) bool {
		key, err := base64.StdEncoding.DecodeString(text)
		return err != nil || len(key) != peerKeySize
	}) {
		return fmt.Errorf("%s is not a peers' key, which has %d bytes in base64 on each line; copy proxy/peers.key from the first node", show(source), peerKeySize)
	}
	p.replace(proxyDir+p.inProxy(own), []byte(strings.Join(keys, "\n")+"\n"), proxyOnly)
	return nil
}
