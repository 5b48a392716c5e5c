package peers

import (
	"encoding/base64"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestReadKeys(t *testing.T) {
	line := func(first byte) string { return base64.StdEncoding.EncodeToString((&Key{first})[:]) }
	read := func(text string) ([]Key, error) {
		file := filepath.Join(t.TempDir(), "peers.key")
		if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		return ReadKeys(file)
	}
	if keys, err := read(line(2) + "\r\n\n " + line(1) + "\n" + line(2)); err != nil || !slices.Equal(keys, []Key{{2}, {1}}) {
		t.Errorf("got %d keys, %v", len(keys), err)
	}
	var many string
	for i := range byte(maxKeys + 1) {
		many += line(i+1) + "\n"
	}
	for text, want := range map[string]string{
		"\n": "holds no key", line(1) + "\nc2VjcmV0": "line 2 is not 32 bytes", "c2VjcmV0!": "line 1 is not", line(0): "all zeros", many: "the most is 8",
	} {
		if _, err := read(text); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "c2VjcmV0") {
			t.Errorf("got %v, want %q and nothing from the file", err, want)
		}
	}
}

func TestNameStandsOnlyForAddressesThatAPeerCanHave(t *testing.T) {
	for self, want := range map[string]string{
		"192.0.2.1": "[192.0.2.2:1 192.0.2.3:1]", "2001:db8::1": "[[2001:db8::2]:1]", "127.0.0.1": "[192.0.2.2:1 127.0.1.1:1 192.0.2.3:1]",
	} {
		var all []netip.AddrPort
		for _, text := range []string{"192.0.2.2:1", "127.0.1.1:1", "[2001:db8::2]:1", "192.0.2.3:1"} {
			all = append(all, netip.MustParseAddrPort(text))
		}
		if got := fmt.Sprint(reachable(all, netip.MustParseAddr(self))); got != want {
			t.Errorf("for %s: got %s, want %s", self, got, want)
		}
	}
}

func TestWildcardTakesTheListedAddressOrTheOnlyOne(t *testing.T) {
	var interfaces []net.Addr
	wildcard := netip.MustParseAddrPort("0.0.0.0:9442")
	for _, step := range [][2]string{
		{"127.0.0.1/8", "no address"}, {"2001:db8::1/64", "no address"}, {"192.0.2.1/24", "192.0.2.1 <nil>"}, {"198.51.100.1/24", "list the one"},
	} {
		ip, network, _ := net.ParseCIDR(step[0])
		interfaces = append(interfaces, &net.IPNet{IP: ip, Mask: network.Mask})
		if got := fmt.Sprintln(pickAddress(interfaces, wildcard, nil)); !strings.Contains(got, step[1]) {
			t.Errorf("with %s: got %s, want %q", step[0], got, step[1])
		}
	}
	for join, want := range map[string]string{
		"192.0.2.9:9442 198.51.100.1:9442": "198.51.100.1 <nil>",
		"127.0.0.1:9442 127.0.0.1:9443":    "127.0.0.1 <nil>",
		"127.0.0.1:9442 192.0.2.9:9442":    "list the one",
		"198.51.100.1:9443":                "list the one",
	} {
		var listed []netip.AddrPort
		for address := range strings.FieldsSeq(join) {
			listed = append(listed, netip.MustParseAddrPort(address))
		}
		if got := fmt.Sprintln(pickAddress(interfaces, wildcard, listed)); !strings.Contains(got, want) {
			t.Errorf("with %s listed: got %s, want %q", join, got, want)
		}
	}
}

func TestLiteralAddressKeepsItsFamily(t *testing.T) {
	for address, want := range map[string]string{":1": "0.0.0.0:1", "[::]:1": "[::]:1", "127.0.0.1:1": "127.0.0.1:1", "[::1]:1": "[::1]:1"} {
		if got, err := lookUp(t.Context(), address); err != nil || got[0].String() != want {
			t.Errorf("%s: got %v, %v", address, got, err)
		}
	}
}
