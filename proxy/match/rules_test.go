package match

import (
	"crypto/sha256"
	"fmt"
	"testing"

	"github.com/breakwater/breakwater/config"
	"github.com/breakwater/breakwater/proxy/review"
)

func TestHashRuleFindsEverySpellingOfASignature(t *testing.T) {
	for _, tc := range []struct {
		listed, sent string
		refused      bool
	}{
		{"h.p.AAAA-w", "h.p.AAAA-w", true}, {"h.p.AAAA-w", "h.p.AAAA-_", true}, {"h.p.AAAA-x", "h.p.AAAA-w", true},
		{"h.p.AAAA-w", "h.p.AAAA+w==", true}, {"h.p.AAE=", "h.p.AAH", true}, {"h.p.AAAA", "h.p.AAAA=", true},
		{"h.p.AAAA-w", "h.p.AAAA-g", false}, {"h.p.AAAA", "h.p.AAAB", false}, {"opaque-w", "opaque-x", false}, {"h.p.", "h.p.", true},
	} {
		rule := config.RefuseRule{TokenSHA256: fmt.Sprintf("%x", sha256.Sum256([]byte(tc.listed)))}
		token := review.NewToken(tc.sent)
		if _, got := NewRules([]config.RefuseRule{rule}).Token(token, review.Claims{}); got != tc.refused || Rule(rule, token, review.Claims{}) != got {
			t.Errorf("a rule for %s refuses %s: %t", tc.listed, tc.sent, got)
		}
	}
}
