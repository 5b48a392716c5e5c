package main

import (
	"context"
	"io"
	"net"
	"sync"
)

// startBalancer gives each new connection to the next address in turn and checks
// nothing, as a Service does while all its pods are ready.
func (t *trial) startBalancer(addresses []string) (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	ctx, cancel := context.WithCancel(context.Background())
	var relays sync.WaitGroup
	relays.Go(func() {
		for turn := 0; ; turn++ {
			caller, err := listener.Accept()
			if err != nil {
				return
			}
			relays.Go(func() { splice(ctx, caller, addresses[turn%len(addresses)]) })
		}
	})
	t.cleanups = append(t.cleanups, func() {
		_ = listener.Close()
		cancel()
		relays.Wait()
	})
	return listener.Addr().String(), nil
}

// splice copies both ways until either side or ctx ends.
func splice(ctx context.Context, caller net.Conn, address string) {
	defer caller.Close()
	server, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var copies sync.WaitGroup
	copies.Go(func() { _, _ = io.Copy(server, caller); cancel() })
	copies.Go(func() { _, _ = io.Copy(caller, server); cancel() })
	<-ctx.Done()
	_, _ = caller.Close(), server.Close()
	copies.Wait()
}
