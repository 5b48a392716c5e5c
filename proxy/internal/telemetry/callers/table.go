package callers

import (
	"slices"
	"time"

	"github.com/breakwater/breakwater/proxy/status"
)

const (
	maxRows = 64
	// A row's counts are kept in spans, which together cover about a minute.
	spans = 6
	span  = 10 * time.Second
)

// recent is a tally for each span, newest first.
type recent [spans]status.Tally

func (r *recent) sum() (sum status.Tally) {
	for _, t := range r {
		sum.Add(t)
	}
	return sum
}

func (r *recent) age() {
	copy(r[1:], r[:])
	r[0] = status.Tally{}
}

// table counts the busiest of any number of keys in fixed space, by the
// Space-Saving algorithm: a new key takes over the lightest row and its weight.
// So a key with over one review in maxRows is sure to be there. A row's tally
// counts only its own key, and is never too high.
type table[K comparable, N any] struct {
	rows []row[K, N]
	// rest holds the counts of the rows that were taken over.
	rest recent
}

type row[K comparable, N any] struct {
	key    K
	name   N
	weight uint64
	counts recent
}

// count adds a review to a key's row. name is called only for a new row.
func (t *table[K, N]) count(key K, review status.Tally, name func() N) *N {
	r := t.find(key, name)
	r.weight++
	r.counts[0].Add(review)
	return &r.name
}

func (t *table[K, N]) find(key K, name func() N) *row[K, N] {
	var lightest *row[K, N]
	for i := range t.rows {
		r := &t.rows[i]
		if r.key == key {
			return r
		}
		if lightest == nil || r.weight < lightest.weight {
			lightest = r
		}
	}
	if len(t.rows) < maxRows {
		t.rows = append(t.rows, row[K, N]{key: key, name: name()})
		return &t.rows[len(t.rows)-1]
	}
	for i, counts := range lightest.counts {
		t.rest[i].Add(counts)
	}
	*lightest = row[K, N]{key: key, name: name(), weight: lightest.weight}
	return lightest
}

// age begins a new span, and drops the rows that have gone quiet.
func (t *table[K, N]) age() {
	t.rest.age()
	for i := range t.rows {
		t.rows[i].counts.age()
		t.rows[i].weight /= 2
	}
	t.rows = slices.DeleteFunc(t.rows, func(r row[K, N]) bool { return r.counts == recent{} })
}
