package breaker

import "time"

// companyFor is how long a source or service counts as about after its last review.
const companyFor = time.Minute

// shares keeps one source, or one service, from holding every slot under the ceiling.
// Taking turns is not enough for that, since a slow call keeps its slot.
type shares[K comparable] struct {
	held map[K]int
	// last was seen at lastAt, and some other at otherAt.
	last            K
	lastAt, otherAt time.Time
}

func (p *shares[K]) see(who K, now time.Time) {
	if who != p.last {
		p.last, p.otherAt = who, p.lastAt
	}
	p.lastAt = now
}

func (p *shares[K]) add(who K, n int) {
	if p.held == nil {
		p.held = map[K]int{}
	}
	p.held[who] += n
	if p.held[who] == 0 {
		delete(p.held, who)
	}
}

// leavesEnough reports whether one more call would leave a quarter of the slots to
// the others, if there are any. company says that there always are.
func (p *shares[K]) leavesEnough(who K, slots int, now time.Time, company bool) bool {
	otherAt := p.lastAt
	if who == p.last {
		otherAt = p.otherAt
	}
	var nobody K
	return who == nobody || !company && now.Sub(otherAt) >= companyFor || p.held[who] < max(1, slots-max(1, slots/4))
}

func (s *state) fair(req *Request, now time.Time) bool {
	slots := s.Most * s.inService()
	return s.bySource.leavesEnough(req.party(), slots, now, req.Background) && s.byService.leavesEnough(req.Service, slots, now, false)
}
