package store

import (
	"slices"

	"github.com/breakwater/breakwater/proxy/internal/store/cache"
	"github.com/breakwater/breakwater/proxy/internal/store/ledger"
	"github.com/breakwater/breakwater/proxy/review"
)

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
func (q Question) names(ring keyring) (names []ledger.Name) {
	unnamed := q
	unnamed.Name = ""
	spellings := [...][]byte{q.Body, review.Respell(q.Body)}
	for _, s := range ring {
		add := func(key cache.Key) {
			if name := (ledger.Name{Under: s.id, Key: key}); !slices.Contains(names, name) {
				names = append(names, name)
			}
		}
		add(q.key(s))
		if q.Name != "" {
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

// bearers returns the names of whoever a denial is about, whatever the upstream. For
// access that includes the path: a chain of authorizers is asked the very same review.
func (q Question) bearers(ring keyring, r review.Review) (names []ledger.Name) {
	if r.Kind == review.TokenReview {
		return ring.names(cache.OfToken, r.Token.Canonical().Reveal())
	}
	head, rest, tail := review.Canonical(q.Body)
	for _, s := range ring {
		names = append(names, ledger.Name{Under: s.id, Key: s.SumFramed(cache.OfAccess, head, rest, tail, q.Path, q.Query, q.Authorization)})
	}
	return names
}
