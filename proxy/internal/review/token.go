package review

import (
	"encoding/base64"
	"encoding/json"
	"strings"
	"time"

	kjson "sigs.k8s.io/json"
)

const redacted = "[redacted]"

// Token is a bearer token. It sits behind a pointer so that no verb of fmt, and
// no encoder, prints it, even as a private field of something else.
type Token struct{ text *string }

// NewToken wraps a token's text.
func NewToken(text string) Token { return Token{&text} }

// Reveal returns the token's text.
func (t Token) Reveal() string {
	if t.text == nil {
		return ""
	}
	return *t.text
}

func (Token) String() string { return redacted }

// Claims are what a JWT says of itself. Nothing here is verified, so a claim may
// only lower a rank, shorten a lifetime or refuse.
type Claims struct {
	Issuer string
	// Expiry is zero when the token names none.
	Expiry         time.Time
	ServiceAccount bool
}

// lastExpiry is the year 9999: a later exp limits nothing and might overflow.
const lastExpiry = 253402300799

// Claims reads the token as a JWT. Any other token has none.
func (t Token) Claims() Claims {
	text := t.Reveal()
	if strings.Count(text, ".") != 2 {
		return Claims{}
	}
	payload, err := base64.RawURLEncoding.DecodeString(strings.TrimRight(strings.Split(text, ".")[1], "="))
	if err != nil {
		return Claims{}
	}
	var wire struct {
		Issuer     string          `json:"iss"`
		Subject    string          `json:"sub"`
		Expiry     json.RawMessage `json:"exp"`
		Kubernetes json.RawMessage `json:"kubernetes.io"`
	}
	// One claim of the wrong type must not hide the others, least of all exp.
	_ = kjson.UnmarshalCaseSensitivePreserveInts(payload, &wire)

	claims := Claims{
		Issuer: wire.Issuer,
		ServiceAccount: wire.Issuer == "kubernetes/serviceaccount" || wire.Kubernetes != nil ||
			strings.HasPrefix(wire.Subject, "system:serviceaccount:"),
	}
	// Some issuers quote the number.
	if exp, err := json.Number(strings.Trim(string(wire.Expiry), `"`)).Float64(); err == nil && exp <= lastExpiry {
		claims.Expiry = time.Unix(int64(max(exp, 0)), 0)
	}
	return claims
}
