package review

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"sync"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	kjson "sigs.k8s.io/json"
)

// unmarshal reads JSON as kube-apiserver does.
//
// Kubernetes' decoder makes two slow passes, so a strict one tries first. It too is
// case-sensitive, and it refuses all that decoders disagree about: a repeated key,
// invalid UTF-8, half a surrogate pair, a value of the wrong type. What such a
// document means, and every error, is left to Kubernetes' decoder.
func unmarshal[T any](data []byte) (*T, error) {
	if value := new(T); jsonv2.Unmarshal(data, value) == nil {
		return value, nil
	}
	value := new(T)
	return value, kjson.UnmarshalCaseSensitivePreserveInts(data, value)
}

// lenient takes what kube-apiserver's decoder takes.
var lenient = jsonv2.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

// scanner is a decoder of text in memory. They are pooled, since a cache hit may need one.
type scanner struct {
	jsontext.Decoder
	input bytes.Buffer
}

var scanners = sync.Pool{New: func() any { return new(scanner) }}

func (s *scanner) reset(text []byte) {
	s.input = *bytes.NewBuffer(text)
	s.Reset(&s.input, lenient)
}

// next returns the next name or value. ReadValue would recurse, and a deep body would grow a deep stack.
func (s *scanner) next(text []byte) ([]byte, error) {
	start := s.InputOffset()
	err := s.SkipValue()
	return bytes.TrimLeft(text[start:s.InputOffset()], ",: \t\r\n"), err
}

// scanObject visits the top-level members as they are written, repeated ones too, until
// visit returns false. It reports whether it came to the end of one valid object.
func scanObject(text []byte, visit func(name, value []byte) bool) bool {
	s := scanners.Get().(*scanner)
	defer scanners.Put(s)
	s.reset(text)
	defer s.reset(nil) // or the pool would keep a token in memory
	open, err := s.ReadToken()
	if err != nil || open.Kind() != '{' {
		return false
	}
	for s.PeekKind() == '"' {
		name, nameErr := s.next(text)
		value, valueErr := s.next(text)
		if nameErr != nil || valueErr != nil || !visit(name, value) {
			return false
		}
	}
	_, err = s.ReadToken()
	_, rest := s.ReadToken()
	return err == nil && errors.Is(rest, io.EOF)
}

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
