package review

import (
	"encoding/base64"
	"strings"
	"testing"
)

// BenchmarkMiss is all that this package does for a new JWT of about 1 KB.
func BenchmarkMiss(b *testing.B) {
	claims := `{"iss":"https://login.example.com","sub":"ann","exp":4102444800,"groups":[` + strings.Repeat(`"developers",`, 22) + `"staff"]}`
	token := "e30." + base64.RawURLEncoding.EncodeToString([]byte(claims)) + "." + strings.Repeat("s", 342)
	_, body := NewTokenReview(TokenV1, NewToken(token))
	reply := Reply{Status: 200, ContentType: JSON, Body: []byte(`{` + tokenHead + `,"metadata":{},"spec":{"token":"` + token +
		`"},"status":{"authenticated":true,"user":{"username":"ann","uid":"1","groups":["developers","staff"]}}}`)}
	b.ReportAllocs()
	for b.Loop() {
		r, err := Parse(body)
		if err != nil || r.Token.Claims().Issuer == "" {
			b.Fatal("no claims:", err)
		}
		if answer, err := r.Read(reply, nil); err != nil || answer.User != "ann" {
			b.Fatal("no allow:", err)
		}
	}
}
