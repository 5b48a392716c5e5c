package review

import (
	"bytes"
	"encoding/json"
	"iter"
	"unicode/utf8"
)

// The functions here cut up JSON that is already known to be valid. They keep
// order, duplicates and unknown fields, which decoding and encoding would not,
// so kube-apiserver reads from our copy what it would from the original.

// member is one key and value of an object.
type member struct {
	key   string
	value []byte
	// text is the whole member as written.
	text []byte
}

func isObject(valid []byte) bool {
	return bytes.HasPrefix(bytes.TrimSpace(valid), []byte("{"))
}

// members yields the top-level members of a valid object.
func members(object []byte) iter.Seq[member] {
	return func(yield func(member) bool) {
		depth, start, colon := 0, 0, 0
		for i := 0; i < len(object); i++ {
			switch c := object[i]; {
			case c == '"':
				i = stringEnd(object, i) - 1
			case c == '{' || c == '[':
				if depth++; depth == 1 {
					start = i + 1
				}
			case depth == 1 && c == ':':
				colon = i
			case depth == 1 && (c == ',' || c == '}'):
				if colon < start || !yield(member{
					key:   unquote(bytes.TrimSpace(object[start:colon])),
					value: bytes.TrimSpace(object[colon+1 : i]),
					text:  bytes.TrimSpace(object[start:i]),
				}) {
					return
				}
				start = i + 1
			case c == '}' || c == ']':
				depth--
			}
		}
	}
}

// stringEnd returns the index just past the string literal that opens at start.
func stringEnd(valid []byte, start int) int {
	for i := start + 1; ; i++ {
		i += bytes.IndexByte(valid[i:], '"')
		escapes := i - len(bytes.TrimRight(valid[:i], `\`))
		if escapes%2 == 0 {
			return i + 1
		}
	}
}

// rewriteStrings copies valid JSON, letting rewrite replace each string literal.
// rewrite returns nil to keep one.
func rewriteStrings(valid []byte, rewrite func(text string, isKey bool) []byte) []byte {
	out := make([]byte, 0, len(valid))
	for {
		start := bytes.IndexByte(valid, '"')
		if start < 0 {
			return append(out, valid...)
		}
		end := stringEnd(valid, start)
		literal := valid[start:end]
		isKey := bytes.HasPrefix(bytes.TrimLeft(valid[end:], " \t\r\n"), []byte(":"))
		if changed := rewrite(unquote(literal), isKey); changed != nil {
			literal = changed
		}
		out = append(append(out, valid[:start]...), literal...)
		valid = valid[end:]
	}
}

// unquote returns the text of a valid string literal.
func unquote(literal []byte) string {
	if bytes.IndexByte(literal, '\\') < 0 && utf8.Valid(literal) {
		return string(literal[1 : len(literal)-1])
	}
	var text string
	_ = json.Unmarshal(literal, &text) // a valid literal always decodes
	return text
}

func appendQuoted(dst []byte, text string) []byte {
	literal, _ := json.Marshal(text) // a string always encodes
	return append(dst, literal...)
}
