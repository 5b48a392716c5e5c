package review

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"iter"
	"sync"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// The functions here cut JSON up. They keep order, duplicates and unknown fields,
// which decoding and encoding would not, so kube-apiserver reads from our copy what
// it would from the original.

// lenient takes what kube-apiserver's decoder takes.
var lenient = jsonv2.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

// scanner is a decoder of text in memory. They are pooled, since each cache hit needs one.
type scanner struct {
	jsontext.Decoder
	input bytes.Buffer
}

var scanners = sync.Pool{New: func() any { return new(scanner) }}

func newScanner(text []byte) *scanner {
	s := scanners.Get().(*scanner)
	s.reset(text)
	return s
}

func (s *scanner) reset(text []byte) {
	s.input = *bytes.NewBuffer(text)
	s.Reset(&s.input, lenient)
}

func (s *scanner) close() {
	s.reset(nil) // or the pool would keep a token in memory
	scanners.Put(s)
}

// span is where a piece of JSON lies in its text.
type span struct{ start, end int }

func (s span) in(text []byte) []byte { return text[s.start:s.end] }

// next passes over a name or a value. ReadValue would recurse, and a deep body would grow a deep stack.
func (s *scanner) next() (span, error) {
	s.PeekKind() // so that the value's start is in the buffer
	unread := s.UnreadBuffer()
	start := int(s.InputOffset()) + len(unread) - len(bytes.TrimLeft(unread, ",: \t\r\n"))
	err := s.SkipValue()
	return span{start, int(s.InputOffset())}, err
}

// scanObject visits the top-level members, until visit returns false. It reports
// whether it came to the end of one valid object.
func scanObject(text []byte, visit func(name, value span) bool) bool {
	s := newScanner(text)
	defer s.close()
	open, err := s.ReadToken()
	if err != nil || open.Kind() != '{' {
		return false
	}
	for s.PeekKind() == '"' {
		name, nameErr := s.next()
		value, valueErr := s.next()
		if nameErr != nil || valueErr != nil || !visit(name, value) {
			return false
		}
	}
	_, err = s.ReadToken()
	_, rest := s.ReadToken()
	return err == nil && errors.Is(rest, io.EOF)
}

// members yields the top-level keys and values of a valid object.
func members(object []byte) iter.Seq2[string, []byte] {
	return func(yield func(string, []byte) bool) {
		scanObject(object, func(name, value span) bool { return yield(unquote(name.in(object)), value.in(object)) })
	}
}

// rewriteStrings copies valid JSON, letting rewrite replace each string literal.
// rewrite returns nil to keep one.
func rewriteStrings(valid []byte, rewrite func(text string, isKey bool) []byte) []byte {
	s := newScanner(valid)
	defer s.close()
	out, copied := make([]byte, 0, len(valid)), 0
	for {
		if s.PeekKind() != '"' {
			_, err := s.ReadToken()
			if err != nil {
				return append(out, valid[copied:]...)
			}
			continue
		}
		literal, _ := s.next()
		changed := rewrite(unquote(literal.in(valid)), afterName(&s.Decoder))
		if changed != nil {
			out = append(append(out, valid[copied:literal.start]...), changed...)
			copied = literal.end
		}
	}
}

// afterName reports whether the string that was just read is a member's name.
func afterName(dec *jsontext.Decoder) bool {
	parent, read := dec.StackIndex(dec.StackDepth())
	return parent == '{' && read%2 == 1
}

func isValid(data []byte) bool { return jsontext.Value(data).IsValid(lenient) }

func isObject(valid []byte) bool { return jsontext.Value(valid).Kind() == '{' }

// unquote returns the text of a valid string literal.
func unquote(literal []byte) string {
	text, _ := jsontext.AppendUnquote(make([]byte, 0, 64), literal) // it replaces invalid UTF-8, as kube-apiserver does
	return string(text)
}

func appendQuoted(dst []byte, text string) []byte {
	literal, _ := json.Marshal(text) // a string always encodes
	return append(dst, literal...)
}
