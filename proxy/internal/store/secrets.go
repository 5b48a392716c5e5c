package store

import (
	"slices"

	"github.com/breakwater/breakwater/proxy/internal/store/cache"
	"github.com/breakwater/breakwater/proxy/review"
)

// maxSecrets bounds the work of a lookup that misses.
const maxSecrets = 32

type secret struct {
	*cache.Hasher
	id cache.SecretID
}

func newSecret(s cache.Secret) secret { return secret{&cache.Hasher{Secret: s}, s.ID()} }

// owner returns what purges will find an answer by. user is the name in a token's allow.
func (s secret) owner(r review.Review, verdict review.Verdict, user string) cache.Owner {
	if r.Kind == review.AccessReview {
		return cache.Owner{User: s.Sum(cache.OfUser, nil, r.User), Under: s.id}
	}
	owner := cache.Owner{Token: s.Sum(cache.OfToken, nil, r.Token.Reveal()), Under: s.id}
	if verdict == review.Allow {
		owner.User = s.Sum(cache.OfUser, nil, user)
	}
	return owner
}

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

// Question is all that a verdict may depend on.
type Question struct {
	// Identity is the upstream's. Name is upstream.identity, which takes its place if set.
	Identity, Name string
	// Query is the request's less the time-out. Authorization is the caller's
	// header, if that is forwarded.
	Path, Query, Authorization string
	// Body has not been parsed, and may be anything.
	Body []byte
}

// key is the question's key under one secret.
func (q Question) key(s secret) cache.Key {
	head, rest, tail := review.Canonical(q.Body)
	if q.Name != "" {
		// The extra field keeps a name from passing for a URL.
		return s.SumFramed(cache.OfReview, head, rest, tail, "", q.Name, q.Path, q.Query, q.Authorization)
	}
	return s.SumFramed(cache.OfReview, head, rest, tail, q.Identity, q.Path, q.Query, q.Authorization)
}

// names returns every key that the question has or may have had, today's first.
// Those of the first release can only have come from disk or a peer, as imported says.
func (q Question) names(ring keyring, imported bool) (names []cache.Name) {
	unnamed := q
	unnamed.Name = ""
	var spellings [2][]byte
	if imported {
		spellings = [...][]byte{q.Body, review.Respell(q.Body)}
	}
	for _, s := range ring {
		add := func(key cache.Key) {
			if name := (cache.Name{Under: s.id, Key: key}); !slices.Contains(names, name) {
				names = append(names, name)
			}
		}
		if add(q.key(s)); q.Name != "" {
			add(unnamed.key(s))
		}
		// The first release hashed the body as it came.
		for _, body := range spellings {
			if body != nil {
				add(s.Sum(cache.OfReview, body, q.Identity, q.Path, q.Query, q.Authorization))
			}
		}
	}
	return names
}
