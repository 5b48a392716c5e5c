//go:build !linux

package server

// writers knows nothing off Linux.
type writers struct{}

func (writers) update(contents)  {}
func (writers) open(string) bool { return false }
func (writers) close()           {}
