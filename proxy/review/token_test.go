package review

import (
	"encoding/base64"
	"encoding/json"
	"strings"
	"testing"
	"time"
)

func jwt(payload string) Token {
	return NewToken("e30." + base64.RawURLEncoding.EncodeToString([]byte(payload)) + ".sig")
}

func claimsCases() map[string]Claims {
	return map[string]Claims{
		`{"iss":"https://a.test","exp":1000.9}`:  {Issuer: "https://a.test", Expiry: time.Unix(1000, 0)},
		`{"iss":7,"sub":[],"exp":"1000"}`:        {Expiry: time.Unix(1000, 0)},
		`{"exp":-5}`:                             {Expiry: time.Unix(0, 0)},
		`{"exp":1e300}`:                          {},
		`{"exp":null,"ISS":"a","Exp":5}`:         {},
		`{"iss":"kubernetes/serviceaccount"}`:    {Issuer: "kubernetes/serviceaccount", ServiceAccount: true},
		`{"kubernetes.io":{"namespace":"a"}}`:    {ServiceAccount: true},
		`{"sub":"system:serviceaccount:ns:app"}`: {ServiceAccount: true},
		`{"iss":"a"`:                             {},
	}
}

func TestClaims(t *testing.T) {
	for payload, want := range claimsCases() {
		if got := jwt(payload).Claims(); got != want {
			t.Errorf("%s: got %+v, want %+v", payload, got, want)
		}
	}
	padded := "e30." + base64.URLEncoding.EncodeToString([]byte(`{"iss":"a"}`)) + ".sig"
	for text, issuer := range map[string]string{padded: "a", padded + ".more": "", "a.!.c": "", "opaque": ""} {
		if got := NewToken(text).Claims().Issuer; got != issuer {
			t.Errorf("%s: issuer %q, want %q", text, got, issuer)
		}
	}
}

// FuzzClaims checks that no other claim hides the issuer or the expiry, and that
// no expiry overflows.
func FuzzClaims(f *testing.F) {
	for payload := range claimsCases() {
		f.Add(payload)
	}
	f.Fuzz(func(t *testing.T, payload string) {
		if got := NewToken(payload).Claims(); strings.Count(payload, ".") != 2 && got != (Claims{}) {
			t.Fatalf("a token that is no JWT claims %+v", got)
		}
		got := jwt(payload).Claims()
		if !got.Expiry.IsZero() && (got.Expiry.Unix() < 0 || got.Expiry.UTC().Year() > 9999) {
			t.Fatalf("expiry %s", got.Expiry)
		}
		var (
			claims map[string]json.RawMessage
			issuer *string
			expiry *float64
		)
		if json.Unmarshal([]byte(payload), &claims) != nil {
			return
		}
		if json.Unmarshal(claims["iss"], &issuer) == nil && issuer != nil && got.Issuer != *issuer {
			t.Fatalf("issuer %q, want %q", got.Issuer, *issuer)
		}
		if json.Unmarshal(claims["exp"], &expiry) == nil && expiry != nil && *expiry < 1e11 && got.Expiry.Unix() != int64(max(0, *expiry)) {
			t.Fatalf("expiry %s, want %f", got.Expiry, *expiry)
		}
	})
}
