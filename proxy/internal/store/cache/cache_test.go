package cache

import (
	"crypto/sha256"
	"fmt"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/breakwater/breakwater/proxy/memory"
	"github.com/breakwater/breakwater/proxy/review"
)

func settings() Settings {
	return Settings{AllowTTL: time.Minute, DenyTTL: 10 * time.Second, StaleFor: 10 * time.Minute, MaxAllows: 50_000, MaxDenials: 20_000, MaxBytes: 100 << 20}
}

func onAuto() Settings {
	s := settings()
	s.AutoAllows, s.AutoDenials, s.AutoDenyTTL = true, true, true
	return s
}

func newCache(shared *Shared, s Settings) *Cache {
	c := New(shared, review.TokenReview)
	c.Configure(s)
	return c
}

func keyOf(text string, n int) Key { return sha256.Sum256(fmt.Append(nil, text, n)) }

func allowOf(n int) Record {
	body := fmt.Sprintf(`%suser-%d","uid":"%[2]d","groups":["system:nodes","developers"]}}}`, opening(0), n)
	return Record{Mark: Mark{Key: keyOf("r", n), Owner: Owner{Token: keyOf("t", n), User: keyOf("u", n)}, Sent: time.Now()}, Status: 200, Body: body}
}

func fill(c *Cache, from, to int) {
	for n := from; n < to; n++ {
		c.Keep(allowOf(n), 0)
	}
}

func deny(c *Cache, n int, uncached bool) Key {
	c.Deny(Mark{Key: keyOf("junk", n), Sent: time.Now()}, Entry{Answer: review.Answer{Verdict: review.Deny, Uncached: uncached}})
	return keyOf("junk", n)
}

func heapInUse() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func TestBytesAreWhatTheHeapHolds(t *testing.T) {
	before, shared := heapInUse(), NewShared(int(memory.Default.Caches()))
	var caches []*Cache
	for i := range 5 {
		caches = append(caches, newCache(shared, onAuto()))
		for range 2 { // renewals leave holes
			fill(caches[i], i*10_000, (i+1)*10_000)
		}
	}
	counted, held := shared.allows.used, heapInUse()-before
	t.Logf("an allow is counted as %d bytes, and holds %d", counted/50_000, held/50_000)
	if held > counted*11/10 || held < counted*8/10 {
		t.Errorf("%d bytes are counted, and %d held", counted, held)
	}
	if counted*10 > shared.allows.limit {
		t.Errorf("50 such webhooks need %d bytes of %d", counted*10, shared.allows.limit)
	}
	runtime.KeepAlive(caches)
}

func TestCachesOnAutoShareFairlyAndOneThatWasSetHolds(t *testing.T) {
	shared := NewShared(1 << 20)
	small, early, late, set := newCache(shared, onAuto()), newCache(shared, onAuto()), newCache(shared, onAuto()), newCache(shared, settings())
	fill(small, 0, 100)
	fill(set, 0, 5000)
	fill(early, 0, 5000)
	fill(late, 0, 5000)
	for n := range 5000 {
		deny(late, n, false)
	}
	count := func(c *Cache) int { return c.Stats().Allows.Entries }
	if count(small) != 100 || count(set) != 5000 || max(count(early)-count(late), count(late)-count(early)) > 10 || count(late) < 1000 ||
		shared.allows.used+shared.junk.used > 1<<20 {
		t.Errorf("they hold %d, %d, %d and %d in %d bytes", count(small), count(early), count(late), count(set), shared.allows.used+shared.junk.used)
	}
	for _, c := range []*Cache{small, early, late, set} {
		c.Close()
	}
	shared.Release(len(shared.Evicted))
	if shared.allows.used != 0 || shared.junk.used != 0 || len(shared.bearers) != 0 || len(early.users) != 0 {
		t.Errorf("%d and %d bytes are still held, for %d tokens", shared.allows.used, shared.junk.used, len(shared.bearers))
	}
}

