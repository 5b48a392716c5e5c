package cache

import (
	"testing"
	"time"

	"github.com/breakwater/breakwater/proxy/review"
)

func TestRestoreGivesTheShorterOfTwoLives(t *testing.T) {
	for name, tc := range map[string]struct {
		expiry, staleFor, want time.Duration
	}{
		"the original bound": {time.Hour, time.Hour, 11 * time.Minute},
		"today's settings":   {time.Hour, time.Minute, 2 * time.Minute},
		"the token's expiry": {5 * time.Minute, time.Hour, 5 * time.Minute},
	} {
		t.Run(name, func(t *testing.T) {
			onFakeTime(t, defaults(), func(t *testing.T, old *Cache) {
				call := old.callNow(1)
				call.Expiry = call.Sent.Add(tc.expiry)
				old.Store(call, verdict(review.Allow, 2))
				old.deny(2)
				time.Sleep(time.Second)
				records := old.Export(time.Now())

				time.Sleep(time.Second)
				settings := defaults()
				settings.StaleFor = tc.staleFor
				c := New(settings)
				if n := c.Restore(records, time.Now()); n != 1 || len(records) != 1 {
					t.Fatalf("restored %d of %d", n, len(records))
				}
				expect(t, c, 1, stale)
				time.Sleep(time.Until(call.Sent.Add(tc.want)) - 1)
				expect(t, c, 1, stale)
				time.Sleep(time.Nanosecond)
				expect(t, c, 1, standing)
				if n, _ := c.Purge(func(m Mark) bool { return m.Owner == call.Owner }); n != 1 {
					t.Error("the restored allow lost its owner")
				}
			})
		})
	}
}

func TestRestoreSkipsRecordsFromTheFutureOrPastUse(t *testing.T) {
	now := time.Now()
	records := []Record{
		{Mark: Mark{Key: key(1), Sent: now.Add(time.Second)}, StaleUntil: now.Add(time.Minute)},
		{Mark: Mark{Key: key(2), Sent: now.Add(-time.Minute)}, StaleUntil: now},
		{Mark: Mark{Key: key(3)}, StaleUntil: now.AddDate(1000, 0, 0)},
	}
	c := New(defaults())
	if n := c.Restore(records, now); n != 0 || c.Stats().Allows.Entries != 0 {
		t.Errorf("restored %d", n)
	}
}
