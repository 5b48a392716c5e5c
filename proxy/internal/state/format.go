// Package state keeps allows on disk across a restart. The file holds no token,
// but it holds identities and the HMAC key, and whoever can write it can forge
// an allow.
package state

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/breakwater/breakwater/proxy/internal/cache"
)

// A file is one line, "breakwater-state VERSION SHA256", then the JSON that the
// checksum covers.
const (
	magic   = "breakwater-state"
	version = 1
)

// Snapshot is what one file holds.
type Snapshot struct {
	Secret   cache.Secret
	Saved    time.Time
	Webhooks map[string]Webhook
}

// Webhook is one webhook's part of a Snapshot.
type Webhook struct {
	// Canary stands for the canary that has passed, or is zero.
	Canary         cache.Key
	Tokens, Access []cache.Record
}

type wireSnapshot struct {
	Secret   []byte                 `json:"secret"`
	Saved    time.Time              `json:"saved"`
	Webhooks map[string]wireWebhook `json:"webhooks"`
}

type wireWebhook struct {
	Canary []byte       `json:"canary"`
	Tokens []wireRecord `json:"tokens"`
	Access []wireRecord `json:"access"`
}

type wireRecord struct {
	Key        []byte    `json:"key"`
	Token      []byte    `json:"tokenHMAC"`
	User       []byte    `json:"userHMAC"`
	Status     int       `json:"status"`
	Body       string    `json:"body"`
	Sent       time.Time `json:"sent"`
	StaleUntil time.Time `json:"staleUntil"`
}

var errCorrupt = errors.New("it is corrupt or cut short")

// Encode returns a file's bytes.
func Encode(snap Snapshot) ([]byte, error) {
	wire := wireSnapshot{Secret: snap.Secret[:], Saved: snap.Saved.UTC(), Webhooks: map[string]wireWebhook{}}
	for name, hook := range snap.Webhooks {
		wire.Webhooks[name] = wireWebhook{hook.Canary[:], toWire(hook.Tokens), toWire(hook.Access)}
	}
	payload, err := json.Marshal(wire)
	if err != nil {
		return nil, err
	}
	return append(fmt.Appendf(nil, "%s %d %x\n", magic, version, sha256.Sum256(payload)), payload...), nil
}

func toWire(records []cache.Record) []wireRecord {
	wire := make([]wireRecord, len(records))
	for i := range records {
		r := &records[i]
		wire[i] = wireRecord{r.Key[:], r.Owner.Token[:], r.Owner.User[:], r.Status, string(r.Body), r.Sent.UTC(), r.StaleUntil.UTC()}
	}
	return wire
}

// Decode reads a whole file or nothing.
func Decode(data []byte) (Snapshot, error) {
	header, payload, _ := bytes.Cut(data, []byte("\n"))
	var (
		found int
		sum   []byte
		wire  wireSnapshot
	)
	if _, err := fmt.Sscanf(string(header[:min(len(header), 128)]), magic+" %d %x", &found, &sum); err != nil {
		return Snapshot{}, errCorrupt
	}
	if found != version {
		return Snapshot{}, fmt.Errorf("it is in format %d, and this release reads format %d", found, version)
	}
	want := sha256.Sum256(payload)
	if !bytes.Equal(sum, want[:]) || json.Unmarshal(payload, &wire) != nil || len(wire.Secret) != len(cache.Secret{}) {
		return Snapshot{}, errCorrupt
	}
	snap := Snapshot{Secret: cache.Secret(wire.Secret), Saved: wire.Saved, Webhooks: map[string]Webhook{}}
	for name, hook := range wire.Webhooks {
		tokens, tokensOK := fromWire(hook.Tokens)
		access, accessOK := fromWire(hook.Access)
		if !tokensOK || !accessOK || !isKey(hook.Canary) {
			return Snapshot{}, errCorrupt
		}
		snap.Webhooks[name] = Webhook{cache.Key(hook.Canary), tokens, access}
	}
	return snap, nil
}

func fromWire(wire []wireRecord) (records []cache.Record, ok bool) {
	for _, r := range wire {
		if !isKey(r.Key) || !isKey(r.Token) || !isKey(r.User) || r.Status < http.StatusOK || r.Status > http.StatusPartialContent {
			return nil, false
		}
		records = append(records, cache.Record{
			Key: cache.Key(r.Key), Owner: cache.Owner{Token: cache.Key(r.Token), User: cache.Key(r.User)},
			Status: r.Status, Body: []byte(r.Body), Sent: r.Sent, StaleUntil: r.StaleUntil,
		})
	}
	return records, true
}

func isKey(b []byte) bool { return len(b) == len(cache.Key{}) }
