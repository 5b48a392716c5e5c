package state

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/breakwater/breakwater/proxy/internal/store/cache"
)

// sample is what testdata/format1 holds.
func sample() Snapshot {
	saved, own := time.Date(2026, 1, 2, 3, 4, 5, 6, time.UTC), cache.Secret{1}
	return Snapshot{Secret: own, Saved: saved, Webhooks: map[string]Webhook{"legacy": {
		Canary: cache.Key{2},
		Tokens: []cache.Record{{
			Mark:   cache.Mark{Key: cache.Key{3}, Owner: cache.Owner{Token: cache.Key{4}, User: cache.Key{5}, Under: own.ID()}, Sent: saved.Add(-time.Minute)},
			Status: 201, Body: []byte(`{"status":{"authenticated":true,"user":{"username":"é:` + "\x00" + `"}}}`),
			StaleUntil: saved.Add(10 * time.Minute), Expiry: saved.Add(10 * time.Minute),
		}},
		Access: []cache.Record{{
			Mark:   cache.Mark{Key: cache.Key{6}, Owner: cache.Owner{Under: own.ID()}, Sent: saved},
			Status: 200, Body: []byte(`{"status":{"allowed":true}}`), StaleUntil: saved.Add(time.Minute), Expiry: saved.Add(time.Minute),
		}},
	}}}
}

// sampleWithPeers is what testdata/format1-peers holds.
func sampleWithPeers() Snapshot {
	snap, common := sample(), cache.Secret{7}
	snap.Secrets = []cache.Secret{common}
	snap.Tombstones = []cache.Tombstone{
		{ID: 8, At: snap.Saved.Add(-time.Hour), Purge: true},
		{ID: 1<<64 - 1, At: snap.Saved, Names: []cache.Name{{Under: common.ID(), Key: cache.Key{9}}}},
	}
	hook := snap.Webhooks["legacy"]
	hook.Tokens[0].Owner.Under, hook.Tokens[0].Expiry = common.ID(), snap.Saved.Add(time.Hour)
	hook.Access[0].Expiry = time.Time{}
	return snap
}

func decode(data []byte) (Snapshot, error) { return Decode(bytes.NewReader(data)) }

// memoryFile is a file's bytes.
type memoryFile []byte

func (f *memoryFile) WriteAt(p []byte, at int64) (int, error) {
	*f = append(*f, make([]byte, max(0, int(at)+len(p)-len(*f)))...)
	return copy((*f)[at:], p), nil
}

func encode(snap Snapshot) (file memoryFile, err error) {
	err = Encode(&file, snap)
	return file, err
}

func TestAdditionsForPeersKeepOpening(t *testing.T) {
	saved, err := encode(sampleWithPeers())
	must(t, err)
	kept, err := os.ReadFile("testdata/format1-peers")
	must(t, err)
	for _, file := range [][]byte{saved, kept} {
		if got, err := decode(file); err != nil || !reflect.DeepEqual(got, sampleWithPeers()) {
			t.Errorf("got %+v, %v", got, err)
		}
	}
}

// largestPiece notes the most bytes that were moved at once.
type largestPiece struct {
	memoryFile
	read, most int
}

func (f *largestPiece) WriteAt(p []byte, at int64) (int, error) {
	f.most = max(f.most, len(p))
	return f.memoryFile.WriteAt(p, at)
}

func (f *largestPiece) Read(p []byte) (int, error) {
	n, err := bytes.NewReader(f.memoryFile[f.read:]).Read(p)
	f.read, f.most = f.read+n, max(f.most, n)
	return n, err
}

func TestLargeStateMovesInSmallPieces(t *testing.T) {
	snap := sample()
	record := snap.Webhooks["legacy"].Tokens[0]
	record.Body = bytes.Repeat([]byte("g"), 16<<10)
	snap.Webhooks["legacy"] = Webhook{Tokens: slices.Repeat([]cache.Record{record}, 200)}
	var file largestPiece
	must(t, Encode(&file, snap))
	if got, err := Decode(&file); err != nil || !reflect.DeepEqual(got, snap) || file.most > 128<<10 {
		t.Errorf("%d of %d bytes were moved at once: %v", file.most, len(file.memoryFile), err)
	}
}

func fixture(t testing.TB) []byte {
	t.Helper()
	data, err := os.ReadFile("testdata/format1")
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// Never rewrite the fixture: nodes hold files like it when they are upgraded.
func TestFormat1KeepsOpening(t *testing.T) {
	if got, err := decode(fixture(t)); err != nil || !reflect.DeepEqual(got, sample()) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestNoDamageGoesUnnoticed(t *testing.T) {
	whole := fixture(t)
	for i := range whole {
		if _, err := decode(whole[:i]); err == nil {
			t.Errorf("the first %d bytes opened", i)
		}
		flipped := bytes.Clone(whole)
		flipped[i] ^= 1
		if _, err := decode(flipped); err == nil {
			t.Errorf("it opened with a bit of byte %d flipped", i)
		}
	}
}

func TestLaterFormatIsNamed(t *testing.T) {
	_, err := decode(bytes.Replace(fixture(t), []byte(" 1 "), []byte(" 2 "), 1))
	if err == nil || !strings.Contains(err.Error(), "format 2") {
		t.Errorf("got %v", err)
	}
}

// FuzzDecode also signs its input, or the checksum would turn all of it away.
// Whatever opens must be safe to serve from, and survive another save.
func FuzzDecode(f *testing.F) {
	_, payload, _ := bytes.Cut(fixture(f), []byte("\n"))
	f.Add(fixture(f))
	f.Add(payload)
	f.Add(bytes.Replace(payload, []byte(`"status":201`), []byte(`"status":99`), 1))
	f.Add(bytes.Replace(payload, []byte(`"key":"AwAA`), []byte(`"key":"`), 1))
	f.Add(bytes.Replace(payload, []byte(`"staleUntil":"2026`), []byte(`"staleUntil":"9026`), 1))
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, file := range [][]byte{data, fmt.Appendf(nil, "breakwater-state 1 %x\n%s", sha256.Sum256(data), data)} {
			snap, err := decode(file)
			if err != nil {
				if !reflect.DeepEqual(snap, Snapshot{}) {
					t.Fatalf("%v, yet part of it opened: %+v", err, snap)
				}
				continue
			}
			for _, hook := range snap.Webhooks {
				checkRestored(t, append(hook.Tokens, hook.Access...))
			}
			once, err := encode(snap)
			if err != nil {
				continue // a time whose year in UTC has five digits
			}
			again, err := decode(once)
			if twice, _ := encode(again); err != nil || !bytes.Equal(once, twice) {
				t.Fatalf("saved as %s, then as %s: %v", once, twice, err)
			}
		}
	})
}

func checkRestored(t *testing.T, records []cache.Record) {
	t.Helper()
	now, c := sample().Saved, cache.New(cache.Settings{AllowTTL: time.Minute, StaleFor: time.Hour, MaxAllows: 10, MaxDenials: 10})
	c.Restore(records, now)
	for _, r := range records {
		_, fresh := c.Fresh(r.Key, now)
		_, tooLong := c.Stale(r.Key, now.Add(time.Minute+time.Hour))
		if fresh || tooLong || r.Status/100 != 2 {
			t.Fatalf("%+v: fresh %t, usable past the bound %t", r, fresh, tooLong)
		}
	}
}
