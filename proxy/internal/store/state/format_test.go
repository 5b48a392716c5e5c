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

	"github.com/breakwater/breakwater/config"
	"github.com/breakwater/breakwater/proxy/internal/store/cache"
	"github.com/breakwater/breakwater/proxy/internal/store/ledger"
)

func savedAt() time.Time { return time.Date(2026, 1, 2, 3, 4, 5, 6, time.UTC) }

// firstRelease is what testdata/format1 holds.
func firstRelease() []Record {
	saved, own := savedAt(), cache.Secret{1}
	return []Record{
		{Start: &Start{Secret: own, Saved: saved}},
		{Webhook: &Webhook{Name: "legacy", Canary: cache.Key{2}}},
		{Token: &cache.Record{
			Mark:   cache.Mark{Key: cache.Key{3}, Owner: cache.Owner{Token: cache.Key{4}, User: cache.Key{5}, Under: own.ID()}, Sent: saved.Add(-time.Minute)},
			Status: 201, Body: `{"kind":"TokenReview","apiVersion":"","status":{"authenticated":true,"user":{"username":"é:` + "\x00" + `"}}}`,
			StaleUntil: saved.Add(10 * time.Minute), Expiry: saved.Add(10 * time.Minute),
		}},
		{Access: &cache.Record{
			Mark:   cache.Mark{Key: cache.Key{6}, Owner: cache.Owner{Under: own.ID()}, Sent: saved},
			Status: 200, Body: `{"kind":"SubjectAccessReview","apiVersion":"","status":{"allowed":true}}`, StaleUntil: saved.Add(time.Minute), Expiry: saved.Add(time.Minute),
		}},
	}
}

// withPeers is what testdata/format1-peers holds.
func withPeers() []Record {
	records, common := firstRelease(), cache.Secret{7}
	records[2].Token.Under, records[2].Token.Expiry = common.ID(), savedAt().Add(time.Hour)
	records[3].Access.Expiry = time.Time{}
	return slices.Insert(records, 1, Record{Secret: &common},
		Record{Tombstone: &ledger.Tombstone{ID: 8, At: savedAt().Add(-time.Hour), Purge: true}},
		Record{Tombstone: &ledger.Tombstone{ID: 1<<64 - 1, At: savedAt(), Names: []ledger.Name{{Under: common.ID(), Key: cache.Key{9}}}}},
	)
}

// sample, and then appended, is what testdata/format2 holds.
func sample() []Record {
	records := withPeers()
	records[0].Start.LongestSeconds, records[4].Webhook.Path, records[5].Token.FromPeer = 660, "/v1", true
	return slices.Insert(records, 2, Record{Refusal: &Refusal{Rule: Rule{"/v1", config.RefuseRule{User: "ann"}}}})
}

func appended() []Record {
	return []Record{
		{Refusal: &Refusal{Rule: Rule{"/v1", config.RefuseRule{User: "ann"}}, Lifted: savedAt()}},
		{Tombstone: &ledger.Tombstone{ID: 10, At: savedAt(), Dated: true, AnyCase: true, Names: []ledger.Name{{Under: 11, Key: cache.Key{12}}}}},
	}
}

func decode(data []byte) (records []Record, err error) {
	err = Decode(bytes.NewReader(data), func(r Record) { records = append(records, r) })
	return records, err
}

func fixture(t testing.TB, name string) []byte {
	t.Helper()
	data, err := os.ReadFile("testdata/" + name)
	must(t, err)
	return data
}

// Never rewrite a fixture: nodes hold files like it when they are upgraded.
func TestEachFormatKeepsOpening(t *testing.T) {
	for name, want := range map[string][]Record{"format1": firstRelease(), "format1-peers": withPeers(), "format2": append(sample(), appended()...)} {
		if got, err := decode(fixture(t, name)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func TestNoDamageToASnapshotGoesUnnoticed(t *testing.T) {
	format2, err := os.ReadFile(savedDir(t).file())
	must(t, err)
	for _, whole := range [][]byte{fixture(t, "format1"), format2} {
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
}

func TestTornDenialMarksTheFileAsOutOfDate(t *testing.T) {
	whole := fixture(t, "format2")
	if _, err := decode(whole[:len(whole)-5]); err == nil {
		t.Error("it opened")
	}
}

func TestLaterFormatIsNamed(t *testing.T) {
	_, err := decode(bytes.Replace(fixture(t, "format2"), []byte(" 2\n"), []byte(" 3\n"), 1))
	if err == nil || !strings.Contains(err.Error(), "format 3") {
		t.Errorf("got %v", err)
	}
}

// FuzzDecode also signs its input, or the checksum would turn all of it away.
func FuzzDecode(f *testing.F) {
	_, payload, _ := bytes.Cut(fixture(f, "format1"), []byte("\n"))
	f.Add(fixture(f, "format2"))
	f.Add(payload)
	f.Add(bytes.Replace(payload, []byte(`"status":201`), []byte(`"status":99`), 1))
	f.Add(bytes.Replace(payload, []byte(`"key":"AwAA`), []byte(`"key":"`), 1))
	f.Fuzz(func(t *testing.T, data []byte) {
		sum := sha256.Sum256(data)
		for _, file := range [][]byte{data, fmt.Appendf(nil, "%s 1 %x\n%s", magic, sum, data), fmt.Appendf(nil, "%s%s{\"checksum\":\"%x\"}\n", header, data, sum)} {
			records, _ := decode(file)
			for i, r := range records {
				if (i == 0) != (r.Start != nil) || r.Token != nil && r.Token.Status/100 != 2 || r.Access != nil && r.Access.Status/100 != 2 {
					t.Fatalf("record %d is %+v", i, r)
				}
			}
		}
	})
}
