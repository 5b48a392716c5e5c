package cache

import (
	"slices"
	"sort"
	"time"
)

// journal lists the allows in the order in which they were filed, so that a peer
// can be told what is new without a walk through all of them.
type journal struct {
	last  uint64
	lines []line
}

type line struct {
	serial uint64
	key    Key
}

// current returns the line's allow, unless that has been dropped or replaced.
func (l line) current(allows *boundedLRU[*stored]) (*stored, bool) {
	allow, ok := allows.Peek(l.key)
	return allow, ok && allow.serial == l.serial
}

func (j *journal) add(key Key, allows *boundedLRU[*stored]) uint64 {
	if len(j.lines) > 2*allows.Len() {
		j.lines = slices.DeleteFunc(j.lines, func(l line) bool {
			_, ok := l.current(allows)
			return !ok
		})
	}
	j.last++
	j.lines = append(j.lines, line{j.last, key})
	return j.last
}

// Page is some of the allows, in the order in which they were filed.
type Page struct {
	Records []Record
	// Bytes is what they take up in a cache.
	Bytes int
	// Next is where to go on from, and More whether there is anything there.
	Next uint64
	More bool
}

// Since returns the allows filed after a point that are good for stale use, until
// they pass maxBytes. With ownOnly it leaves out those from disk and from peers.
func (c *Cache) Since(after uint64, ownOnly bool, maxBytes int, now time.Time) Page {
	c.mu.Lock()
	defer c.mu.Unlock()
	lines := c.journal.lines
	var page Page
	for _, l := range lines[sort.Search(len(lines), func(i int) bool { return lines[i].serial > after }):] {
		if page.Bytes >= maxBytes {
			page.Next, page.More = l.serial-1, true
			return page
		}
		if allow, ok := l.current(c.allows); ok && (!ownOnly || allow.Origin == FromProcess) {
			if r, ok := c.record(l.key, allow, now); ok {
				page.Records, page.Bytes = append(page.Records, r), page.Bytes+allow.size()
			}
		}
	}
	page.Next = c.journal.last
	return page
}
