package doctor

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/breakwater/breakwater/proxy/upstream"
)

// resolveReplicas returns each distinct address that the list leads to.
func (w *webhookExam) resolveReplicas(ctx context.Context, timeout time.Duration) (addresses []string) {
	for _, replica := range w.settings.Upstream.Replicas {
		host, port, _ := net.SplitHostPort(replica) // The config has checked it.
		lookup, cancel := context.WithTimeout(ctx, timeout)
		ips, err := net.DefaultResolver.LookupNetIP(lookup, "ip", host)
		cancel()
		if err != nil {
			w.reportLookup(fmt.Sprintf("cannot resolve the replica %s: %v", replica, err), "check the name, or use an IP address", w.reporter)
			continue
		}
		var found []string
		for _, ip := range ips {
			found = append(found, net.JoinHostPort(ip.Unmap().String(), port))
		}
		slices.Sort(found)
		if _, err := netip.ParseAddr(host); err != nil {
			w.ok("dns", "%s resolves to %v", replica, found)
		}
		for _, address := range found {
			if !slices.Contains(addresses, address) {
				addresses = append(addresses, address)
			}
		}
	}
	return addresses
}

// dialOnly goes to one replica, whatever address the URL has.
func dialOnly(address string) upstream.DialFunc {
	return func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, address)
	}
}
