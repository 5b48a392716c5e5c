package review

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"html"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// hole stands where an allow named its own token. Valid JSON never holds this byte.
const hole = "\x00"

// mayEcho is false only when no string in the JSON can hold the token.
func mayEcho(valid []byte, token string) bool {
	return token != "" && (bytes.IndexByte(valid, '\\') >= 0 || len(valid) >= len(token) && bytes.Contains(valid, []byte(token)))
}

// isEchoedIn spares the words of the protocol, so that a token such as "e" or "user"
// cannot change what a reply means to someone who reads it without the token.
func (r Review) isEchoedIn(text string, isKey bool) bool {
	if !strings.Contains(text, r.Token.Reveal()) || text == r.Kind.String() || text == string(r.APIVersion) {
		return false
	}
	keys := []string{"kind", "apiVersion", "status", "authenticated", "error", "audiences", "user", "username", "uid", "groups", "extra"}
	return !isKey || !slices.Contains(keys, text)
}

// punch cuts the token out of an allow. An identity may contain its token, say
// as the user name, and must neither be altered nor stored with it: Fill puts
// the token back from the next request that brings it.
func punch(valid []byte, r Review) []byte {
	token := r.Token.Reveal()
	if !mayEcho(valid, token) {
		return valid
	}
	return rewriteStrings(valid, func(text string, isKey bool) []byte {
		if !r.isEchoedIn(text, isKey) {
			return nil
		}
		parts := strings.Split(text, token)
		for i, part := range parts {
			parts[i] = escaped(part)
		}
		return []byte(`"` + strings.Join(parts, hole) + `"`)
	})
}

// NeedsToken reports whether an allow must be filled before it is sent.
func (a Answer) NeedsToken() bool {
	return a.Verdict == Allow && bytes.IndexByte(a.Body, hole[0]) >= 0
}

// Fill returns the reply to send to the bearer of the token it was given for.
func (a Answer) Fill(token Token) Reply {
	reply := a.Reply
	if a.NeedsToken() {
		reply.Body = bytes.ReplaceAll(a.Body, []byte(hole), []byte(escaped(token.Reveal())))
	}
	return reply
}

// Reread returns the body of a stored allow as Read would keep it today. An older
// release kept more, and one that is no allow is not to be kept at all.
func Reread(kind Kind, stored []byte) (body []byte, isAllow bool) {
	r := Review{Kind: kind, Token: NewToken(rand.Text())}
	filled := Answer{Verdict: Allow, Reply: Reply{Status: http.StatusOK, Body: stored}}.Fill(r.Token)
	named, _ := unmarshal[struct { // Read reports what is wrong
		Version APIVersion `json:"apiVersion"`
	}](filled.Body)
	r.APIVersion = named.Version
	answer, err := r.Read(filled, nil)
	return answer.Body, err == nil && answer.Verdict == Allow
}

func escaped(text string) string {
	literal := appendQuoted(nil, text)
	return string(literal[1 : len(literal)-1])
}

// redactJSON removes the token from a denial, however it is escaped.
func redactJSON(valid []byte, r Review) []byte {
	token := r.Token.Reveal()
	if !mayEcho(valid, token) {
		return valid
	}
	return rewriteStrings(valid, func(text string, isKey bool) []byte {
		if !r.isEchoedIn(text, isKey) {
			return nil
		}
		return appendQuoted(nil, strings.ReplaceAll(text, token, redacted))
	})
}

// WithoutReason returns a token's denial as it may be kept. The webhook's own words can hold
// the token in part or in disguise, so they go only to the callers who waited for them.
func (a Answer) WithoutReason() Answer {
	const reason = "breakwater: the webhook denied this token a moment ago"
	if a.Status >= http.StatusBadRequest {
		a.ContentType, a.Body = Text, []byte(reason)
	} else if head, _, found := bytes.Cut(a.Body, []byte(`,"error":"`)); found {
		a.Body = fmt.Appendf(bytes.Clone(head), `,"error":%q}}`, reason) // Read writes it last
	}
	return a
}

// redactText removes the token from a denial that is not JSON.
func redactText(body []byte, token string) []byte {
	return []byte(strings.NewReplacer(
		token, redacted,
		escaped(token), redacted,
		url.QueryEscape(token), redacted,
		html.EscapeString(token), redacted,
	).Replace(string(body)))
}
