package review

import (
	"encoding/base64"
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
	if err != nil || !isValid(payload) || !isObject(payload) {
		return Claims{}
	}
	// Claim by claim, so that one of the wrong type cannot hide the others.
	var claims Claims
	for key, value := range members(payload) {
		var text string
		if value[0] == '"' && (key == "iss" || key == "sub") {
			text = unquote(value)
		}
		switch key {
		case "iss":
			claims.Issuer = text
			claims.ServiceAccount = claims.ServiceAccount || text == "kubernetes/serviceaccount"
		case "sub":
			claims.ServiceAccount = claims.ServiceAccount || strings.HasPrefix(text, "system:serviceaccount:")
		case "kubernetes.io":
			claims.ServiceAccount = true
		case "exp":
			claims.Expiry = time.Time{}
			// Some issuers quote the number.
			if exp, err := strconv.ParseFloat(strings.Trim(string(value), `"`), 64); err == nil && exp <= lastExpiry {
				claims.Expiry = time.Unix(int64(max(exp, 0)), 0)
			}
		}
	}
	return claims
}
