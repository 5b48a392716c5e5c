package review

import (
	"encoding/base64"
	"strings"
)

const base64URL = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_"

// Canonical returns the token as its issuer spelt it. The last character of a JWT's
// signature has spare bits, and many webhooks ignore those, as they do padding, line
// ends and the choice of alphabet. Any other token is its own spelling.
func (t Token) Canonical() Token {
	text := t.Reveal()
	if strings.Count(text, ".") != 2 {
		return t
	}
	cut := strings.LastIndexByte(text, '.') + 1
	levelled := strings.ReplaceAll(strings.ReplaceAll(strings.TrimRight(text[cut:], "=\r\n"), "+", "-"), "/", "_")
	signature, err := base64.RawURLEncoding.DecodeString(levelled)
	if err != nil {
		return t
	}
	if spelt := base64.RawURLEncoding.EncodeToString(signature); spelt != text[cut:] {
		return NewToken(text[:cut] + spelt)
	}
	return t
}

// Spellings returns the token, then its canonical spelling with each value of the
// spare bits, both bare and padded.
func (t Token) Spellings() []Token {
	all, text := []Token{t}, t.Canonical().Reveal()
	if strings.Count(text, ".") != 2 {
		return all
	}
	padding := -len(text[strings.LastIndexByte(text, '.')+1:]) & 3
	last := strings.IndexByte(base64URL, text[len(text)-1])
	if padding == 3 || last < 0 {
		return all
	}
	for spare := range 1 << (2 * padding) {
		bare := text[:len(text)-1] + string(base64URL[last|spare])
		all = append(all, NewToken(bare), NewToken(bare+"=="[:padding]))
	}
	return all
}
