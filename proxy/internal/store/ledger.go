package store

import (
	"crypto/rand"
	"encoding/binary"
	"sync"
	"sync/atomic"
	"time"

	"github.com/breakwater/breakwater/proxy/internal/store/cache"
)

// ledger is what the store and all of its webhooks have in common.
type ledger struct {
	// own is this instance's secret, which outlasts any change of the peers' keys.
	own  secret
	ring atomic.Pointer[keyring]
	// heard is closed once allows from before this start may be given.
	heard chan struct{}

	// mu is held to file an allow and to apply a tombstone, so that no allow
	// misses one. A cache hit does not take it.
	mu         sync.Mutex
	tombstones cache.Tombstones
	// common are the secrets that come from the peers' keys. Without peers there are none.
	common keyring
}

func (l *ledger) secrets() keyring { return *l.ring.Load() }

// bury leaves a tombstone, if there are peers to tell. The lock is held.
func (l *ledger) bury(purge bool, names ...cache.Name) {
	if len(l.common) > 0 {
		l.tombstones.Add(cache.Tombstone{ID: cache.TombstoneID(randomID()), At: time.Now(), Purge: purge, Names: names})
	}
}

func randomID() uint64 {
	var id [8]byte
	rand.Read(id[:])
	return binary.BigEndian.Uint64(id[:])
}

// learn reports whether a secret is known, after taking it from those offered if
// there is room. The lock is held.
func (l *ledger) learn(offered keyring, id cache.SecretID) bool {
	if _, known := l.secrets().find(id); known {
		return true
	}
	s, ok := offered.find(id)
	if ok = ok && len(l.secrets()) < maxSecrets; ok {
		ring := l.secrets().with(s)
		l.ring.Store(&ring)
	}
	return ok
}
