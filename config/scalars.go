package config

import (
	"errors"
	"fmt"
	"math"
	"net/http"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"go.yaml.in/yaml/v4"
)

// scalar is a single value. It is read from its text, whatever type YAML would
// give it, so a prefix of 0123 stays as written and "8" is a number.
type scalar struct {
	// parse's error continues a sentence that starts with the setting's path.
	parse func(d *decoder, s string) error
	// format returns "" for a setting that is off.
	format func() string
	// isText asks for quotes where YAML would read the value as another type.
	isText bool
}

func (v scalar) decode(d *decoder, path string, n *yaml.Node) {
	switch {
	case n.Kind != yaml.ScalarNode:
		d.report(path, "is %s; give a single value, in quotes if it starts with [ or {", describe(n))
	case isNull(n) || n.Value == "":
		// An unfilled template must not quietly turn off, say, client certificates.
		d.report(path, "has no value; give one or remove the key")
	case strings.TrimSpace(n.Value) != n.Value || strings.ContainsFunc(n.Value, func(r rune) bool { return !unicode.IsPrint(r) }):
		d.report(path, "has a line break, an invisible character or a space at one end; type it again on one line")
	default:
		if err := v.parse(d, n.Value); err != nil {
			d.report(path, "%v", err)
		}
	}
}

// adaptive takes auto, or whatever kind does between least and most.
func adaptive[T comparable](p *Adaptive[T], kind func(p *T, least, most T) scalar, least, most T) scalar {
	exact := kind(&p.Value, least, most)
	v := exact
	v.parse = func(d *decoder, s string) error {
		p.Auto = s == "auto"
		if p.Auto {
			return nil
		}
		if err := exact.parse(d, s); err != nil {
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
		parse: func(d *decoder, s string) error {
			*set = true
			return v.parse(d, s)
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
		parse: func(_ *decoder, s string) error {
			v, err := parse(s)
			if err == nil {
				*p = v
			}
			return err
		},
		format: func() string { return format(*p) },
	}
}

func text[T ~string](p *T, parse func(string) (T, error)) scalar {
	v := typed(p, parse, func(s T) string { return string(s) })
	v.isText = true
	return v
}

func verbatim(p *string) scalar {
	return text(p, func(s string) (string, error) { return s, nil })
}

func oneOf[T ~string](p *T, choices ...T) scalar {
	return text(p, func(s string) (T, error) {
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
}

func file(p *string) scalar {
	return scalar{
		parse: func(d *decoder, s string) error {
			if strings.HasPrefix(s, "~") || strings.HasPrefix(s, "$") || strings.Contains(s, "${") {
				return errors.New("uses ~ or a variable, and neither is expanded; write the path out")
			}
			if !filepath.IsAbs(s) {
				s = filepath.Join(d.dir, s)
			}
			*p = filepath.Clean(s)
			return nil
		},
		format: func() string { return *p },
		isText: true,
	}
}

func fileOrStdout(p *string) scalar {
	v := file(p)
	asFile := v.parse
	v.parse = func(d *decoder, s string) error {
		if s == AuditStdout {
			*p = s
			return nil
		}
		return asFile(d, s)
	}
	return v
}

func boolean(p *bool) scalar {
	return typed(p, func(s string) (bool, error) {
		if strings.EqualFold(s, "true") || strings.EqualFold(s, "false") {
			return strings.EqualFold(s, "true"), nil
		}
		return false, fmt.Errorf("(%s) is not known; use true or false", excerpt(s))
	}, strconv.FormatBool)
}

// decimal admits 1e+06, which is how Helm prints a million, but not 010, which
// is eight in YAML 1.1 and ten in 1.2.
var decimal = regexp.MustCompile(`^[-+]?((0|[1-9][0-9]*)(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?$`)

func parseNumber(s string) (float64, error) {
	f, err := strconv.ParseFloat(s, 64)
	if err != nil || !decimal.MatchString(s) {
		return 0, fmt.Errorf("(%s) is not a plain number; write digits with no unit, separator or leading zero", excerpt(s))
	}
	return f, nil
}

func parseInteger(s string, least, most int) (int, error) {
	f, err := parseNumber(s)
	if err != nil {
		return 0, err
	}
	if f != math.Trunc(f) || f < float64(least) || f > float64(most) {
		return 0, fmt.Errorf("(%s) is out of range; use a whole number from %d to %d", excerpt(s), least, most)
	}
	return int(f), nil
}

func integer(p *int, least, most int) scalar {
	return typed(p, func(s string) (int, error) { return parseInteger(s, least, most) }, strconv.Itoa)
}

func denyStatus(p *int) value {
	return typed(p, func(s string) (int, error) {
		status, err := parseInteger(s, 400, http.StatusInternalServerError)
		if status == http.StatusTooManyRequests || status == http.StatusRequestTimeout {
			return 0, fmt.Errorf("(%d) means the webhook is overloaded, and as a denial it would lock valid users out; remove it", status)
		}
		return status, err
	}, strconv.Itoa)
}

func rate(p *float64) scalar {
	return typed(p, func(s string) (float64, error) {
		f, err := parseNumber(s)
		if err == nil && (f < 0.001 || f > 1e6) {
			err = fmt.Errorf("(%s) is out of range; use 0.001 to 1000000, or remove the key for no limit", excerpt(s))
		}
		return f, err
	}, func(f float64) string {
		if f == 0 {
			return ""
		}
		return strconv.FormatFloat(f, 'f', -1, 64)
	})
}

func duration(p *time.Duration, least, most time.Duration) scalar {
	return typed(p, func(s string) (time.Duration, error) {
		v, err := time.ParseDuration(s)
		switch {
		case err != nil && decimal.MatchString(s):
			return 0, fmt.Errorf("(%[1]s) has no unit; write %[1]ss for seconds, %[1]sms for milliseconds or %[1]sm for minutes", excerpt(s))
		case err != nil:
			return 0, fmt.Errorf("(%s) is not a duration; write it like 300ms, 10s, 1m30s or 24h", excerpt(s))
		case v < least || v > most:
			return 0, fmt.Errorf("(%s) is out of range; use %s to %s", excerpt(s), formatDuration(least), formatDuration(most))
		}
		return v, nil
	}, formatDuration)
}

// formatDuration writes 10m where Duration.String writes 10m0s.
func formatDuration(d time.Duration) string {
	s := d.String()
	if strings.HasSuffix(s, "m0s") {
		s = strings.TrimSuffix(s, "0s")
	}
	if strings.HasSuffix(s, "h0m") {
		s = strings.TrimSuffix(s, "0m")
	}
	return s
}
