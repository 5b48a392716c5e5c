package model

import (
	"encoding/base64"
	"fmt"
	"strings"
	"time"
)

const (
	// marker is in every token, so one search finds any of them.
	marker      = "SECRETSECRET"
	issuer      = "https://issuer.test"
	canaryToken = "tok-can9" + marker
)

type token struct {
	name, user, text string
	// Only a JWT has these. Tokens with the same issuer, or none, are a family.
	issuer string
	expiry time.Time
}

func (w *world) issueTokens() (tokens []*token) {
	for n, user := range []string{"ann", "ann", "bob", "cat"} {
		name := fmt.Sprint(user, n)
		tokens = append(tokens, &token{name: name, user: user, text: "tok-" + name + marker})
	}
	expiry := w.began.Add(w.upTo(20 * time.Minute)).Truncate(time.Second)
	claims := base64.RawURLEncoding.EncodeToString(fmt.Appendf(nil, `{"iss":%q,"exp":%d}`, issuer, expiry.Unix()))
	// The last character has spare bits, so the signature can be spelt in two ways.
	return append(tokens, &token{"jwt", "bob", "e30." + claims + "." + marker + "AA", issuer, expiry})
}

type kind string

const login, access, admission kind = "login", "access", "admission"

// question is everything that an answer may depend on.
type question struct {
	kind  kind
	token *token
	user  string
	// about is an audience, a verb or an object.
	about                      string
	respelt                    bool
	path, query, authorization string
}

func loginOf(t *token) question {
	return question{kind: login, token: t, user: t.user, about: "api", path: "/v1"}
}

// subject is what a denial is about: a token wherever it is used, or one whole access review.
func (q question) subject() question {
	if q.kind == login {
		return question{token: q.token}
	}
	return q
}

func (q question) String() string {
	who := q.user
	if q.token != nil {
		who = q.token.name
	}
	if q.respelt {
		who += " (respelt)"
	}
	return strings.Join(strings.Fields(fmt.Sprintln(q.kind, who, q.about, q.path, q.query, q.authorization)), " ")
}

func (q question) bearer() string {
	if q.respelt {
		return strings.TrimSuffix(q.token.text, "A") + "B"
	}
	return q.token.text
}

// spelling is a question as it is sent.
type spelling struct{ path, query, authorization, body string }

func (q question) spelling() spelling {
	var body string
	switch q.kind {
	case login:
		body = fmt.Sprintf(`{"kind":"TokenReview","apiVersion":"authentication.k8s.io/v1","metadata":{},"spec":{"token":%q,"audiences":[%q]}}`, q.bearer(), q.about)
	case access:
		body = fmt.Sprintf(`{"kind":"SubjectAccessReview","apiVersion":"authorization.k8s.io/v1","spec":{"user":%q,"resourceAttributes":{"verb":%q}}}`, q.user, q.about)
	case admission:
		body = fmt.Sprintf(`{"kind":"AdmissionReview", "apiVersion":"admission.k8s.io/v1", "request":{"uid":%q, "userInfo":{"username":%q}}}`, q.about, q.user)
	}
	return spelling{q.path, q.query, q.authorization, body}
}

// drawQuestion mostly repeats a recent one, since only a repeat can be answered from memory.
func (w *world) drawQuestion() question {
	if !w.oneIn(4) {
		return w.vary(pick(w, w.recent()...))
	}
	q := loginOf(pick(w, w.tokens...))
	switch w.rand.IntN(8) {
	case 0, 1:
		q.kind, q.token, q.about = access, nil, "get"
	case 2:
		q.kind, q.token, q.about = admission, nil, "pod"
	}
	return q
}

// vary sometimes changes one thing about a question.
func (w *world) vary(q question) question {
	switch w.rand.IntN(24) {
	case 0, 1:
		q.about = pick(w, "api", "get", "delete")
	case 2:
		q.path = pick(w, "/v1", "/v2")
	case 3:
		q.query = pick(w, "", "tenant=b")
	case 4:
		q.authorization = pick(w, "", "Basic b3RoZXI6")
	case 5, 6, 7, 8, 9, 10:
		q.respelt = q.token != nil && q.token.issuer != "" && !q.respelt
	}
	return q
}

func (w *world) recent() []question { return w.asked[max(0, len(w.asked)-6):] }

func (w *world) lastAsked() question { return w.asked[len(w.asked)-1] }
