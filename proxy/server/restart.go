package server

import (
	"fmt"

	"github.com/breakwater/breakwater/config"
)

// servable is next, less the changes that must wait for a restart.
//
// A key waits together with those that were checked against it. A file that moves
// the listener to loopback and drops client certificates must not drop them on the
// public address that is still being served.
func servable(running, next *config.Config) *config.Config {
	cfg := *next
	if next.Listen.Address != running.Listen.Address || (next.Listen.TLS.CertFile == "") != (running.Listen.TLS.CertFile == "") {
		cfg.Listen = running.Listen
	}
	if next.Peers.Address == "" || running.Peers.Address == "" {
		cfg.Peers = running.Peers
	}
	cfg.Peers.Address, cfg.Admin.Address, cfg.State.Dir = running.Peers.Address, running.Admin.Address, running.State.Dir
	return &cfg
}

// restartNotice is empty if no key waits.
func restartNotice(waiting []config.Key) string {
	if len(waiting) == 0 {
		return ""
	}
	return fmt.Sprintf("a change to %s needs a restart; all else is applied", waiting)
}
