package cache

import (
	"cmp"
	"iter"
	"math"
	"slices"
	"sort"
)

// Usage is the size and history of one of a cache's budgets.
type Usage struct {
	Entries, Bytes int
	// MaxBytes is the budget for Bytes.
	MaxBytes int
	Hits     uint64
	// EarlyEvictions counts entries pushed out while still usable.
	EarlyEvictions uint64
}

// row is the part of an entry that a table manages.
type row struct {
	Key    Key
	serial uint64
	// used spares the entry from one eviction.
	used bool
}

func (r *row) header() *row { return r }

type entry interface {
	comparable
	header() *row
	// size is what the entry costs the heap, its place in each index included.
	size() int
	usable(now instant) bool
}

// table holds entries in the order of their filing. That one order serves eviction,
// peers who ask what is new, and walks that let go of the lock on the way.
type table[T entry] struct {
	shared               *Shared
	pool                 *pool
	maxEntries, maxBytes int
	usage                Usage
	// removed hears of each entry that goes.
	removed func(gone T, evicted bool)

	byKey map[uint64]T
	lines []line[T]
	last  uint64
}

// line has no entry once that has gone.
type line[T entry] struct {
	serial uint64
	entry  T
}

func (l line[T]) empty() bool { return l.entry == *new(T) }

func newTable[T entry](shared *Shared) *table[T] {
	return &table[T]{shared: shared, pool: new(pool), removed: func(T, bool) {}, byKey: map[uint64]T{}}
}

func (t *table[T]) get(key Key) (found T) {
	if e, ok := t.byKey[key.short()]; ok && e.header().Key == key {
		return e
	}
	return found
}

func (t *table[T]) put(e T) {
	short := e.header().Key.short()
	if old, ok := t.byKey[short]; ok {
		t.remove(old, false)
	}
	t.byKey[short] = e
	t.enqueue(e)
	t.charge(e.size())
	t.trim()
}

func (t *table[T]) enqueue(e T) {
	if len(t.lines) > len(t.byKey)*3/2 {
		t.lines = slices.DeleteFunc(t.lines, line[T].empty)
	}
	t.last++
	e.header().serial = t.last
	t.lines = append(t.lines, line[T]{t.last, e})
}

func (t *table[T]) charge(bytes int) {
	t.usage.Bytes += bytes
	t.pool.used += bytes
}

// after returns the lines that follow a serial number.
func (t *table[T]) after(serial uint64) []line[T] {
	return t.lines[sort.Search(len(t.lines), func(i int) bool { return t.lines[i].serial > serial }):]
}

// since yields the entries that follow a serial number. They may be removed on the way.
func (t *table[T]) since(serial uint64) iter.Seq2[uint64, T] {
	return func(yield func(uint64, T) bool) {
		for _, l := range t.after(serial) {
			if !l.empty() && !yield(l.serial, l.entry) {
				return
			}
		}
	}
}

func (t *table[T]) drop(key Key) {
	if e := t.get(key); e != *new(T) {
		t.remove(e, false)
	}
}

func (t *table[T]) remove(e T, evicted bool) {
	t.after(e.header().serial - 1)[0].entry = *new(T)
	delete(t.byKey, e.header().Key.short())
	t.charge(-e.size())
	t.removed(e, evicted)
}

// evict removes the oldest entry that has not been used since it was last passed over.
func (t *table[T]) evict() {
	for {
		switch oldest := t.lines[0]; {
		case oldest.empty():
			t.lines = t.lines[1:]
		case oldest.entry.header().used:
			oldest.entry.header().used = false
			t.lines[0].entry = *new(T)
			t.enqueue(oldest.entry)
		default:
			if oldest.entry.usable(t.shared.now()) {
				t.usage.EarlyEvictions++
			}
			t.remove(oldest.entry, true)
			return
		}
	}
}

func (t *table[T]) trim() {
	for len(t.byKey) > t.maxEntries || t.usage.Bytes > t.maxBytes {
		t.evict()
	}
	for t.pool.used > t.pool.limit {
		slices.MaxFunc(t.pool.members, func(a, b member) int { return cmp.Compare(a.report().Bytes, b.report().Bytes) }).evict()
	}
}

// resize also moves the table to a pool if its size is on auto, and otherwise to one of its own.
func (t *table[T]) resize(entries, bytes int, auto bool, to *pool) {
	if !auto {
		to = &pool{limit: math.MaxInt}
	}
	t.pool.members = slices.DeleteFunc(t.pool.members, func(m member) bool { return m == t })
	t.pool.used -= t.usage.Bytes
	to.members = append(to.members, t)
	to.used += t.usage.Bytes
	t.pool, t.maxEntries, t.maxBytes = to, entries, bytes
	t.trim()
}

func (t *table[T]) report() Usage {
	usage := t.usage
	usage.Entries, usage.MaxBytes = len(t.byKey), min(t.maxBytes, t.pool.limit)
	return usage
}

// pool is a budget in bytes for several tables. The largest gives way, so each is
// sure of an equal share, and may use what the others leave.
type pool struct {
	limit, used int
	members     []member
}

type member interface {
	report() Usage
	evict()
}
