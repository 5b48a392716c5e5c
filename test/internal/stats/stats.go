// Package stats summarises the benchmarks' samples.
package stats

import (
	"cmp"
	"math"
	"slices"
)

// Percentile returns the least sample that p percent of the samples do not
// exceed, so it is always a value that was measured. samples must not be empty.
func Percentile[T cmp.Ordered](samples []T, p float64) T {
	sorted := slices.Sorted(slices.Values(samples))
	rank := int(math.Ceil(p * float64(len(sorted)) / 100))
	return sorted[max(rank, 1)-1]
}

// Median is the 50th Percentile.
func Median[T cmp.Ordered](samples []T) T { return Percentile(samples, 50) }
