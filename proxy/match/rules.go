// Package match holds what a config's paths and refuse rules mean, so that
// doctor predicts exactly what the proxy does.
package match

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	"github.com/breakwater/breakwater/config"
	"github.com/breakwater/breakwater/proxy/review"
)

// Path reports whether a request's path lies under a webhook's, by whole segments.
func Path(webhook, request string) bool {
	rest, ok := strings.CutPrefix(request, webhook)
	return ok && (webhook == "/" || rest == "" || rest[0] == '/')
}

// Rule reports whether a refuse rule turns a token away.
func Rule(rule config.RefuseRule, token review.Token, claims review.Claims) bool {
	return rule.Issuer != "" && rule.Issuer == claims.Issuer ||
		rule.Prefix != "" && strings.HasPrefix(token.Reveal(), rule.Prefix) ||
		rule.TokenSHA256 != "" && slices.Contains(hashesOf(token), rule.TokenSHA256)
}

// Rules are one webhook's refuse rules.
type Rules struct {
	// byText are the issuer and prefix rules.
	byText        []config.RefuseRule
	hashes, users map[string]config.RefuseRule
	id            uint64
}

// NewRules prepares a list for matching.
func NewRules(list []config.RefuseRule) *Rules {
	r := &Rules{hashes: map[string]config.RefuseRule{}, users: map[string]config.RefuseRule{}}
	for _, rule := range list {
		switch {
		case rule.TokenSHA256 != "":
			r.hashes[rule.TokenSHA256] = rule
		case rule.User != "":
			r.users[rule.User] = rule
		default:
			r.byText = append(r.byText, rule)
		}
	}
	if len(list) > 0 {
		sum := sha256.Sum256(fmt.Appendf(nil, "%q", list))
		r.id = binary.LittleEndian.Uint64(sum[:]) | 1
	}
	return r
}

// ID tells one list from another. It is zero for none.
func (r *Rules) ID() uint64 { return r.id }

// Token returns the rule that turns a token away with no call, if any.
func (r *Rules) Token(token review.Token, claims review.Claims) (config.RefuseRule, bool) {
	if i := slices.IndexFunc(r.byText, func(rule config.RefuseRule) bool { return Rule(rule, token, claims) }); i >= 0 {
		return r.byText[i], true
	}
	if len(r.hashes) == 0 {
		return config.RefuseRule{}, false
	}
	for _, hash := range hashesOf(token) {
		if rule, ok := r.hashes[hash]; ok {
			return rule, true
		}
	}
	return config.RefuseRule{}, false
}

// NameUsers reports whether there is any rule for User to find.
func (r *Rules) NameUsers() bool { return len(r.users) > 0 }

// User returns the rule that turns a user away, if any.
func (r *Rules) User(name string) (config.RefuseRule, bool) {
	rule, ok := r.users[name]
	return rule, ok
}

// hashesOf covers each spelling, since a rule may have been made from any of them.
func hashesOf(token review.Token) (hashes []string) {
	for _, spelling := range token.Spellings() {
		sum := sha256.Sum256([]byte(spelling.Reveal()))
		hashes = append(hashes, hex.EncodeToString(sum[:]))
	}
	return hashes
}
