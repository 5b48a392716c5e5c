// Package faults sets broken webhooks and broken callers on the real binary,
// over loopback sockets. Besides its own outcome, every test checks that the
// probes answered throughout, that nothing is still held at the end, and that
// the process would have fitted in the static pod.
//
// Tests that mostly wait run in parallel. Floods run one at a time, to stay
// within the usual limit on open files.
package faults
