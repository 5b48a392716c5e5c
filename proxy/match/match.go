// Package match holds what a config's paths and refuse rules mean, so that
// doctor predicts exactly what the proxy does.
package match

import (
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
