package config

import (
	"fmt"
	"math"
	"net/http"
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
	v := typed(p, func(s string) (int, error) { return parseInteger(s, least, most) }, strconv.Itoa)
	return v.numeric("integer", float64(least), float64(most), decimal.String())
}

func denyStatus(p *int) value {
	v := typed(p, func(s string) (int, error) {
		status, err := parseInteger(s, 400, http.StatusInternalServerError)
		if status == http.StatusTooManyRequests || status == http.StatusRequestTimeout {
			return 0, fmt.Errorf("(%d) means the webhook is overloaded, and as a denial it would lock valid users out; remove it", status)
		}
		return status, err
	}, strconv.Itoa).numeric("integer", http.StatusBadRequest, http.StatusInternalServerError, decimal.String())
	v.shape.Not = &jsonschema.Schema{Enum: []any{http.StatusTooManyRequests, http.StatusRequestTimeout}}
	return v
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
	}).numeric("number", 0.001, 1e6, decimal.String())
}

func duration(p *time.Duration, least, most time.Duration) scalar {
	v := typed(p, func(s string) (time.Duration, error) {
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
	}, formatDuration).numeric("integer", 0, 0, `^\+?(0|([0-9.]+(ns|us|µs|μs|ms|s|m|h))+)$`) // only 0 needs no unit
	if least > 0 {
		v.shape.Not = &jsonschema.Schema{Enum: []any{0, "0s"}}
	}
	return v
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

// size is a number of bytes, with the suffixes of a Kubernetes quantity. Only the
// suffix is left to ParseQuantity, which refuses 1e+01Mi and takes 010Mi.
func size(p *int, least, most int) scalar {
	v := typed(p, func(s string) (int, error) {
		digits := strings.TrimRightFunc(s, unicode.IsLetter)
		unit, unitErr := resource.ParseQuantity("1" + s[len(digits):])
		n, err := parseNumber(digits)
		if err != nil || unitErr != nil {
			return 0, fmt.Errorf("(%s) is not a size; write it like 20Mi or 1Gi", excerpt(s))
		}
		n = math.Ceil(n * unit.AsApproximateFloat64())
		if n < float64(least) || n > float64(most) {
			return 0, fmt.Errorf("(%s) is out of range; use %s to %s", excerpt(s), formatSize(least), formatSize(most))
		}
		return int(n), nil
	}, formatSize)
	return v.numeric("number", float64(least), float64(most), "^"+number+"([kMGT]|[KMGT]i)?$")
}

func formatSize(n int) string { return resource.NewQuantity(int64(n), resource.BinarySI).String() }
