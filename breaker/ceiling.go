package breaker

import "golang.org/x/sync/semaphore"

// ceiling is the hard bound on one replica's calls. Whatever the rules in front
// of it decide, no call starts without its permit.
type ceiling struct {
	permits *semaphore.Weighted
	// over counts the calls that have no permit: forced ones, and those that a cut in
	// the cap left above it. They are the first to be counted as ended.
	over int
}

// resize replaces the semaphore, whose size is fixed.
func (c *ceiling) resize(size, inUse int) {
	c.permits, c.over = semaphore.NewWeighted(int64(size)), 0
	for range inUse {
		c.force()
	}
}

func (c *ceiling) take() bool { return c.permits.TryAcquire(1) }

func (c *ceiling) force() {
	if !c.take() {
		c.over++
	}
}

func (c *ceiling) release() {
	if c.over > 0 {
		c.over--
	} else {
		c.permits.Release(1)
	}
}
