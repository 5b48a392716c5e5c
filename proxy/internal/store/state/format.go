// Package state keeps allows on disk across a restart. The file holds no token,
// but it holds identities and the HMAC keys, and whoever can write it can forge
// an allow.
package state

import (
	"time"

	"github.com/breakwater/breakwater/proxy/internal/store/cache"
)

// A file is one line, "breakwater-state VERSION SHA256", then the JSON that the
// checksum covers. It is written and read a record at a time, since it can be as
// large as the cache.
//
// Members may be added within a version if a release that skips them stays safe.
// The first release knows none of those marked omitempty or omitzero, nor
// "secrets" and "tombstones".
const (
	magic   = "breakwater-state"
	version = 1
)

// Snapshot is what one file holds.
type Snapshot struct {
	// Secret is this instance's own, and Secrets the others that are still in use.
	Secret     cache.Secret
	Secrets    []cache.Secret
	Saved      time.Time
	Webhooks   map[string]Webhook
	Tombstones []cache.Tombstone
}

// Webhook is one webhook's part of a Snapshot.
type Webhook struct {
	// Canary stands for the canary that has passed, or is zero.
	Canary         cache.Key
	Tokens, Access []cache.Record
}

type wireRecord struct {
	Key        []byte    `json:"key"`
	Token      []byte    `json:"tokenHMAC"`
	User       []byte    `json:"userHMAC"`
	Status     int       `json:"status"`
	Body       string    `json:"body"`
	Sent       time.Time `json:"sent"`
	StaleUntil time.Time `json:"staleUntil"`
	// Under is absent for the file's own secret.
	Under cache.SecretID `json:"under,omitempty"`
	// With neither of these, staleUntil may be the token's expiry.
	Expiry   time.Time `json:"expiry,omitzero"`
	NoExpiry bool      `json:"noExpiry,omitempty"`
	FromPeer bool      `json:"fromPeer,omitempty"`
}

type wireTombstone struct {
	ID    cache.TombstoneID `json:"id"`
	At    time.Time         `json:"at"`
	Purge bool              `json:"purge,omitempty"`
	Names []wireName        `json:"names,omitempty"`
}

type wireName struct {
	Under cache.SecretID `json:"under"`
	Key   []byte         `json:"key"`
}
