package config

import (
	"fmt"
	"math"
	"strconv"
	"strings"
)

// size is a number of bytes, with the suffixes of a Kubernetes quantity.
func size(p *int, least, most int) scalar {
	units := map[string]float64{"": 1, "k": 1e3, "M": 1e6, "G": 1e9, "Ki": 1 << 10, "Mi": 1 << 20, "Gi": 1 << 30}
	return typed(p, func(s string) (int, error) {
		digits := strings.TrimRight(s, "kKMGi")
		unit, known := units[s[len(digits):]]
		n, err := parseNumber(digits)
		if err != nil || !known {
			return 0, fmt.Errorf("(%s) is not a size; write it like 20Mi or 1Gi", excerpt(s))
		}
		if n = math.Ceil(n * unit); n < float64(least) || n > float64(most) {
			return 0, fmt.Errorf("(%s) is out of range; use %s to %s", excerpt(s), formatSize(least), formatSize(most))
		}
		return int(n), nil
	}, formatSize)
}

func formatSize(n int) string {
	if n == 0 {
		return ""
	}
	suffix := ""
	for _, larger := range []string{"Ki", "Mi", "Gi"} {
		if n%1024 != 0 {
			break
		}
		n, suffix = n/1024, larger
	}
	return strconv.Itoa(n) + suffix
}
