// Package breaker decides whether a call may go to a webhook now, and to which of its replicas.
package breaker
