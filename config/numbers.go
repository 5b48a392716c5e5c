package config

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/google/jsonschema-go/jsonschema"
	"k8s.io/apimachinery/pkg/api/resource"
)

// number admits 1e+06, which is how Helm prints a million, but not 010, which
// is eight in YAML 1.1 and ten in 1.2.
const number = `[-+]?((0|[1-9][0-9]*)(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?`

var decimal = regexp.MustCompile("^" + number + "$")

// A quantity is a kind that has a range. A float64 holds each value within its range exactly.
type quantity struct {
	parse  func(string) (float64, error)
	format func(float64) string
	// jsonType is for a bare number, and is empty if only 0 needs no unit. pattern is for text.
	jsonType, pattern string
	// advice words the range.
	advice string
}

var quantities = map[string]quantity{
	"integer":  {parseNumber, formatNumber, "integer", decimal.String(), "a whole number from %s to %s"},
	"rate":     {parseNumber, formatNumber, "number", decimal.String(), "%s to %s, or remove the key for no limit"},
	"size":     {parseSize, formatSize, "number", "^" + number + "([kMGT]|[KMGT]i)?$", "%s to %s"},
	"duration": {parseDuration, formatDuration[float64], "", `^\+?(0|([0-9.]+(ns|us|µs|μs|ms|s|m|h))+)$`, "%s to %s"},
}

func (q quantity) between(from, to string) kind {
	least, _ := q.parse(from) // from a tag
	most, _ := q.parse(to)
	shape := jsonschema.Schema{Types: []string{q.jsonType, "string"}, Minimum: &least, Maximum: &most, Pattern: q.pattern}
	if q.jsonType == "" {
		shape.Types[0], shape.Minimum, shape.Maximum = "integer", new(0.0), new(0.0)
		if least > 0 {
			shape.Not = &jsonschema.Schema{Enum: []any{0, "0s"}}
		}
	}
	return newKind(func(s string) (float64, error) {
		n, err := q.parse(s)
		if err == nil && (n < least || n > most || q.jsonType == "integer" && n != math.Trunc(n)) {
			err = fmt.Errorf("(%s) is out of range; use %s", excerpt(s), fmt.Sprintf(q.advice, from, to))
		}
		return n, err
	}, q.format, "", shape)
}

func parseNumber(s string) (float64, error) {
	n, err := strconv.ParseFloat(s, 64)
	if err != nil || !decimal.MatchString(s) {
		return 0, fmt.Errorf("(%s) is not a plain number; write digits with no unit, separator or leading zero", excerpt(s))
	}
	return n, nil
}

func formatNumber(n float64) string { return strconv.FormatFloat(n, 'f', -1, 64) }

func parseDuration(s string) (float64, error) {
	d, err := time.ParseDuration(s)
	switch {
	case err != nil && decimal.MatchString(s):
		return 0, fmt.Errorf("(%[1]s) has no unit; write %[1]ss for seconds, %[1]sms for milliseconds or %[1]sm for minutes", excerpt(s))
	case err != nil:
		return 0, fmt.Errorf("(%s) is not a duration; write it like 300ms, 10s, 1m30s or 24h", excerpt(s))
	}
	return float64(d), nil
}

// formatDuration writes 10m where Duration.String writes 10m0s.
func formatDuration[T time.Duration | float64](d T) string {
	return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(time.Duration(d).String())
}

// parseSize takes bytes, with the suffixes of a Kubernetes quantity. Only the
// suffix is left to ParseQuantity, which refuses 1e+01Mi and takes 010Mi.
func parseSize(s string) (float64, error) {
	digits := strings.TrimRightFunc(s, unicode.IsLetter)
	unit, unitErr := resource.ParseQuantity("1" + s[len(digits):])
	n, err := parseNumber(digits)
	if err != nil || unitErr != nil {
		return 0, fmt.Errorf("(%s) is not a size; write it like 20Mi or 1Gi", excerpt(s))
	}
	return math.Ceil(n * unit.AsApproximateFloat64()), nil
}

func formatSize(n float64) string { return resource.NewQuantity(int64(n), resource.BinarySI).String() }
