package review

import (
	"bytes"
	"errors"
	"strings"
	"testing"
)

func asking(token string) Review {
	return Review{Kind: TokenReview, APIVersion: TokenV1, Token: NewToken(token)}
}

func read(r Review, status int, body string) (Answer, error) {
	return r.Read(Reply{Status: status, ContentType: JSON, Body: []byte(body)}, []int{401, 403})
}

type replyCase struct {
	body    string
	verdict Verdict
	// kept is the reply after its kind and version, with a hole shown as "•".
	kept string
}

func replyCases() map[string]replyCase {
	const allowed, denied = `"status":{"authenticated":true}`, `,"status":{"authenticated":false}`
	return map[string]replyCase{
		"no kind":                 {`{` + allowed + `}`, Allow, `,` + allowed},
		"empty":                   {` { } `, Deny, denied},
		"wrong case":              {`{"status":{"Authenticated":true}}`, Deny, denied},
		"the last duplicate wins": {`{` + allowed + `,"status":{"authenticated":false}}`, Deny, denied},
		"what kube-apiserver does not use goes": {
			`{"x":[1],"metadata":{"name":"s3cr"},"status":{"authenticated":true,"error":"czNjcjN0","y":1,"audiences":["a"],"user":{"uid":"7","z":1,"groups":["g"]}}}`, Allow,
			`,"status":{"authenticated":true,"user":{"uid":"7","groups":["g"]},"audiences":["a"]}`,
		},
		"every spec goes": {
			`{` + tokenHead + `,"spec":{"token":"` + secret + `"},"Spec":{},"sp\u0065c":{},` + allowed + `}`, Allow, `,` + allowed,
		},
		"an identity that holds the token": {
			`{"status":{"authenticated":true,"user":{"username":"u:` + secret + `","extra":{"` + secret + `":["s3cr3t\u002emarker"]}}}}`, Allow,
			`,"status":{"authenticated":true,"user":{"username":"u:•","extra":{"•":["•"]}}}`,
		},
		"a denial that quotes the token": {
			`{"status":{"error":"bad ` + secret + `, \u00733cr3t.marker"}}`, Deny, `,"status":{"authenticated":false,"error":"bad [redacted], [redacted]"}`,
		},
	}
}

func TestReadKeepsTheVerdictAndDropsTheToken(t *testing.T) {
	for name, tc := range replyCases() {
		got, err := read(asking(secret), 201, tc.body)
		kept := strings.ReplaceAll(string(got.Body), hole, "•")
		if err != nil || got.Verdict != tc.verdict || got.Status != 201 || kept != `{`+tokenHead+tc.kept+`}` {
			t.Errorf("%s: verdict %d, HTTP %d, %s, %v", name, got.Verdict, got.Status, kept, err)
		}
	}
}

func TestTokenThatIsAWordOfTheProtocolIsCutOnlyFromValues(t *testing.T) {
	const status = `"status":{"authenticated":true,"user":{"username":"a user\n"}}}`
	for token, want := range map[string]string{"user": "a •\n", "n": "a user\n", "\n": "a user•"} {
		got, err := read(asking(token), 200, `{`+status)
		if name := got.Username(NewToken("•")); err != nil || name != want || string(got.Fill(NewToken(token)).Body) != `{`+tokenHead+`,`+status {
			t.Errorf("%q: kept %q, %v", token, got.Body, err)
		}
	}
}

func TestRepliesThatHoldNoVerdict(t *testing.T) {
	access := Review{Kind: AccessReview, APIVersion: AccessV1}
	for _, tc := range []struct {
		review Review
		status int
		body   string
		want   error
	}{
		{asking(secret), 200, ``, ErrNotAReview},
		{asking(secret), 200, `null`, ErrNotAReview},
		{asking(secret), 200, `{"status":{"authenticated":true}} {}`, ErrNotAReview},
		{asking(secret), 200, `{"status":{"authenticated":true,"user":"` + secret + `"}}`, ErrNotAReview},
		{asking(secret), 200, `{"kind":"Status"}`, ErrWrongKind},
		{asking(secret), 200, `{"KIND":"Status"}`, ErrWrongKind},
		{asking(secret), 200, `{"apiVersion":"authentication.k8s.io/v1beta1"}`, ErrWrongKind},
		{asking(secret), 207, `{"status":{"authenticated":true}}`, StatusError(207)},
		{asking(secret), 404, secret, StatusError(404)},
		{access, 403, `{"status":{"denied":true}}`, StatusError(403)},
		{Review{Kind: AdmissionReview}, 302, ``, StatusError(302)},
	} {
		if got, err := read(tc.review, tc.status, tc.body); !errors.Is(err, tc.want) || got.Body != nil {
			t.Errorf("HTTP %d %s: got %s, %v; want %v", tc.status, tc.body, got.Body, err, tc.want)
		}
	}
}

func TestDenialByStatusLosesItsEchoes(t *testing.T) {
	const token = `a+b/"<c>`
	for body, want := range map[string]string{
		`no ` + token + ` here`:                         `no [redacted] here`,
		`GET /?t=a%2Bb%2F%22%3Cc%3E`:                    `GET /?t=[redacted]`,
		`<p>a+b/&#34;&lt;c&gt;</p>`:                     `<p>[redacted]</p>`,
		`{"spec":{"token":"x"},"message":"a+b\/\"<c>"}`: `{"message":"[redacted]"}`,
		`["a+b/\"\u003cc>"]`:                            `["[redacted]"]`,
		`{"status":{"authenticated":true}}`:             `{"status":{"authenticated":true}}`,
		strings.Repeat("a long page ", maxErrorPage):    ``,
	} {
		if got, err := read(asking(token), 401, body); err != nil || got.Verdict != Deny || got.Status != 401 || string(got.Body) != want {
			t.Errorf("%.60s: verdict %d, HTTP %d, %.60s, %v", body, got.Verdict, got.Status, got.Body, err)
		}
	}
}

func TestOtherKindsPassByteForByte(t *testing.T) {
	const body = " {\"spec\":1,\"spec\":\x00"
	got, err := read(Review{Kind: AdmissionReview}, 200, body)
	if err != nil || got.Verdict != Opaque || !bytes.Equal(got.Fill(Token{}).Body, []byte(body)) {
		t.Errorf("got %q, %v", got.Body, err)
	}
}

func TestRereadTrimsAnOlderReleasesAllow(t *testing.T) {
	const status = `"status":{"authenticated":true,"user":{"username":"u:` + hole + `"}}}`
	if got, ok := Reread(TokenReview, []byte(`{`+tokenHead+`,"metadata":{"name":"s3cr"},`+status)); !ok || string(got) != `{`+tokenHead+`,`+status {
		t.Errorf("got %q, %t", got, ok)
	}
	if _, ok := Reread(TokenReview, []byte(`{"status":{}}`)); ok {
		t.Error("a denial passed for an allow")
	}
}
