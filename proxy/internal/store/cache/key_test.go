package cache

import (
	"encoding/hex"
	"testing"
)

// Saved allows are found by these keys, so a change here is a cold start on upgrade.
// The sum is HMAC-SHA256 of "r\x02\x01a\x02bcbody".
func TestKeyIsPartOfTheStateFormat(t *testing.T) {
	h := Hasher{Secret: Secret{1}}
	for range 2 { // the second reuses the first's buffers
		sum := h.Sum(OfReview, []byte("body"), "a", "bc")
		if got := hex.EncodeToString(sum[:]); got != "8250a6bf6bc23338a8132e223439ee8cf375ab0eb77085130f1639ce0edd17d9" {
			t.Errorf("got %s", got)
		}
	}
}

func TestDifferentInputsGiveDifferentKeys(t *testing.T) {
	h, other := &Hasher{Secret: NewSecret()}, &Hasher{Secret: NewSecret()}
	seen := map[Key]int{}
	for i, k := range []Key{
		h.Sum(OfToken, nil, "ab", "c"), other.Sum(OfToken, nil, "ab", "c"), h.Sum(OfUser, nil, "ab", "c"),
		h.Sum(OfToken, nil, "a", "bc"), h.Sum(OfToken, nil, "abc"), h.Sum(OfToken, nil, "abc", ""),
		h.Sum(OfToken, []byte("c"), "ab"), h.Sum(OfToken, []byte("\x01c"), "ab"),
	} {
		if j, ok := seen[k]; ok {
			t.Errorf("inputs %d and %d share a key", j, i)
		}
		seen[k] = i
	}
}
