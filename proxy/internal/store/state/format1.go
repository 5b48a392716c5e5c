package state

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"io"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/breakwater/breakwater/proxy/internal/store/cache"
	"github.com/breakwater/breakwater/proxy/internal/store/ledger"
	"github.com/breakwater/breakwater/proxy/review"
)

// format1 follows the line "breakwater-state 1 SHA256". The first release wrote no
// secrets or tombstones, and nothing of an allow's secret, expiry or origin.
type format1 struct {
	Secret     *cache.Secret      `json:"secret"`
	Saved      time.Time          `json:"saved"`
	Secrets    []cache.Secret     `json:"secrets"`
	Tombstones []ledger.Tombstone `json:"tombstones"`
	Webhooks   map[string]struct {
		Canary cache.Key `json:"canary"`
		Tokens []allow1  `json:"tokens"`
		Access []allow1  `json:"access"`
	} `json:"webhooks"`
}

type allow1 struct {
	cache.Record
	// With neither this nor an expiry, staleUntil may be the token's expiry.
	NoExpiry bool `json:"noExpiry"`
}

func decodeFormat1(in io.Reader, checksum string, visit func(Record)) error {
	var file format1
	sum := sha256.New()
	err := json.UnmarshalRead(io.TeeReader(in, sum), &file, jsontext.AllowInvalidUTF8(true))
	if err != nil || file.Secret == nil || checksum != fmt.Sprintf("%x", sum.Sum(nil)) {
		return errCorrupt
	}
	visit(Record{Start: &Start{Secret: *file.Secret, Saved: file.Saved}})
	for _, secret := range file.Secrets {
		visit(Record{Secret: &secret})
	}
	for _, t := range file.Tombstones {
		visit(Record{Tombstone: &t})
	}
	own := file.Secret.ID()
	for name, hook := range file.Webhooks {
		visit(Record{Webhook: &Webhook{Name: name, Canary: hook.Canary}})
		for _, a := range hook.Tokens {
			visit(Record{Token: a.migrate(review.TokenReview, own)})
		}
		for _, a := range hook.Access {
			visit(Record{Access: a.migrate(review.AccessReview, own)})
		}
	}
	return nil
}

// migrate returns nil for what is no allow.
func (a allow1) migrate(kind review.Kind, own cache.SecretID) *cache.Record {
	r := &a.Record
	body, isAllow := review.Reread(kind, []byte(r.Body))
	if !isAllow || !r.HasStatusOfAllow() {
		return nil
	}
	r.Body, r.Under = string(body), cmp.Or(r.Under, own)
	if r.Expiry.IsZero() && !a.NoExpiry {
		r.Expiry = r.StaleUntil
	}
	return r
}
