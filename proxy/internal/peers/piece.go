package peers

import (
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/breakwater/breakwater/proxy/internal/store"
	"github.com/breakwater/breakwater/proxy/internal/store/cache"
	"github.com/breakwater/breakwater/proxy/internal/store/ledger"
	"github.com/breakwater/breakwater/proxy/review"
)

// farOff bounds every duration on the wire, so that no sum of them overflows.
const farOff = 10 * 365 * 24 * time.Hour

// wirePiece is a store.Piece with each time as nanoseconds from its making.
type wirePiece struct {
	greeting
	Secrets        [][]byte          `json:"secrets,omitempty"`
	Tombstones     []wireTombstone   `json:"tombstones,omitempty"`
	Denials        []wireTombstone   `json:"denials,omitempty"`
	Allows         []wireAllow       `json:"allows,omitempty"`
	Canaries       map[string][]byte `json:"canaries,omitempty"`
	Next           store.Cursor      `json:"next"`
	MoreTombstones bool              `json:"moreTombstones,omitempty"`
	MoreAllows     bool              `json:"moreAllows,omitempty"`
}

type wireAllow struct {
	Webhook string         `json:"webhook"`
	Access  bool           `json:"access,omitempty"`
	Under   cache.SecretID `json:"under"`
	// Keys are the review's, the token's and the user's, end to end.
	Keys   []byte        `json:"keys"`
	Status int           `json:"status"`
	Body   []byte        `json:"body"`
	Age    time.Duration `json:"age"`
	Left   time.Duration `json:"left"`
	// Expires is absent if the token has no end of its own.
	Expires  *time.Duration `json:"expires,omitempty"`
	Unsure   bool           `json:"unsure,omitempty"`
	Outlived []ledger.ID    `json:"outlived,omitempty"`
}

const keySize = len(cache.Key{})

func toWire(piece store.Piece, self greeting) *wirePiece {
	now := self.Clock
	wire := &wirePiece{greeting: self, Next: piece.Next, MoreTombstones: piece.MoreTombstones, MoreAllows: piece.MoreAllows}
	wire.Canaries = map[string][]byte{}
	for webhook, canary := range piece.Canaries {
		wire.Canaries[webhook] = canary[:]
	}
	for _, secret := range piece.Secrets {
		wire.Secrets = append(wire.Secrets, secret[:])
	}
	wire.Tombstones, wire.Denials = tombstonesToWire(piece.Tombstones, now), tombstonesToWire(piece.Denials, now)
	for _, a := range piece.Allows {
		allow := wireAllow{
			Webhook: a.Webhook, Access: a.Kind == review.AccessReview, Under: a.Owner.Under,
			Keys: slices.Concat(a.Key[:], a.Owner.Token[:], a.Owner.User[:]), Status: a.Status, Body: []byte(a.Body),
			Age: now.Sub(a.Sent), Left: a.StaleUntil.Sub(now), Unsure: a.Unsure, Outlived: a.Outlived,
		}
		if !a.Expiry.IsZero() {
			allow.Expires = new(min(a.Expiry.Sub(now), farOff))
		}
		if allow.valid() { // it may have run out just now
			wire.Allows = append(wire.Allows, allow)
		}
	}
	return wire
}

func inRange(d time.Duration) bool { return 0 <= d && d <= farOff }

func isKey(b []byte) bool { return len(b) == keySize && cache.Key(b) != cache.Key{} }

func allKeys[K comparable](keys map[K][]byte) bool {
	return !slices.ContainsFunc(slices.Collect(maps.Values(keys)), func(key []byte) bool { return !isKey(key) })
}

func (a wireAllow) valid() bool {
	// A purge must be able to find it: by its user, and a token's allow by its token.
	return len(a.Keys) == 3*keySize && isKey(a.Keys[:keySize]) && (a.Access || isKey(a.Keys[keySize:2*keySize])) && isKey(a.Keys[2*keySize:]) &&
		a.Status >= http.StatusOK && a.Status <= http.StatusPartialContent &&
		inRange(a.Age) && inRange(a.Left) && (a.Expires == nil || inRange(*a.Expires))
}

func (t wireTombstone) valid() bool {
	return allKeys(t.Names) && allKeys(t.Review) && inRange(t.Age) && (t.Purge || len(t.Names) > 0)
}

// valid is all or nothing: the allows beside a tombstone that cannot be read are not safe.
func (w *wirePiece) valid() bool {
	return !slices.ContainsFunc(w.Secrets, func(s []byte) bool { return len(s) != len(cache.Secret{}) }) &&
		allKeys(w.Canaries) &&
		!slices.ContainsFunc(slices.Concat(w.Tombstones, w.Denials), func(t wireTombstone) bool { return !t.valid() }) &&
		!slices.ContainsFunc(w.Allows, func(a wireAllow) bool { return !a.valid() })
}

// piece puts a valid piece on our clock. It was made between the two times.
func (w *wirePiece) piece(asked, answered time.Time) store.Piece {
	piece := store.Piece{From: w.Profile, Next: w.Next, MoreTombstones: w.MoreTombstones, MoreAllows: w.MoreAllows}
	for webhook, canary := range w.Canaries {
		if piece.Canaries == nil {
			piece.Canaries = map[string]cache.Key{}
		}
		piece.Canaries[webhook] = cache.Key(canary)
	}
	for _, secret := range w.Secrets {
		piece.Secrets = append(piece.Secrets, cache.Secret(secret))
	}
	piece.Tombstones, piece.Denials = tombstonesOf(w.Tombstones, answered), tombstonesOf(w.Denials, answered)
	for _, a := range w.Allows {
		allow := store.Allow{Webhook: a.Webhook, Kind: review.TokenReview, Outlived: a.Outlived}
		if a.Access {
			allow.Kind = review.AccessReview
		}
		allow.Key, allow.Owner = cache.Key(a.Keys), cache.Owner{Token: cache.Key(a.Keys[keySize:]), User: cache.Key(a.Keys[2*keySize:]), Under: a.Under}
		allow.Status, allow.Body, allow.Unsure = a.Status, string(a.Body), a.Unsure
		allow.Sent, allow.StaleUntil = asked.Add(-a.Age), asked.Add(a.Left)
		if a.Expires != nil {
			allow.Expiry = asked.Add(*a.Expires)
		}
		piece.Allows = append(piece.Allows, allow)
	}
	return piece
}
