package breaker

import "time"

// companyFor is how long a source or service counts as about after its last review.
const companyFor = time.Minute

// company knows whether anybody else has been about lately.
type company[K comparable] struct {
	// last was seen at lastAt, and some other at otherAt.
	last            K
	lastAt, otherAt time.Time
}

func (c *company[K]) see(who K, now time.Time) {
	if who != c.last {
		c.last, c.otherAt = who, c.lastAt
	}
	c.lastAt = now
}

func (c *company[K]) besides(who K, now time.Time) bool {
	return now.Sub(c.otherAt) < companyFor || who != c.last && now.Sub(c.lastAt) < companyFor
}

// fair reports whether one more call for a request's source, and for its service, would
// leave a quarter of the slots to any others. Taking turns is not enough for that, since
// a slow call keeps its slot.
func (s *state) fair(req *Request, now time.Time) bool {
	slots, party := s.Most*s.inService(), req.party()
	share := max(1, slots-max(1, slots/4))
	if len(s.out) < share {
		return true
	}
	if party != 0 && (req.Background || s.sources.besides(party, now)) && count(s.out, func(slot *Slot) bool { return slot.party() == party }) >= share {
		return false
	}
	return req.Service == "" || !s.paths.besides(req.Service, now) || count(s.out, func(slot *Slot) bool { return slot.Service == req.Service }) < share
}
