// Package family groups tokens by what they look like, so that a flood can be
// named and ranked apart from real logins.
//
// A JWT belongs with the others of its issuer. Any other token belongs with those
// that begin with the same scheme, such as "sha256~", or failing that with those
// of its shape. Anyone can make a token of any family, so a family may only lower
// a rank, or show that a token fails alone. It never makes an allow.
package family

import (
	"fmt"
	"math/bits"
	"slices"
	"strings"

	"github.com/breakwater/breakwater/proxy/review"
)

// By is what the tokens of a family have in common.
type By string

// The groupings. The first two are also the keys of refuse rules.
const (
	ByIssuer By = "issuer"
	ByPrefix By = "prefix"
	ByShape  By = "shape"
)

const (
	// maxPrefix is the longest scheme, its separator included.
	maxPrefix = 16
	// maxDigits keeps most random words, such as the start of a UUID, from passing as schemes.
	maxDigits = 3
	// sampled is how much of a token is read to tell its alphabet.
	sampled = 64
	// Many is how many distinct tokens must share a prefix before it is shown.
	// What that many have in common is no one token's secret.
	Many = 20
	// MaxIssuer is the most of an issuer that is kept.
	MaxIssuer = 256
)

// Family is comparable. Its prefix may be part of a secret, and shares memory
// with the token, so whatever keeps or shows one must go through a Name.
type Family struct {
	by    By
	text  string
	shape shape
}

// shape is an alphabet and a range of lengths.
type shape struct {
	hex bool
	// bits is the bit length of the token's length.
	bits uint8
}

// Of returns a token's family.
func Of(token review.Token, claims review.Claims) Family {
	if claims.Issuer != "" {
		return Family{by: ByIssuer, text: claims.Issuer}
	}
	text := token.Reveal()
	if prefix := scheme(text); prefix != "" {
		return Family{by: ByPrefix, text: prefix}
	}
	return Family{by: ByShape, shape: shapeOf(text)}
}

func (f Family) String() string { return "a family by " + string(f.by) }

// GoString keeps %#v from printing a prefix.
func (f Family) GoString() string { return f.String() }

// scheme returns a token's first word and the separator after it. Words joined by
// hyphens count as one if a dot or tilde ends them, as in "k8s-aws-v1.".
func scheme(token string) string {
	head := token[:min(len(token), maxPrefix)]
	first := word(head)
	if first < 2 || first == len(head) || !strings.ContainsRune("-.~_:/|", rune(head[first])) {
		return ""
	}
	end := first
	for end < len(head) && head[end] == '-' && word(head[end+1:]) > 0 {
		end += 1 + word(head[end+1:])
	}
	if end < len(head) && (head[end] == '.' || head[end] == '~') {
		return head[:end+1]
	}
	return head[:first+1]
}

// word returns the length of the lower-case word that text starts with.
func word(text string) int {
	digits := 0
	for i := range len(text) {
		switch c := text[i]; {
		case 'a' <= c && c <= 'z':
		case '0' <= c && c <= '9' && i > 0 && digits < maxDigits:
			digits++
		default:
			return i
		}
	}
	return len(text)
}

func shapeOf(token string) shape {
	return shape{
		hex:  strings.Trim(token[:min(len(token), sampled)], "0123456789abcdefABCDEF-") == "",
		bits: uint8(bits.Len(uint(len(token)))),
	}
}

func (s shape) String() string {
	alphabet := "characters"
	if s.hex {
		alphabet = "hex digits"
	}
	return fmt.Sprintf("%d to %d %s", 1<<s.bits>>1, 1<<s.bits-1, alphabet)
}

// Name is what may be kept of a family. It holds no reference to a token.
type Name struct {
	by    By
	text  string
	cut   bool
	shape shape
	// tokens are the hashes of the first Many distinct tokens.
	tokens []uint64
}

// NewName names the family of a token.
func NewName(f Family, token review.Token) Name {
	return Name{by: f.by, text: strings.Clone(f.text[:min(len(f.text), MaxIssuer)]), cut: len(f.text) > MaxIssuer, shape: shapeOf(token.Reveal())}
}

// Saw counts a token of the family, by its hash.
func (n *Name) Saw(token uint64) {
	if len(n.tokens) < Many && !slices.Contains(n.tokens, token) {
		n.tokens = append(n.tokens, token)
	}
}

// Tokens is the number of distinct tokens seen, up to Many.
func (n *Name) Tokens() int { return len(n.tokens) }

// Show returns what the family may be called. A prefix that few tokens share
// gives way to their shape. exact means that a refuse rule can quote the text.
func (n *Name) Show() (by By, text string, exact bool) {
	if n.by == ByIssuer || n.by == ByPrefix && len(n.tokens) >= Many {
		return n.by, n.text, !n.cut
	}
	return ByShape, n.shape.String(), false
}
