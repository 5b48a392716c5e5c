package cache

import (
	"encoding/binary"
	"testing"
	"testing/synctest"
	"time"

	"github.com/breakwater/breakwater/proxy/review"
)

func defaults() Settings {
	return Settings{AllowTTL: time.Minute, DenyTTL: 10 * time.Second, StaleFor: 10 * time.Minute, MaxAllows: 100, MaxDenials: 100}
}

func onFakeTime(t *testing.T, settings Settings, test func(*testing.T, *Cache)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { test(t, New(settings)) })
}

func key(n int) (k Key) {
	binary.LittleEndian.PutUint32(k[:], uint32(n)*2654435761) // spread out, as real keys are
	return k
}

func (c *Cache) callNow(n int) Call {
	return Call{Key: key(n), Owner: Owner{Token: key(n)}, Epoch: c.Epoch(), Sent: time.Now()}
}

func verdict(v review.Verdict, size int) Entry {
	return Entry{Answer: review.Answer{Verdict: v, Reply: review.Reply{Status: 200, Body: make([]byte, size)}}}
}

func (c *Cache) allow(n int) { c.Store(c.callNow(n), verdict(review.Allow, 2)) }

func (c *Cache) deny(n int) { c.Store(c.callNow(n), verdict(review.Deny, 2)) }

// use is the best that an entry is good for.
type use string

const (
	fresh    use = "fresh"
	denied   use = "denied"
	stale    use = "stale"
	standing use = "only standing"
	gone     use = "gone"
)

func (c *Cache) use(n int) use {
	if entry, ok := c.Fresh(key(n), time.Now()); ok && entry.Answer.Verdict == review.Allow {
		return fresh
	} else if ok {
		return denied
	}
	if _, ok := c.Stale(key(n), time.Now()); ok {
		return stale
	}
	if c.History(key(n), time.Now()).Standing {
		return standing
	}
	return gone
}

func expect(t *testing.T, c *Cache, n int, want use) {
	t.Helper()
	if got := c.use(n); got != want {
		t.Fatalf("at %s, entry %d is %s, want %s", time.Now().Format("04:05.000"), n, got, want)
	}
}

func TestLifetimesRunOutHoweverOftenHit(t *testing.T) {
	onFakeTime(t, defaults(), func(t *testing.T, c *Cache) {
		call := c.callNow(1)
		time.Sleep(20 * time.Second)
		c.Store(call, verdict(review.Allow, 2))
		c.deny(2)
		for _, step := range []struct {
			sinceSent     time.Duration
			allow, denial use
		}{
			{30*time.Second - 1, fresh, denied}, {30 * time.Second, fresh, gone}, {54*time.Second - 1, fresh, gone},
			{time.Minute, stale, gone}, {11*time.Minute - 1, stale, gone}, {11 * time.Minute, standing, gone},
		} {
			time.Sleep(time.Until(call.Sent.Add(step.sinceSent)))
			expect(t, c, 1, step.allow)
			expect(t, c, 2, step.denial)
		}
	})
}

func TestZeroTurnsOffOneUse(t *testing.T) {
	onFakeTime(t, Settings{StaleFor: time.Minute, MaxAllows: 1, MaxDenials: 1}, func(t *testing.T, c *Cache) {
		c.allow(1)
		expect(t, c, 1, stale)
		c.deny(1)
		expect(t, c, 1, gone)
		if !c.History(key(1), time.Now()).Denied {
			t.Error("the denial no longer bears on the rank")
		}
	})
}

func TestAllowsFilledTogetherExpireApart(t *testing.T) {
	onFakeTime(t, defaults(), func(t *testing.T, c *Cache) {
		for n := range 100 {
			c.allow(n)
		}
		time.Sleep(57 * time.Second)
		uses := map[use]int{}
		for n := range 100 {
			uses[c.use(n)]++
		}
		if uses[fresh] < 10 || uses[stale] < 10 {
			t.Errorf("halfway through the last tenth: %v", uses)
		}
	})
}

func TestOvertakenVerdicts(t *testing.T) {
	purgeNothing := func(c *Cache) { c.Purge(func(Mark) bool { return false }) }
	for name, tc := range map[string]struct {
		meanwhile func(*Cache)
		arrives   review.Verdict
		want      use
	}{
		"an allow, by a denial":              {func(c *Cache) { c.deny(1) }, review.Allow, denied},
		"an allow, by a purge":               {func(c *Cache) { c.Purge(func(Mark) bool { return true }) }, review.Allow, gone},
		"a denial, by a purge still revokes": {purgeNothing, review.Deny, gone},
	} {
		t.Run(name, func(t *testing.T) {
			onFakeTime(t, defaults(), func(t *testing.T, c *Cache) {
				c.allow(1)
				call := c.callNow(1)
				time.Sleep(time.Second)
				tc.meanwhile(c)
				c.Store(call, verdict(tc.arrives, 2))
				expect(t, c, 1, tc.want)
			})
		})
	}
}

func TestDistantExpiryLengthensNothing(t *testing.T) {
	onFakeTime(t, defaults(), func(t *testing.T, c *Cache) {
		time.Sleep(time.Hour)
		call := c.callNow(1)
		call.Expiry = time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)
		c.Store(call, verdict(review.Allow, 2))
		expect(t, c, 1, fresh)
		time.Sleep(11 * time.Minute)
		expect(t, c, 1, standing)
	})
}

func TestEntryKeepsNeitherUserNorTheCallersBytes(t *testing.T) {
	c, entry := New(defaults()), verdict(review.Allow, 1)
	entry.Answer.User = "may hold the token"
	c.Store(c.callNow(1), entry)
	entry.Answer.Body[0] = 'x'
	if got, ok := c.Fresh(key(1), time.Now()); !ok || got.Answer.User != "" || got.Answer.Body[0] != 0 {
		t.Errorf("kept %+v", got)
	}
}

func TestBriefDenialIsFreshForASecondAtMost(t *testing.T) {
	onFakeTime(t, defaults(), func(t *testing.T, c *Cache) {
		c.allow(1)
		time.Sleep(time.Minute)
		denial := verdict(review.Deny, 2)
		denial.Brief = true
		if ended, ok := c.Store(c.callNow(1), denial); !ok || ended.Age != time.Minute || ended.Origin != FromProcess {
			t.Errorf("it ended %+v, %t", ended, ok)
		}
		time.Sleep(time.Second - 1)
		expect(t, c, 1, denied)
		time.Sleep(time.Nanosecond)
		expect(t, c, 1, gone)
		if got := c.History(key(1), time.Now()); got != (History{DeniedBriefly: true}) {
			t.Errorf("its history is %+v", got)
		}
	})
}
