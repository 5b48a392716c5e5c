package peers

import (
	"cmp"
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
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	ips, err := net.DefaultResolver.LookupNetIP(ctx, "ip", cmp.Or(host, "0.0.0.0"))
	var all []netip.AddrPort
	for _, ip := range ips {
		all = append(all, netip.AddrPortFrom(ip.Unmap(), uint16(port)))
	}
	return all, err
}

// ownAddress returns where to listen, and the IP address that peers are to call.
func ownAddress(ctx context.Context, address string, join []string) (bind netip.AddrPort, advertise netip.Addr, err error) {
	all, err := lookUp(ctx, address)
	if err != nil {
		return bind, advertise, err
	}
	bind = all[max(0, slices.IndexFunc(all, func(a netip.AddrPort) bool { return !a.Addr().IsLoopback() }))]
	if !bind.Addr().IsUnspecified() {
		return bind, bind.Addr(), nil
	}
	interfaces, err := net.InterfaceAddrs()
	if err != nil {
		return bind, advertise, err
	}
	var listed []netip.AddrPort
	for _, entry := range join {
		addresses, err := lookUp(ctx, entry)
		if err != nil {
			addresses = []netip.AddrPort{{}} // somewhere else; status tells of it
		}
		listed = append(listed, addresses...)
	}
	advertise, err = pickAddress(interfaces, bind, listed)
	return bind, advertise, err
}

// pickAddress is for a config that serves every node. The address is the one that peers.join
// lists, or else the only one, as in a pod. A guess could leave peers calling a bridge.
func pickAddress(interfaces []net.Addr, bind netip.AddrPort, listed []netip.AddrPort) (netip.Addr, error) {
	// Many hosts give their own name a loopback address, which no other host can call.
	oneHost := !slices.ContainsFunc(listed, func(a netip.AddrPort) bool { return !a.Addr().IsLoopback() })
	var found []netip.Addr
	for _, a := range interfaces {
		prefix, err := netip.ParsePrefix(a.String())
		switch ip := prefix.Addr(); {
		case err != nil || ip.Is4() != bind.Addr().Is4():
		case slices.Contains(listed, netip.AddrPortFrom(ip, bind.Port())) && (oneHost || !ip.IsLoopback()):
			return ip, nil
		case ip.IsGlobalUnicast():
			found = append(found, ip)
		}
	}
	switch len(found) {
	case 0:
		return netip.Addr{}, errors.New("this host has no address of that family for peers to call")
	case 1:
		return found[0], nil
	default:
		return netip.Addr{}, fmt.Errorf("this host has the addresses %v; list the one that peers should call in peers.join, or put it in peers.address", found)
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
