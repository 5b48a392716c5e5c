package peers

import (
	"bytes"
	"errors"
	"os"
	"reflect"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"go.uber.org/zap"

	"github.com/breakwater/breakwater/proxy/internal/store"
	"github.com/breakwater/breakwater/proxy/internal/store/cache"
	"github.com/breakwater/breakwater/proxy/internal/store/ledger"
	"github.com/breakwater/breakwater/proxy/internal/telemetry/audit"
	"github.com/breakwater/breakwater/proxy/internal/telemetry/history"
)

func madeAt() time.Time { return time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC) }

// sample is what testdata/version1 holds.
func sample() store.Piece {
	secret := cache.Secret{1}
	return store.Piece{
		From: store.Profile{Run: 2, Upstreams: map[string]string{"hook": "same"}}, Secrets: []cache.Secret{secret},
		Tombstones: []store.Tombstone{
			{ID: 3, Age: time.Hour, Purge: true},
			{ID: 4, Age: time.Second, Names: map[cache.SecretID]cache.Key{secret.ID(): {5}}},
		},
		Allows: []store.Allow{{
			Webhook: "hook", Under: secret.ID(), Keys: [96]byte{0: 6, 32: 7, 64: 8}, Status: 200, Body: []byte(`{"status":{"authenticated":true}}`),
			Age: 5 * time.Second, Left: time.Minute, Expires: new(time.Hour), Unsure: true, Outlived: []ledger.ID{3},
		}},
		Next: store.Cursor{Run: 2, Tombstones: 2, Allows: map[string]store.Place{"hook": {Tokens: 1}}}, MoreAllows: true,
	}
}

func fixture(t testing.TB) []byte {
	t.Helper()
	data, err := os.ReadFile("testdata/version1")
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// Never rewrite the fixture: peers send its like during a rolling upgrade.
func TestVersion1KeepsBeingReadAndWritten(t *testing.T) {
	sent, want := jsontext.Value(message{From: "127.0.0.1:9442", Nonce: 9, Piece: &greeting{Piece: sample(), Clock: madeAt()}}.encode()), jsontext.Value(fixture(t))
	if err := errors.Join(sent.Format(jsontext.ReorderRawObjects(true)), want.Format(jsontext.ReorderRawObjects(true))); err != nil || !bytes.Equal(sent, want) {
		t.Errorf("sent %s: %v", sent, err)
	}
	m := decode(bytes.Replace(fixture(t), []byte(`"webhook":`), []byte(`"added":{"later":1},"webhook":`), 1))
	if m.err != nil || !reflect.DeepEqual(m.Piece.Piece, sample()) {
		t.Errorf("got %+v, %v", m.Piece, m.err)
	}
}

func badMessages(t testing.TB) map[string][]byte {
	t.Helper()
	all := map[string][]byte{}
	for _, edit := range [][2]string{
		{`"needs":1`, `"needs":0`}, {`"from":"127.0.0.1`, `"from":"name`}, {`"age":5`, `"age":-5`}, {`"age":36`, `"age":-36`},
		{`"left":6`, `"left":600000000`}, {`"expires":3`, `"expires":-3`}, {`"status":200`, `"status":401`}, {`"keys":"BgAA`, `"keys":"`},
		{`"keys":"Bg`, `"keys":"AA`}, {`"BQAA`, `"AAAA`}, {`"secrets":["AQAA`, `"secrets":["`}, {`,"purge":true`, ``}, {`"id":3`, `"id":"3"`},
		{`"next":`, `"canaries":{"hook":"AQAA"},"next":`},
	} {
		all[edit[0]+" as "+edit[1]] = bytes.Replace(fixture(t), []byte(edit[0]), []byte(edit[1]), 1)
	}
	return all
}

func TestOneBadPartSpoilsAMessage(t *testing.T) {
	for name, data := range badMessages(t) {
		if m := decode(data); !errors.Is(m.err, errMalformed) || m.Piece != nil || m.Nonce != 9 {
			t.Errorf("%s: got %+v, %v", name, m, m.err)
		}
	}
	if m := decode([]byte(`{"needs":2,"nonce":9,"piece":"of another shape"}`)); !errors.Is(m.err, errIncompatible) || m.Nonce != 9 {
		t.Errorf("a later version: got %+v, %v", m, m.err)
	}
}

// Whatever is read must be safe to hand to a store: never past the store's own bound.
func FuzzDecode(f *testing.F) {
	f.Add(fixture(f))
	f.Add(message{From: "[::1]:1", Nonce: 1, Ask: &ask{After: sample().Next}}.encode())
	for _, data := range badMessages(f) {
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		m := decode(data)
		if m.err != nil {
			if !reflect.DeepEqual(m, message{Nonce: m.Nonce, err: m.err}) {
				t.Fatalf("%v, yet part of it was read: %+v", m.err, m)
			}
			return
		}
		life := cache.Settings{AllowTTL: time.Second, StaleFor: 9 * time.Second, MaxAllows: 10, MaxDenials: 10, MaxBytes: 1 << 20}
		held := store.Open("", 1<<20, cache.NewSecret, &audit.Trail{History: history.New()}, zap.NewNop())
		held.Configure(store.Config{Webhooks: map[string]store.Settings{"hook": {Tokens: life, Access: life, Upstream: "same"}}, Common: []cache.Secret{{1}}})
		if m.Ask != nil {
			held.Offer(m.Ask.Profile, m.Ask.After, m.Ask.OwnOnly)
		}
		if m.Piece == nil {
			return
		}
		held.Accept("peer", m.Piece.Piece, time.Now(), time.Now())
		offered := held.Offer(held.Profile(), store.Cursor{}, false)
		for _, allow := range offered.Allows {
			if allow.Age+allow.Left > life.Life() {
				t.Fatalf("it is held as %+v", allow)
			}
		}
		passedOn := message{From: m.From, Piece: &greeting{Piece: offered}}.encode()
		if err := decode(passedOn).err; err != nil {
			t.Fatalf("it was passed on as %s: %v", passedOn, err)
		}
	})
}
