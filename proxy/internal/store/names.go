package store

import (
	"slices"
	"time"

	"github.com/breakwater/breakwater/proxy/internal/store/cache"
	"github.com/breakwater/breakwater/proxy/internal/store/ledger"
	"github.com/breakwater/breakwater/proxy/review"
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

func (k keyring) has(id cache.SecretID) bool {
	return slices.ContainsFunc(k, func(s secret) bool { return s.id == id })
}

// with adds secrets at the end, as far as there is room.
func (k keyring) with(more ...cache.Secret) keyring {
	for _, raw := range more {
		if s := newSecret(raw); !k.has(s.id) && len(k) < maxSecrets {
			k = append(slices.Clip(k), s)
		}
	}
	return k
}

func (k keyring) raw() (secrets []cache.Secret) {
	for _, s := range k {
		secrets = append(secrets, s.Secret)
	}
	return secrets
}

// each returns a subject's name under each secret.
func (k keyring) each(key func(secret) cache.Key) (names []ledger.Name) {
	for _, s := range k {
		names = append(names, ledger.Name{Under: s.id, Key: key(s)})
	}
	return names
}

func (k keyring) names(domain cache.Domain, fields ...string) []ledger.Name {
	return k.each(func(s secret) cache.Key { return s.Sum(domain, nil, fields...) })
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
	old := s.secrets()
	if slices.Equal(old.raw(), ring.raw()) {
		return
	}
	if len(old) > 0 && old[0].id != ring[0].id {
		s.unnamed = s.nextSerial()
	}
	s.ring.Store(&ring)
	s.headChanged = s.nextSerial()
}

// learn takes a secret that is in use at a peer from those offered, if there is room.
func (s *Store) learn(offered keyring, id cache.SecretID) (known bool) {
	if i := slices.IndexFunc(offered, func(o secret) bool { return o.id == id }); i >= 0 {
		s.needed[id] = time.Now()
		if !s.secrets().has(id) {
			s.setSecrets(s.secrets().with(offered[i].Secret))
		}
	}
	return s.secrets().has(id)
}

// Question is all that a verdict may depend on.
type Question struct {
	// Identity is the upstream's. Name is upstream.identity, which takes its place if set.
	Identity, Name string
	// Query is the request's less the time-out. Authorization is the caller's
	// header, if that is forwarded.
	Path, Query, Authorization string
	// Body has not been parsed, and may be anything.
	Body []byte
	// looked is the key that Lookup has worked out, so that an Inquiry need not.
	looked ledger.Name
}

// key is the question's key under one secret.
func (q Question) key(s secret) cache.Key {
	if q.looked.Under == s.id {
		return q.looked.Key
	}
	head, rest, tail := review.Canonical(q.Body)
	if q.Name != "" {
		// The extra field keeps a name from passing for a URL.
		return s.SumFramed(cache.OfReview, head, rest, tail, "", q.Name, q.Path, q.Query, q.Authorization)
	}
	return s.SumFramed(cache.OfReview, head, rest, tail, q.Identity, q.Path, q.Query, q.Authorization)
}

// names returns today's key under each secret, and then the earlier ones. With
// restored, those include the first release's, which hashed the body as it came.
func (q Question) names(ring keyring, restored bool) []ledger.Name {
	names := ring.each(q.key)
	if q.Name != "" {
		q.Name, q.looked = "", ledger.Name{}
		names = append(names, ring.each(q.key)...)
	}
	if !restored {
		return names
	}
	for _, body := range [...][]byte{q.Body, review.Respell(q.Body)} {
		exact := func(s secret) cache.Key {
			return s.Sum(cache.OfReview, body, q.Identity, q.Path, q.Query, q.Authorization)
		}
		if body != nil {
			names = append(names, ring.each(exact)...)
		}
	}
	return names
}

// bearers returns the names of whoever a denial is about, whatever the upstream. For
// access that includes the path: a chain of authorizers is asked the very same review.
func (q Question) bearers(ring keyring, r review.Review) []ledger.Name {
	if r.Kind == review.TokenReview {
		return ring.names(cache.OfToken, r.Token.Canonical().Reveal())
	}
	head, rest, tail := review.Canonical(q.Body)
	return ring.each(func(s secret) cache.Key {
		return s.SumFramed(cache.OfAccess, head, rest, tail, q.Path, q.Query, q.Authorization)
	})
}
