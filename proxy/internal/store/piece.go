package store

import (
	"maps"
	"slices"
	"time"

	"github.com/breakwater/breakwater/proxy/internal/store/cache"
	"github.com/breakwater/breakwater/proxy/internal/store/ledger"
)

// farOff bounds every duration in a piece, so that no sum of them overflows.
const farOff = 10 * 365 * 24 * time.Hour

// Piece is the next part of what one store holds and another lacks. Its JSON is what
// peers exchange. Each time in it counts from its making.
type Piece struct {
	From Profile `json:"profile"`
	// Secrets are those that the rest lies under.
	Secrets    []cache.Secret `json:"secrets,omitempty"`
	Tombstones []Tombstone    `json:"tombstones,omitempty"`
	// Denials are the passing ones that the sender was given itself.
	Denials []Tombstone `json:"denials,omitempty"`
	Allows  []Allow     `json:"allows,omitempty"`
	// Canaries holds, by webhook, the canary that has passed there.
	Canaries map[string]cache.Key `json:"canaries,omitempty"`
	Next     Cursor               `json:"next"`
	// Tombstones and denials come first: there are no allows until MoreTombstones is false.
	MoreTombstones bool `json:"moreTombstones,omitzero"`
	MoreAllows     bool `json:"moreAllows,omitzero"`
}

// Cursor is how much of one store another has taken. The zero value is nothing.
type Cursor struct {
	// Run is the store's at the time. Under another, the rest means nothing.
	Run        uint64           `json:"run"`
	Tombstones uint64           `json:"tombstones"`
	Denials    uint64           `json:"denials,omitzero"`
	Allows     map[string]Place `json:"allows"`
}

// Place is a Cursor's part for one webhook.
type Place struct {
	Tokens uint64 `json:"tokens"`
	Access uint64 `json:"access"`
}

// Profile is what peers must know of each other to share allows.
type Profile struct {
	// Run changes with each start, and with each reload that changes Upstreams.
	Run uint64 `json:"run"`
	// Upstreams holds each webhook's Settings.Upstream.
	Upstreams map[string]string `json:"upstreams"`
	// Config is the fingerprint. An older release has none, and takes no passing denials.
	Config string `json:"config,omitzero"`
	// Life is the longest that any of its allows is good for.
	Life time.Duration `json:"life,omitzero"`
}

func (p Profile) has(upstream string) bool {
	return slices.Contains(slices.Collect(maps.Values(p.Upstreams)), upstream)
}

// Disagreements returns, in order, the webhooks of either that the other lacks.
func (p Profile) Disagreements(other Profile) (names []string) {
	for _, pair := range [...][2]Profile{{p, other}, {other, p}} {
		for name, upstream := range pair[0].Upstreams {
			if !pair[1].has(upstream) {
				names = append(names, name)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Tombstone is a ledger.Tombstone between peers. An older release skips the last three members.
type Tombstone struct {
	ID      ledger.ID                    `json:"id"`
	Age     time.Duration                `json:"age"`
	Purge   bool                         `json:"purge,omitzero"`
	Names   map[cache.SecretID]cache.Key `json:"names,omitempty"`
	Dated   bool                         `json:"dated,omitzero"`
	AnyCase bool                         `json:"anyCase,omitzero"`
	Review  map[cache.SecretID]cache.Key `json:"review,omitempty"`
}

// Allow is a cache.Record between peers.
type Allow struct {
	// Webhook is the sender's name for it.
	Webhook string         `json:"webhook"`
	Access  bool           `json:"access,omitzero"`
	Under   cache.SecretID `json:"under"`
	// Keys are the review's, the token's and the user's, end to end.
	Keys   [3 * keySize]byte `json:"keys"`
	Status int               `json:"status"`
	Body   []byte            `json:"body"`
	Age    time.Duration     `json:"age"`
	Left   time.Duration     `json:"left"`
	// Expires is absent if the token has no end of its own.
	Expires *time.Duration `json:"expires,omitzero"`
	Unsure  bool           `json:"unsure,omitzero"`
	// Outlived are tombstones of its subject that the sender knows to be older than it.
	Outlived []ledger.ID `json:"outlived,omitempty"`
}

const keySize = len(cache.Key{})

func bySecret(names []ledger.Name) map[cache.SecretID]cache.Key {
	keys := map[cache.SecretID]cache.Key{}
	for _, name := range names {
		keys[name.Under] = name.Key
	}
	return keys
}

func namesOf(keys map[cache.SecretID]cache.Key) (names []ledger.Name) {
	for under, key := range keys {
		names = append(names, ledger.Name{Under: under, Key: key})
	}
	return names
}

// tombstone is as new as it can be, if the piece came at answered.
func (t Tombstone) tombstone(answered time.Time) ledger.Tombstone {
	return ledger.Tombstone{
		ID: t.ID, At: answered.Add(-t.Age), Purge: t.Purge, Dated: t.Dated, AnyCase: t.AnyCase, Names: namesOf(t.Names), Review: namesOf(t.Review),
	}
}

// record is as old as it can be, if the piece was asked for at asked.
func (a Allow) record(asked time.Time) cache.Record {
	r := cache.Record{Status: a.Status, Body: string(a.Body), StaleUntil: asked.Add(a.Left)}
	r.Key, r.Sent, r.Unsure = cache.Key(a.Keys[:]), asked.Add(-a.Age), a.Unsure
	r.Owner = cache.Owner{Token: cache.Key(a.Keys[keySize:]), User: cache.Key(a.Keys[2*keySize:]), Under: a.Under}
	if a.Expires != nil {
		r.Expiry = asked.Add(*a.Expires)
	}
	return r
}

func inRange(d time.Duration) bool { return 0 <= d && d <= farOff }

// invalid also marks an allow that a purge could not find by its user or token.
func (a Allow) invalid() bool {
	r, none := a.record(time.Time{}), cache.Key{}
	return r.Key == none || r.User == none || r.Token == none && !a.Access || !r.HasStatusOfAllow() ||
		!inRange(a.Age) || !inRange(a.Left) || a.Expires != nil && !inRange(*a.Expires)
}

func (t Tombstone) invalid() bool {
	return !inRange(t.Age) || !t.Purge && len(t.Names) == 0 || slices.Contains(keysOf(namesOf(t.Names), namesOf(t.Review)), cache.Key{})
}

// Valid is all or nothing: the allows beside a tombstone that cannot be read are not safe.
func (p *Piece) Valid() bool {
	return !slices.ContainsFunc(slices.Concat(p.Tombstones, p.Denials), Tombstone.invalid) && !slices.ContainsFunc(p.Allows, Allow.invalid)
}
