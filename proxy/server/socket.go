package server

import (
	"fmt"
	"net"
)

// adminSocket is admin.socket. A reload can open it, since a restart is the last
// thing that someone who needs to purge in an outage should have to do.
type adminSocket struct {
	// port is nil if there is none.
	port  net.Listener
	serve func(net.Listener)
}

// move serves on another path, or on none. If it fails, the old one stays.
func (a *adminSocket) move(path string) (err error) {
	var next net.Listener
	if path != "" {
		if next, err = listenUnix(path); err != nil {
			return fmt.Errorf("admin.socket %s: %w", path, err)
		}
		a.serve(next)
	}
	if a.port != nil {
		_ = a.port.Close() // nothing more can be done about one that will not close
	}
	a.port = next
	return nil
}
