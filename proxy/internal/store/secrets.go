package store

import (
	"slices"
	"time"

	"github.com/breakwater/breakwater/proxy/internal/store/cache"
	"github.com/breakwater/breakwater/proxy/internal/store/ledger"
)

// maxSecrets bounds the work of a lookup that misses.
const maxSecrets = 32

type secret struct {
	*cache.Hasher
	id cache.SecretID
}

func newSecret(s cache.Secret) secret { return secret{&cache.Hasher{Secret: s}, s.ID()} }

// keyring is the secrets that entries may lie under. New ones go under the first.
// It is never changed in place.
type keyring []secret

func (k keyring) find(id cache.SecretID) (secret, bool) {
	if i := slices.IndexFunc(k, func(s secret) bool { return s.id == id }); i >= 0 {
		return k[i], true
	}
	return secret{}, false
}

// with adds secrets at the end, as far as there is room.
func (k keyring) with(more ...secret) keyring {
	k = slices.Clip(k)
	for _, s := range more {
		if _, known := k.find(s.id); !known && len(k) < maxSecrets {
			k = append(k, s)
		}
	}
	return k
}

func keyringOf(secrets []cache.Secret) (k keyring) {
	for _, s := range secrets {
		k = k.with(newSecret(s))
	}
	return k
}

// names returns a subject's name under each secret.
func (k keyring) names(domain cache.Domain, fields ...string) (names []ledger.Name) {
	for _, s := range k {
		names = append(names, ledger.Name{Under: s.id, Key: s.Sum(domain, nil, fields...)})
	}
	return names
}

func keysOf(lists ...[]ledger.Name) (keys []cache.Key) {
	for _, name := range slices.Concat(lists...) {
		keys = append(keys, name.Key)
	}
	return keys
}

func (s *Store) secrets() keyring { return *s.ring.Load() }

// setSecrets needs the lock held. Under a new first secret, no hit can match the tombstones so far.
func (s *Store) setSecrets(ring keyring) {
	old := s.ring.Load()
	if old != nil && slices.Equal(*old, ring) {
		return
	}
	if old != nil && (*old)[0].id != ring[0].id {
		s.unnamed = s.nextSerial()
	}
	s.ring.Store(&ring)
	s.headChanged = s.nextSerial()
}

// need keeps secrets for as long as an allow or a tombstone made under them now. The lock is held.
func (s *Store) need(ring keyring) {
	for _, secret := range ring {
		s.needed[secret.id] = time.Now()
	}
}

// learn takes a secret that is in use at a peer from those offered, if there is room.
func (s *Store) learn(offered keyring, id cache.SecretID) (known bool) {
	if news, ok := offered.find(id); ok {
		s.setSecrets(s.secrets().with(news))
		s.need(keyring{news})
	}
	_, known = s.secrets().find(id)
	return known
}
