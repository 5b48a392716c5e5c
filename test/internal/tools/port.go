package tools

import (
	"fmt"
	"net"
)

// ReserveAddress returns a loopback address for a server that cannot listen on
// port 0 and say what it got.
//
// Merely closing a listener would let the kernel give its port to a parallel
// test. The port is left in TIME_WAIT instead: for a minute it is given to
// nobody, yet a server that names it, with the usual SO_REUSEADDR, can bind it.
func ReserveAddress() (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", fmt.Errorf("reserve a port: %w", err)
	}
	defer listener.Close()
	client, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		return "", fmt.Errorf("reserve a port: %w", err)
	}
	defer client.Close()
	server, err := listener.Accept()
	if err != nil {
		return "", fmt.Errorf("reserve a port: %w", err)
	}
	// The side that closes first is the one that waits.
	return listener.Addr().String(), server.Close()
}
