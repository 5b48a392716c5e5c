// Package compat compares this checkout with each release, which it builds from
// git: the command line, the config format, the admin routes, the JSON fields, the
// metrics, the state folder and init's output. Additions pass, and losses fail.
package compat
