package state

import (
	"bufio"
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"

	"github.com/breakwater/breakwater/proxy/internal/store/cache"
)

var errCorrupt = errors.New("it is corrupt or cut short")

// Decode reads a whole file or nothing.
func Decode(file io.Reader) (Snapshot, error) {
	in := bufio.NewReaderSize(file, 64<<10)
	header, _ := in.ReadSlice('\n') // what is missing fails to scan
	var (
		found int
		want  []byte
	)
	if _, err := fmt.Sscanf(string(header[:min(len(header), 128)]), magic+" %d %x\n", &found, &want); err != nil {
		return Snapshot{}, errCorrupt
	}
	if found != version {
		return Snapshot{}, fmt.Errorf("it is in format %d, and this release reads format %d", found, version)
	}
	sum := sha256.New()
	d := &decoder{json: json.NewDecoder(io.TeeReader(in, sum))}
	snap := d.snapshot()
	if _, err := d.json.Token(); d.bad || !errors.Is(err, io.EOF) || !bytes.Equal(want, sum.Sum(nil)) {
		return Snapshot{}, errCorrupt
	}
	return snap, nil
}

// decoder reads nothing more once it has met something bad.
type decoder struct {
	json *json.Decoder
	bad  bool
}

func get[T any](d *decoder) (value T) {
	d.bad = d.bad || d.json.Decode(&value) != nil
	return value
}

// each calls next for each element of an array, or member of an object. A null has none.
func (d *decoder) each(open json.Delim, next func()) {
	token, err := d.json.Token()
	if d.bad = d.bad || err != nil || token != nil && token != open; d.bad || token == nil {
		return
	}
	for !d.bad && d.json.More() {
		next()
	}
	_, err = d.json.Token()
	d.bad = d.bad || err != nil
}

// members skips a member that read does not know.
func (d *decoder) members(read func(name string) (known bool)) {
	d.each('{', func() {
		token, _ := d.json.Token()
		name, ok := token.(string)
		if d.bad = !ok; ok && !read(name) {
			get[json.RawMessage](d)
		}
	})
}

func (d *decoder) key(b []byte) (key [32]byte) {
	d.bad = d.bad || len(b) != len(key)
	copy(key[:], b)
	return key
}

func (d *decoder) snapshot() Snapshot {
	snap, hasSecret := Snapshot{Webhooks: map[string]Webhook{}}, false
	d.members(func(name string) bool {
		switch name {
		case "secret":
			snap.Secret, hasSecret = d.key(get[[]byte](d)), true
		case "saved":
			d.bad = d.json.Decode(&snap.Saved) != nil
		case "secrets":
			d.each('[', func() { snap.Secrets = append(snap.Secrets, d.key(get[[]byte](d))) })
		case "tombstones":
			d.each('[', func() { snap.Tombstones = append(snap.Tombstones, d.tombstone()) })
		case "webhooks":
			d.members(func(name string) bool {
				snap.Webhooks[name] = d.webhook()
				return true
			})
		default:
			return false
		}
		return true
	})
	d.bad = d.bad || !hasSecret
	own := snap.Secret.ID()
	for _, hook := range snap.Webhooks {
		for _, records := range [][]cache.Record{hook.Tokens, hook.Access} {
			for i := range records {
				records[i].Owner.Under = cmp.Or(records[i].Owner.Under, own)
			}
		}
	}
	return snap
}

func (d *decoder) webhook() (hook Webhook) {
	d.members(func(name string) bool {
		switch name {
		case "canary":
			hook.Canary = d.key(get[[]byte](d))
		case "tokens":
			d.each('[', func() { hook.Tokens = append(hook.Tokens, d.record()) })
		case "access":
			d.each('[', func() { hook.Access = append(hook.Access, d.record()) })
		default:
			return false
		}
		return true
	})
	return hook
}

func (d *decoder) record() cache.Record {
	r := get[wireRecord](d)
	d.bad = d.bad || r.Status < http.StatusOK || r.Status > http.StatusPartialContent
	if r.Expiry.IsZero() && !r.NoExpiry {
		r.Expiry = r.StaleUntil
	}
	return cache.Record{
		Mark:   cache.Mark{Key: d.key(r.Key), Owner: cache.Owner{Token: d.key(r.Token), User: d.key(r.User), Under: r.Under}, Sent: r.Sent},
		Status: r.Status, Body: slices.Clip([]byte(r.Body)), StaleUntil: r.StaleUntil, Expiry: r.Expiry, FromPeer: r.FromPeer,
	}
}

func (d *decoder) tombstone() cache.Tombstone {
	wire := get[wireTombstone](d)
	t := cache.Tombstone{ID: wire.ID, At: wire.At, Purge: wire.Purge}
	for _, name := range wire.Names {
		t.Names = append(t.Names, cache.Name{Under: name.Under, Key: d.key(name.Key)})
	}
	return t
}
