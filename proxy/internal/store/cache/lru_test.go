package cache

import (
	"testing"

	"github.com/breakwater/breakwater/proxy/review"
)

func TestJunkNeverEvictsAUser(t *testing.T) {
	c := New(defaults())
	c.allow(0)
	for n := 1; n <= 1000; n++ {
		c.deny(n)
		c.Shed(key(-n))
	}
	expect(t, c, 0, fresh)
	if s := c.Stats(); s.Denials.Entries != 100 || s.Sheds.Entries != 100 || s.Denials.EarlyEvictions != 900 || s.Allows.EarlyEvictions != 0 {
		t.Errorf("stats %+v", s)
	}
}

func TestLeastRecentlyUsedGoesFirst(t *testing.T) {
	settings := defaults()
	c := New(settings)
	for n := range 3 {
		c.allow(n)
	}
	expect(t, c, 0, fresh)
	settings.MaxAllows = 2
	c.Configure(settings)
	expect(t, c, 1, gone)
	expect(t, c, 0, fresh)
	expect(t, c, 2, fresh)
}

func TestBytesAreBoundedAndGivenBack(t *testing.T) {
	c := New(defaults())
	for n := range 20 {
		c.Store(c.callNow(n/2), verdict(review.Allow, 1<<20))
	}
	if s := c.Stats().Allows; s.Bytes > minBytes || s.Entries != 3 {
		t.Errorf("ten allows of 1 MiB left %+v", s)
	}
	c.deny(9)
	c.Purge(func(Mark) bool { return true })
	if s := c.Stats(); s.Allows.Bytes != 0 || s.Denials.Bytes != 0 {
		t.Errorf("an empty cache counts %+v", s)
	}
}

func TestMaxBytesHoldsExactly(t *testing.T) {
	settings := defaults()
	settings.MaxBytes = 1 << 20
	c := New(settings)
	for n := range 20 {
		c.Store(c.callNow(n), verdict(review.Allow, 100<<10))
	}
	if s := c.Stats().Allows; s.MaxBytes != 1<<20 || s.Entries != 10 || s.EarlyEvictions != 10 {
		t.Errorf("twenty allows of 100 KiB left %+v", s)
	}
}
