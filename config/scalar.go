package config

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/google/jsonschema-go/jsonschema"
	"go.yaml.in/yaml/v4"
)

// scalar is a single value. It is read from its text, whatever type YAML would
// give it, so a prefix of 0123 stays as written and "8" is a number.
type scalar struct {
	// parse's error continues a sentence that starts with the setting's path.
	parse func(s string) error
	// format returns "" for a setting that is off.
	format func() string
	// isText asks for quotes where YAML would read the value as another type.
	isText bool
	// shape is what a JSON Schema can say of the value. parse has the last word.
	shape jsonschema.Schema
}

func (v scalar) decode(d *decoder, path string, n *yaml.Node) {
	switch {
	case n.Kind != yaml.ScalarNode:
		d.report(path, "is %s; give a single value, in quotes if it starts with [ or {", describe(n))
	case isNull(n) || n.Value == "":
		// An unfilled template must not quietly turn off, say, client certificates.
		d.report(path, "has no value; give one or remove the key")
	case strings.TrimSpace(n.Value) != n.Value || strings.ContainsFunc(n.Value, isGarbled):
		d.report(path, "has a line break, an invisible character or a space at one end; type it again on one line")
	default:
		if err := v.parse(n.Value); err != nil {
			d.report(path, "%v", err)
		}
	}
}

// isGarbled includes what decoding leaves of bytes that were not text.
func isGarbled(r rune) bool { return !unicode.IsPrint(r) || r == unicode.ReplacementChar }

// adaptive takes auto, or whatever kind does between least and most.
func adaptive[T comparable](p *Adaptive[T], kind func(p *T, least, most T) scalar, least, most T) scalar {
	exact := kind(&p.Value, least, most)
	v := exact
	v.shape.Pattern = "^auto$|" + exact.shape.Pattern
	v.parse = func(s string) error {
		p.Auto = s == "auto"
		if p.Auto {
			return nil
		}
		if err := exact.parse(s); err != nil {
			return fmt.Errorf("%w, or use auto", err)
		}
		return nil
	}
	v.format = func() string {
		if p.Auto {
			return "auto"
		}
		return exact.format()
	}
	return v
}

// optional is a setting that is off unless given, and for which zero is a value.
func optional(v scalar, set *bool) scalar {
	return scalar{
		shape: v.shape,
		parse: func(s string) error {
			*set = true
			return v.parse(s)
		},
		format: func() string {
			if !*set {
				return ""
			}
			return v.format()
		},
	}
}

func typed[T any](p *T, parse func(string) (T, error), format func(T) string) scalar {
	return scalar{
		parse: func(s string) error {
			v, err := parse(s)
			if err == nil {
				*p = v
			}
			return err
		},
		format: func() string { return format(*p) },
	}
}

func text[T ~string](p *T, pattern string, parse func(string) (T, error)) scalar {
	v := typed(p, parse, func(s T) string { return string(s) })
	v.isText, v.shape = true, jsonschema.Schema{Type: "string", Pattern: pattern}
	return v
}

func verbatim(p *string) scalar {
	v := text(p, ".", func(s string) (string, error) { return s, nil })
	v.shape.Type, v.shape.Types = "", []string{"string", "number", "boolean"}
	return v
}

func oneOf[T ~string](p *T, choices ...T) scalar {
	v := text(p, "", func(s string) (T, error) {
		if slices.Contains(choices, T(s)) {
			return T(s), nil
		}
		names := make([]string, len(choices))
		for i, choice := range choices {
			names[i] = string(choice)
		}
		list := strings.Replace(strings.Join(names, " or "), " or ", ", ", max(0, len(names)-2))
		return "", fmt.Errorf("(%s) is not known; use %s", excerpt(s), list)
	})
	for _, choice := range choices {
		v.shape.Enum = append(v.shape.Enum, string(choice))
	}
	return v
}

// filename is a path, which starts at the config's folder unless it is absolute.
type filename struct {
	scalar
	p *string
	// special is a value that names no file.
	special string
}

func file(p *string) filename { return fileOr(p, "") }

func fileOr(p *string, special string) filename {
	return filename{text(p, `^[^~$][^\n]*$`, func(s string) (string, error) {
		if strings.HasPrefix(s, "~") || strings.HasPrefix(s, "$") || strings.Contains(s, "${") {
			return "", errors.New("uses ~ or a variable, and neither is expanded; write the path out")
		}
		return s, nil
	}), p, special}
}

func (v filename) decode(d *decoder, path string, n *yaml.Node) {
	v.scalar.decode(d, path, n)
	if *v.p == "" || *v.p == v.special {
		return
	}
	if !filepath.IsAbs(*v.p) {
		*v.p = filepath.Join(d.dir, *v.p)
	}
	*v.p = filepath.Clean(*v.p)
	d.files[path] = *v.p
}

func boolean(p *bool) scalar {
	v := typed(p, func(s string) (bool, error) {
		if strings.EqualFold(s, "true") || strings.EqualFold(s, "false") {
			return strings.EqualFold(s, "true"), nil
		}
		return false, fmt.Errorf("(%s) is not known; use true or false", excerpt(s))
	}, strconv.FormatBool)
	v.shape = jsonschema.Schema{Types: []string{"boolean", "string"}, Pattern: "^(true|false)$"}
	return v
}
