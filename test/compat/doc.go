// Package compat compares this checkout with the last release, which it builds
// from git: the Go API, the command line, the config format, the admin routes,
// the metrics and the state folder. Additions pass, and losses fail.
package compat
