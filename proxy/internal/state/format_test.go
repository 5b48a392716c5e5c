package state

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/breakwater/breakwater/proxy/internal/cache"
)

// sample is what testdata/format1 holds.
func sample() Snapshot {
	saved := time.Date(2026, 1, 2, 3, 4, 5, 6, time.UTC)
	return Snapshot{Secret: cache.Secret{1}, Saved: saved, Webhooks: map[string]Webhook{"legacy": {
		Canary: cache.Key{2},
		Tokens: []cache.Record{{
			Key: cache.Key{3}, Owner: cache.Owner{Token: cache.Key{4}, User: cache.Key{5}}, Status: 201,
			Body: []byte(`{"status":{"authenticated":true,"user":{"username":"é:` + "\x00" + `"}}}`),
			Sent: saved.Add(-time.Minute), StaleUntil: saved.Add(10 * time.Minute),
		}},
		Access: []cache.Record{{Key: cache.Key{6}, Status: 200, Body: []byte(`{"status":{"allowed":true}}`), Sent: saved, StaleUntil: saved.Add(time.Minute)}},
	}}}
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
	if got, err := Decode(fixture(t)); err != nil || !reflect.DeepEqual(got, sample()) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestNoDamageGoesUnnoticed(t *testing.T) {
	whole := fixture(t)
	for i := range whole {
		if _, err := Decode(whole[:i]); err == nil {
			t.Errorf("the first %d bytes opened", i)
		}
		flipped := bytes.Clone(whole)
		flipped[i] ^= 1
		if _, err := Decode(flipped); err == nil {
			t.Errorf("it opened with a bit of byte %d flipped", i)
		}
	}
}

func TestLaterFormatIsNamed(t *testing.T) {
	_, err := Decode(bytes.Replace(fixture(t), []byte(" 1 "), []byte(" 2 "), 1))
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
			snap, err := Decode(file)
			if err != nil {
				if !reflect.DeepEqual(snap, Snapshot{}) {
					t.Fatalf("%v, yet part of it opened: %+v", err, snap)
				}
				continue
			}
			for _, hook := range snap.Webhooks {
				checkRestored(t, append(hook.Tokens, hook.Access...))
			}
			once, err := Encode(snap)
			if err != nil {
				continue // a time whose year in UTC has five digits
			}
			again, err := Decode(once)
			if twice, _ := Encode(again); err != nil || !bytes.Equal(once, twice) {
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
