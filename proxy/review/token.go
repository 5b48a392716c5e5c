package review

import (
	"encoding/base64"
	"encoding/json"
	"strconv"
	"strings"
	"time"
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
	wire, _ := unmarshal[struct { // a claim of the wrong type leaves the others decoded
		Issuer     string          `json:"iss"`
		Subject    string          `json:"sub"`
		Expiry     json.RawMessage `json:"exp"`
		Kubernetes json.RawMessage `json:"kubernetes.io"`
	}](payload)
	claims := Claims{
		Issuer:         wire.Issuer,
		ServiceAccount: wire.Kubernetes != nil || wire.Issuer == "kubernetes/serviceaccount" || strings.HasPrefix(wire.Subject, "system:serviceaccount:"),
	}
	// Some issuers quote the number.
	if exp, err := strconv.ParseFloat(strings.Trim(string(wire.Expiry), `"`), 64); err == nil && exp <= lastExpiry {
		claims.Expiry = time.Unix(int64(max(exp, 0)), 0)
	}
	return claims
}

const base64URL = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_"

// Canonical returns the token as its issuer spelt it. The last character of a JWT's
// signature has spare bits, and many webhooks ignore those, as they do padding, line
// ends and the choice of alphabet. Any other token is its own spelling.
func (t Token) Canonical() Token {
	text := t.Reveal()
	if strings.Count(text, ".") != 2 {
		return t
	}
	cut := strings.LastIndexByte(text, '.') + 1
	levelled := strings.ReplaceAll(strings.ReplaceAll(strings.TrimRight(text[cut:], "=\r\n"), "+", "-"), "/", "_")
	signature, err := base64.RawURLEncoding.DecodeString(levelled)
	if err != nil {
		return t
	}
	if spelt := base64.RawURLEncoding.EncodeToString(signature); spelt != text[cut:] {
		return NewToken(text[:cut] + spelt)
	}
	return t
}

// Spellings returns the token, then its canonical spelling with each value of the
// spare bits, both bare and padded.
func (t Token) Spellings() []Token {
	all, text := []Token{t}, t.Canonical().Reveal()
	if strings.Count(text, ".") != 2 {
		return all
	}
	padding := -len(text[strings.LastIndexByte(text, '.')+1:]) & 3
	last := strings.IndexByte(base64URL, text[len(text)-1])
	if padding == 3 || last < 0 {
		return all
	}
	for spare := range 1 << (2 * padding) {
		bare := text[:len(text)-1] + string(base64URL[last|spare])
		all = append(all, NewToken(bare), NewToken(bare+"=="[:padding]))
	}
	return all
}
