package review

import (
	"bytes"
	"io"

	"github.com/go-json-experiment/json/jsontext"
)

const (
	// An outline keeps two levels, the second for request.uid, and the start of each string.
	outlineDepth  = 2
	outlineString = 256
	maxOutline    = 64 << 10
)

// Sniff returns the kind, version and uid of a body that may be cut short, or too
// large to hold or to parse. That is enough to deny it. It stops reading once it has
// them, and kube-apiserver writes them first.
func Sniff(body io.Reader) Review {
	var kind, version, uid string
	wanted := map[jsontext.Pointer]*string{"/kind": &kind, "/apiVersion": &version, "/request/uid": &uid}
	dec := jsontext.NewDecoder(io.LimitReader(&outline{body: body}, maxOutline), lenient)
	for kind == "" || version == "" || uid == "" && kind == AdmissionReview.String() {
		token, err := dec.ReadToken()
		if err != nil || dec.StackDepth() == 0 {
			break
		}
		if _, read := dec.StackIndex(dec.StackDepth()); token.Kind() != '"' || read%2 == 1 { // an odd one is a name
			continue
		}
		text := token.String()
		if field := wanted[dec.StackPointer()]; field != nil {
			*field = text
		}
	}
	r := named(kind, APIVersion(version))
	r.UID = uid
	return r
}

// IsAuditBatch reports whether a body that begins so holds audit events. It costs
// a review next to nothing.
func IsAuditBatch(head []byte) bool {
	return bytes.Contains(head, []byte(auditGroup)) && Sniff(bytes.NewReader(head)).Subkind == AuditBatch
}

// outline drops white space, deep values and the ends of long strings from JSON. A
// decoder holds each token whole and gives up on deep nesting, and the user chooses both.
type outline struct {
	body  io.Reader
	depth int
	// kept counts the current string's bytes, and escape is how many are still to come of an escape.
	inString     bool
	kept, escape int
	cut          bool
}

func (o *outline) Read(p []byte) (int, error) {
	for {
		n, err := o.body.Read(p)
		out := p[:0]
		for _, c := range p[:n] {
			keep := o.step(c)
			if keep {
				out = append(out, c)
			}
		}
		if len(out) > 0 || err != nil {
			return len(out), err
		}
	}
}

func (o *outline) step(c byte) (keep bool) {
	switch {
	case o.escape > 0:
		o.escape--
		if c == 'u' {
			o.escape = 4
		}
	case c == '"':
		o.inString, o.kept, o.cut = !o.inString, 0, false
	case o.inString:
		o.kept++
		o.cut = o.kept > outlineString
		if c == '\\' {
			o.escape = 1
		}
	case c == '{' || c == '[':
		o.depth++
		return o.depth <= outlineDepth+1
	case c == '}' || c == ']':
		o.depth--
	case c <= ' ':
		return false
	}
	return o.depth <= outlineDepth && !o.cut
}
