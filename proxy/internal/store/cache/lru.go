package cache

import (
	"math"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

// minBytes lets a small entry budget hold a few very large identities.
const minBytes = 4 << 20

// Usage is the size and history of one of a cache's budgets.
type Usage struct {
	Entries, Bytes int
	// MaxBytes is the budget for Bytes.
	MaxBytes int
	Hits     uint64
	// EarlyEvictions counts entries pushed out while still usable.
	EarlyEvictions uint64
}

type item interface {
	size() int
	usable(now instant) bool
}

// boundedLRU is an LRU with a budget in entries and in bytes.
type boundedLRU[T item] struct {
	*simplelru.LRU[Key, T]
	maxEntries, maxBytes int
	usage                Usage
}

func newBoundedLRU[T item]() *boundedLRU[T] {
	s := new(boundedLRU[T])
	// The only error is a size under 1. trim does the evicting.
	s.LRU, _ = simplelru.NewLRU(math.MaxInt, func(_ Key, gone T) { s.usage.Bytes -= gone.size() })
	return s
}

func (s *boundedLRU[T]) put(key Key, value T, now instant) {
	s.Remove(key)
	s.Add(key, value)
	s.usage.Bytes += value.size()
	s.trim(now)
}

func (s *boundedLRU[T]) resize(entries, bytes int, now instant) {
	s.maxEntries, s.maxBytes = entries, bytes
	s.trim(now)
}

func (s *boundedLRU[T]) trim(now instant) {
	for s.Len() > s.maxEntries || s.usage.Bytes > s.maxBytes {
		if _, gone, _ := s.RemoveOldest(); gone.usable(now) {
			s.usage.EarlyEvictions++
		}
	}
}

// removeIf returns how many entries it removed.
func (s *boundedLRU[T]) removeIf(match func(Key, T) bool) (n int) {
	for _, key := range s.Keys() {
		if value, _ := s.Peek(key); match(key, value) {
			s.Remove(key)
			n++
		}
	}
	return n
}

func (s *boundedLRU[T]) report() Usage {
	usage := s.usage
	usage.Entries, usage.MaxBytes = s.Len(), s.maxBytes
	return usage
}