func TestSizesThatWereSetHoldExactlyAndSpareWhatIsUsed(t *testing.T) {
	s := settings()
	s.MaxAllows, s.MaxDenials = 3, 2
	c := newCache(NewShared(0), s)
	fill(c, 0, 3)
	c.UseFresh(c.Allow(keyOf("r", 0)))
	fill(c, 3, 4)
	for n := range 10 {
		deny(c, n, false)
	}
	if got := c.Stats(); got.Allows.Entries != 3 || got.Allows.EarlyEvictions != 1 || got.Denials.Entries != 2 || c.Allow(keyOf("r", 1)) != nil {
		t.Errorf("got %+v", got)
	}
	s.MaxBytes = c.Stats().Allows.Bytes - 1
	if c.Configure(s); c.Stats().Allows.Entries != 2 {
		t.Errorf("got %+v", c.Stats())
	}
}

// endsAfter lets the time pass.
func endsAfter(left time.Duration, a *Allow, usable func(*Allow) bool) bool {
	time.Sleep(left - time.Nanosecond)
	lasted := usable(a)
	time.Sleep(time.Nanosecond)
	return lasted && !usable(a)
}

func TestLifetimesRunOutHoweverOftenHit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, ends := newCache(NewShared(0), settings()), map[instant]bool{}
		fill(c, 0, 100)
		for _, a := range c.Since(0) {
			c.UseFresh(a)
			if a.freshUntil < 54*time.Second || a.freshUntil > time.Minute || a.staleUntil != 11*time.Minute {
				t.Fatalf("fresh for %s, stale for %s", a.freshUntil, a.staleUntil)
			}
			ends[a.freshUntil] = true
		}
		a := c.Allow(keyOf("r", 0))
		if !endsAfter(a.freshUntil, a, c.IsFresh) || !endsAfter(a.staleUntil-a.freshUntil, a, c.IsStale) {
			t.Errorf("%+v did not end on time", a)
		}
		if len(ends) < 90 {
			t.Errorf("100 allows filled together end at %d times", len(ends))
		}
	})
}

func TestDistantExpiryLengthensNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, r := newCache(NewShared(0), settings()), allowOf(0)
		r.Expiry = time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)
		c.Keep(r, 0)
		if a := c.Allow(r.Key); !c.IsFresh(a) || !endsAfter(11*time.Minute, a, c.IsStale) || string(a.Answer().Body) != r.Body {
			t.Errorf("got %+v", a)
		}
	})
}

func TestAdoptionGivesTheShorterOfTwoLives(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCache(NewShared(0), settings())
		for n, tc := range []struct{ age, left, want time.Duration }{
			{time.Minute, time.Hour, 10 * time.Minute}, {time.Minute, time.Minute, time.Minute},
			{-time.Second, time.Minute, 0}, {11 * time.Minute, time.Minute, 0}, {time.Minute, 0, 0},
		} {
			r, now := allowOf(n), time.Now()
			r.Sent, r.StaleUntil = now.Add(-tc.age), now.Add(tc.left)
			c.Adopt(r, FromDisk)
			if a := c.Allow(r.Key); (a == nil) != (tc.want == 0) || a != nil && (c.IsFresh(a) || !endsAfter(tc.want, a, c.IsStale)) {
				t.Errorf("%+v: got %+v", tc, a)
			}
		}
	})
}

func TestDenialThatAPIServerWouldNotCacheEarnsItsTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCache(NewShared(1<<20), onAuto())
		expect := func(why string, want time.Duration) {
			key := deny(c, 0, true)
			_, fresh := c.UseDenial(key)
			if got := c.denials.get(key).freshUntil - c.shared.now(); !fresh || got != want {
				t.Errorf("%s: it lasts %s, want %s", why, got, want)
			}
			time.Sleep(2 * time.Second)
		}
		expect("the first", time.Second)
		expect("a repeat", 10*time.Second)
		c.Revoked()
		expect("while users are denied and nobody is allowed", time.Second)
		c.Allowed()
		expect("once somebody is", 10*time.Second)
	})
}
