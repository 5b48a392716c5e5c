package family

import (
	"slices"
	"strings"

	"github.com/breakwater/breakwater/proxy/review"
)

const (
	// Many is how many distinct tokens must share a prefix before it is shown.
	// What that many have in common is no one token's secret.
	Many = 20
	// MaxIssuer is the most of an issuer that is kept.
	MaxIssuer = 256
)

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
