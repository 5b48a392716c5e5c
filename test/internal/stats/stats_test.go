package stats

import "testing"

func TestPercentileIsTheNearestRank(t *testing.T) {
	samples := []int{50, 10, 40, 20, 30}
	for p, want := range map[float64]int{0: 10, 20: 10, 21: 20, 50: 30, 99: 50, 100: 50} {
		if got := Percentile(samples, p); got != want {
			t.Errorf("Percentile(%v, %v) = %d, want %d", samples, p, got, want)
		}
	}
}
