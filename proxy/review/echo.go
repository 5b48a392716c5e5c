package review

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"html"
	"net/http"
	"net/url"
	"strings"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// hole stands where an allow named its own token. Valid JSON never holds this byte.
const hole = "\x00"

var exactly = jsonv2.JoinOptions(jsonv2.Deterministic(true), jsonv2.FormatNilSliceAsNull(true))

// encode writes a status with filler wherever one of its strings holds the token. An
// identity may contain its token, say as the user name, and must neither be altered nor
// stored with it: Fill puts the token back from the next request that brings it. The
// protocol's own keys are spared, so that a token such as "user" cannot change what a reply means.
func (s *tokenStatus) encode(token, filler string) ([]byte, error) {
	status, err := jsonv2.Marshal(s, exactly)
	if err != nil || token == "" || !bytes.Contains(status, []byte(token)) && !bytes.Contains(status, []byte(`\`)) {
		return status, err
	}
	mark := rand.Text() // the encoder would refuse a hole
	status, err = jsonv2.Marshal(s, exactly, jsonv2.WithMarshalers(jsonv2.MarshalFunc(func(text string) ([]byte, error) {
		return appendQuoted(nil, strings.ReplaceAll(text, token, mark)), nil
	})))
	return bytes.ReplaceAll(status, []byte(mark), []byte(filler)), err
}

// Identity is whom a token's allow names.
type Identity struct {
	Username string   `json:"username"`
	Groups   []string `json:"groups"`
}

// Identity reads a token's allow as kube-apiserver will. It works on a stored allow,
// whose User is empty, and may contain the token.
func (a Answer) Identity(token Token) Identity {
	if a.Verdict != Allow {
		return Identity{}
	}
	wire, _ := unmarshal[struct { // Read has decoded it before
		Status struct {
			User Identity `json:"user"`
		} `json:"status"`
	}](a.Fill(token).Body)
	return wire.Status.User
}

// Username is the name in the Identity.
func (a Answer) Username(token Token) string { return a.Identity(token).Username }

// UserIn returns whom an allow of this review is for, less any echo of the token.
func (r Review) UserIn(allow Answer) string {
	if r.Kind != TokenReview {
		return r.User
	}
	return allow.Username(NewToken(redacted))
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

// readErrorPage keeps a denial by HTTP status, less its spec and any echo of the token.
func (r Review) readErrorPage(reply Reply) Answer {
	reply.ContentType = Text
	// This leaves one way to escape each string: that of escaped.
	page := jsontext.Value(bytes.Clone(reply.Body))
	err := page.Format(lenient, jsontext.EscapeForHTML(true), jsontext.EscapeForJS(true))
	if err == nil {
		reply.ContentType, reply.Body = JSON, withoutSpec(page)
	}
	token := r.Token.Reveal()
	echoes := strings.NewReplacer(escaped(token), redacted, token, redacted, url.QueryEscape(token), redacted, html.EscapeString(token), redacted)
	reply.Body = []byte(echoes.Replace(string(reply.Body)))
	if len(reply.Body) > maxErrorPage {
		reply.ContentType, reply.Body = Text, nil
	}
	return Answer{Reply: reply, Verdict: Deny, Uncached: true}
}

func withoutSpec(valid []byte) []byte {
	var kept []string
	isObject := scanObject(valid, func(name, value []byte) bool {
		if !strings.EqualFold(unquote(name), "spec") {
			kept = append(kept, string(name)+":"+string(value))
		}
		return true
	})
	if !isObject {
		return valid
	}
	return []byte("{" + strings.Join(kept, ",") + "}")
}
