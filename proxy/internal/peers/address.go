package peers

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
)

// lookUp returns the addresses of a host and port. An IP address needs no DNS.
func lookUp(ctx context.Context, address string) ([]netip.AddrPort, error) {
	host, portText, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	port, err := strconv.ParseUint(portText, 10, 16)
	if err != nil {
		return nil, err
	}
	if host == "" {
		host = netip.IPv4Unspecified().String()
	}
	ip, err := netip.ParseAddr(host)
	ips := []netip.Addr{ip}
	if err != nil {
		ctx, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		if ips, err = net.DefaultResolver.LookupNetIP(ctx, "ip", host); err != nil {
			return nil, err
		}
	}
	var all []netip.AddrPort
	for _, ip := range ips {
		all = append(all, netip.AddrPortFrom(ip.Unmap(), uint16(port)))
	}
	return all, nil
}

// ownAddress returns where to listen, and the IP address that peers are to call.
func ownAddress(ctx context.Context, address string) (bind netip.AddrPort, advertise netip.Addr, err error) {
	all, err := lookUp(ctx, address)
	if err != nil {
		return bind, advertise, err
	}
	bind = all[max(0, slices.IndexFunc(all, func(a netip.AddrPort) bool { return !a.Addr().IsLoopback() }))]
	if !bind.Addr().IsUnspecified() {
		return bind, bind.Addr(), nil
	}
	interfaces, err := net.InterfaceAddrs()
	if err == nil {
		advertise, err = soleAddress(interfaces, bind.Addr().Is4())
	}
	return bind, advertise, err
}

// soleAddress is for a pod, which cannot know its address in advance. On a node
// with several, a guess could leave peers calling a bridge.
func soleAddress(interfaces []net.Addr, is4 bool) (netip.Addr, error) {
	var found []netip.Addr
	for _, a := range interfaces {
		if prefix, err := netip.ParsePrefix(a.String()); err == nil && prefix.Addr().IsGlobalUnicast() && prefix.Addr().Is4() == is4 {
			found = append(found, prefix.Addr())
		}
	}
	switch len(found) {
	case 0:
		return netip.Addr{}, errors.New("this host has no address of that family for peers to call")
	case 1:
		return found[0], nil
	default:
		return netip.Addr{}, fmt.Errorf("this host has the addresses %v; put the one that peers should call in peers.address", found)
	}
}

// resolve returns the peers that an entry of peers.join stands for.
func resolve(ctx context.Context, entry string, self netip.Addr) ([]string, error) {
	all, err := lookUp(ctx, entry)
	if err != nil {
		return nil, err
	}
	if _, err := netip.ParseAddrPort(entry); err != nil {
		all = reachable(all, self)
	}
	addresses := []string{}
	for _, a := range all {
		addresses = append(addresses, a.String())
	}
	return addresses, nil
}

// reachable leaves out of a name's addresses those that no peer of self listens
// on. Many hosts give their own name a loopback address, and most pods have one of each family.
func reachable(all []netip.AddrPort, self netip.Addr) []netip.AddrPort {
	sameFamily := func(a netip.AddrPort) bool { return a.Addr().Is4() == self.Is4() }
	both := slices.ContainsFunc(all, sameFamily)
	return slices.DeleteFunc(all, func(a netip.AddrPort) bool {
		return both && !sameFamily(a) || a.Addr().IsLoopback() && !self.IsLoopback()
	})
}
