package config

import (
	"crypto/sha256"
	"crypto/tls"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"
)

// A kind is a sort of single value. It is read from its text, whatever type YAML
// would give it, so a prefix of 0123 stays as written and "8" is a number.
type kind struct {
	// parse's error continues a sentence that starts with the setting's path.
	parse  func(text string, into reflect.Value) error
	format func(reflect.Value) string
	// yamlTag is "!!str" for text, which gets quotes where YAML would read it as another type.
	yamlTag string
	// shape is what a JSON Schema can say of the value. parse has the last word.
	shape jsonschema.Schema
}

// plainKinds take no range or choices.
var plainKinds = map[string]kind{
	"text":          newKind(parseText, asIs, "!!str", jsonschema.Schema{Types: []string{"string", "number", "boolean"}, Pattern: "."}),
	"name":          textual(namePattern.String(), parseName),
	"route":         textual(`^/[^?#%* ]*$`, parseRoute),
	"host":          textual(`^[^/:]+$|:.*:`, parseHost),
	"address":       textual(addressPattern, parseAddress),
	"remoteAddress": textual(addressPattern, parseRemoteAddress),
	"file":          textual(`^[^~$][^\n]*$`, parseFile),
	"sha256":        textual(`^[0-9A-Fa-f]{64}$`, parseSHA256),
	"url":           newKind(parseURL, (*url.URL).String, "!!str", jsonschema.Schema{Type: "string", Pattern: urlPattern}),
	"boolean":       newKind(parseBoolean, strconv.FormatBool, "", jsonschema.Schema{Types: []string{"boolean", "string"}, Pattern: "^(true|false)$"}),
	"tlsVersion":    newKind(parseTLSVersion, formatTLSVersion, "!!str", jsonschema.Schema{Enum: []any{"1.2", "1.3", 1.2, 1.3}}),
	"cipherSuite":   newKind(parseCipherSuite, tls.CipherSuiteName, "!!str", enumOf(slices.Sorted(maps.Keys(suitesByName(tls.CipherSuites()))))),
}

// kindOf reads an is tag: "oneOf CHOICE...", a quantity with its least and most, or a plain kind.
func kindOf(tag string) kind {
	switch words := strings.Fields(tag); {
	case words[0] == "oneOf":
		return oneOf(words[1:])
	case len(words) == 3:
		return quantities[words[0]].between(words[1], words[2])
	default:
		return plainKinds[tag]
	}
}

// newKind serves any field that converts to and from T.
func newKind[T any](parse func(string) (T, error), format func(T) string, yamlTag string, shape jsonschema.Schema) kind {
	return kind{
		parse: func(text string, into reflect.Value) error {
			v, err := parse(text)
			if err == nil {
				into.Set(reflect.ValueOf(v).Convert(into.Type()))
			}
			return err
		},
		format:  func(v reflect.Value) string { return format(v.Convert(reflect.TypeFor[T]()).Interface().(T)) },
		yamlTag: yamlTag, shape: shape,
	}
}

// orAuto is the kind of an Adaptive.
func (exact kind) orAuto(figure string) kind {
	k := exact
	k.shape.Pattern = "^auto$|" + exact.shape.Pattern
	k.parse = func(text string, into reflect.Value) error {
		into.FieldByName("Auto").SetBool(text == "auto")
		if text == "auto" {
			text = figure
		}
		if err := exact.parse(text, into.FieldByName("Value")); err != nil {
			return fmt.Errorf("%w, or use auto", err)
		}
		return nil
	}
	k.format = func(v reflect.Value) string {
		if v.FieldByName("Auto").Bool() {
			return "auto"
		}
		return exact.format(v.FieldByName("Value"))
	}
	return k
}

func textual(pattern string, parse func(string) (string, error)) kind {
	return newKind(parse, asIs, "!!str", jsonschema.Schema{Type: "string", Pattern: pattern})
}

func oneOf(choices []string) kind {
	return newKind(func(s string) (string, error) {
		if !slices.Contains(choices, s) {
			return "", fmt.Errorf("(%s) is not known; use %s", excerpt(s), strings.Replace(strings.Join(choices, " or "), " or ", ", ", max(0, len(choices)-2)))
		}
		return s, nil
	}, asIs, "!!str", enumOf(choices))
}

func enumOf(choices []string) jsonschema.Schema {
	shape := jsonschema.Schema{Type: "string"}
	for _, choice := range choices {
		shape.Enum = append(shape.Enum, choice)
	}
	return shape
}

func asIs(s string) string { return s }

func parseText(s string) (string, error) { return s, nil }

func parseFile(s string) (string, error) {
	if strings.HasPrefix(s, "~") || strings.HasPrefix(s, "$") || strings.Contains(s, "${") {
		return "", errors.New("uses ~ or a variable, and neither is expanded; write the path out")
	}
	return s, nil
}

func parseBoolean(s string) (bool, error) {
	if !strings.EqualFold(s, "true") && !strings.EqualFold(s, "false") {
		return false, fmt.Errorf("(%s) is not known; use true or false", excerpt(s))
	}
	return strings.EqualFold(s, "true"), nil
}

// parseSHA256 never quotes s, which may be the token itself.
func parseSHA256(s string) (string, error) {
	if sum, err := hex.DecodeString(s); err != nil || len(sum) != sha256.Size {
		return "", errors.New(`is not 64 hexadecimal digits; make it with: printf %s "$TOKEN" | sha256sum`)
	}
	return strings.ToLower(s), nil
}

func parseTLSVersion(s string) (uint16, error) {
	versions := map[string]uint16{"1.2": tls.VersionTLS12, "1.3": tls.VersionTLS13}
	if version, known := versions[s]; known {
		return version, nil
	}
	return 0, fmt.Errorf(`(%s) is not known; use "1.2" or "1.3"`, excerpt(s))
}

func formatTLSVersion(v uint16) string { return strings.TrimPrefix(tls.VersionName(v), "TLS ") }

// parseCipherSuite takes the names that kube-apiserver's --tls-cipher-suites does.
func parseCipherSuite(s string) (uint16, error) {
	if id, secure := suitesByName(tls.CipherSuites())[s]; secure {
		return id, nil
	}
	if _, weak := suitesByName(tls.InsecureCipherSuites())[s]; weak {
		return 0, fmt.Errorf("(%s) has known weaknesses; remove it", s)
	}
	return 0, fmt.Errorf("(%s) is not known; use IANA names, like TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256", excerpt(s))
}

func suitesByName(suites []*tls.CipherSuite) map[string]uint16 {
	ids := map[string]uint16{}
	for _, suite := range suites {
		ids[suite.Name] = suite.ID
		ids[strings.Replace(suite.Name, "POLY1305_SHA256", "POLY1305", 1)] = suite.ID // as Kubernetes also spells it
	}
	return ids
}
