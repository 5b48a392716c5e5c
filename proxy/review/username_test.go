package review

import "testing"

func TestUsernameOfAStoredAllow(t *testing.T) {
	r, _ := NewTokenReview(TokenV1, NewToken(`se"cret`))
	for body, want := range map[string]string{
		`{"status":{"authenticated":true,"user":{"username":"ann"}}}`:                  "ann",
		`{"status":{"authenticated":true,"user":{"username":"is-se\"cret"}}}`:          `is-se"cret`,
		`{"status":{"authenticated":true,"user":{"username":"ann","Username":"bob"}}}`: "ann",
		`{"status":{"authenticated":true,"user":{"username":"ann","username":"bob"}}}`: "bob",
		`{"status":{"authenticated":false,"user":{"username":"ann"}}}`:                 "",
	} {
		answer, err := r.Read(Reply{Status: 200, Body: []byte(body)}, nil)
		answer.User = ""
		if got := answer.Username(r.Token); err != nil || got != want {
			t.Errorf("%s: got %q, %v; want %q", body, got, err, want)
		}
	}
}
