package proxy

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// oracle keeps the history of the webhook's verdicts, and what has happened to
// each since. It shares no code with the proxy, and knows nothing of its queues,
// circuits or cache.
type oracle struct {
	t      *testing.T
	people map[string]*person
	began  time.Time

	mu       sync.Mutex
	trace    []string
	seen     map[Outcome]int
	settings settings
	fault    fault
	latency  time.Duration
	// process counts restarts; purges counts purges.
	process, purges int
	verdicts        []*verdict
	// owed is the allow that the proxy is known to hold for each subject.
	owed map[subject]*verdict
}

// subject is what a verdict is about: a token, at one upstream.
type subject struct {
	*person
	host string
}

// verdict is one call to the webhook.
type verdict struct {
	subject
	process int
	sent    time.Time
	allow   bool
	ended   bool
	// arrived is when the reply reached the proxy, or zero if none did.
	arrived time.Time
	// The ends of fresh and stale use. Reloads only shorten them; a crash may undo that.
	freshUntil, staleUntil, firstStaleUntil time.Time
	// skew is how much younger steps of the wall clock have made an allow seem.
	skew time.Duration
	// When an allow was overruled by a timely denial, or purged.
	overruled, purged time.Time
	// believable marks a denial that may be given; contested, an allow that the
	// proxy had some cause to drop.
	believable, contested bool
}

func newOracle(t *testing.T, people []*person, seen map[Outcome]int) *oracle {
	o := &oracle{t: t, began: time.Now(), seen: seen, fault: healthy, latency: quick, people: map[string]*person{}, owed: map[subject]*verdict{}}
	for _, p := range people {
		o.people[p.token] = p
	}
	return o
}

// step locks the oracle and notes an event. The caller defers what it returns.
func (o *oracle) step(format string, args ...any) (unlock func()) {
	o.mu.Lock()
	o.trace = append(o.trace, fmt.Sprintf("%12.6f ", time.Since(o.began).Seconds())+fmt.Sprintf(format, args...))
	return o.mu.Unlock
}

func (o *oracle) broke(p promise, format string, args ...any) {
	if !o.t.Failed() {
		o.t.Errorf("%s: %s\n%s", p.broken(), fmt.Sprintf(format, args...), strings.Join(o.trace[max(0, len(o.trace)-40):], "\n"))
	}
}

func earlier(a, b time.Time) time.Time {
	if b.IsZero() || !a.IsZero() && a.Before(b) {
		return a
	}
	return b
}

// limit applies lifetimes to a verdict that has arrived.
func (v *verdict) limit(s settings) {
	if !v.allow {
		v.freshUntil = earlier(v.freshUntil, v.arrived.Add(s.denyTTL))
		return
	}
	expiry := v.expiry
	if !expiry.IsZero() {
		expiry = expiry.Add(v.skew)
	}
	staleUntil := v.sent.Add(v.skew + s.allowTTL + s.staleFor)
	if s.staleFor == 0 {
		staleUntil = v.sent
	}
	v.freshUntil = earlier(earlier(v.freshUntil, v.sent.Add(s.allowTTL)), v.expiry)
	v.staleUntil = earlier(earlier(v.staleUntil, staleUntil), expiry)
}

func (v *verdict) late() bool { return v.arrived.Sub(v.sent) > modelDeadline }

func (o *oracle) answered(v *verdict) {
	took := time.Since(v.sent)
	defer o.step("verdict for %s at %s: %t, after %s", v.token, v.host, v.allow, took)()
	if v.ended = true; v.process != o.process {
		return
	}
	v.arrived = time.Now()
	v.limit(o.settings)
	v.firstStaleUntil = v.staleUntil
	v.believable = !v.allow && (!v.late() || o.repeatsWhileOthersPass(v))
	for _, other := range o.verdicts {
		if other.subject != v.subject || other == v || !other.allow {
			continue
		}
		// An allow that is both asked for and answered after this call is the newer word.
		if !v.allow && !v.late() && (other.ended || other.sent.Before(v.sent)) {
			other.overruled = earlier(other.overruled, v.arrived)
		}
		// A late denial counts against an allow still on its way, and an old allow
		// that comes last may take a newer one's place.
		if v.believable || !v.allow && !other.ended || v.allow && v.sent.Before(other.sent) {
			other.contested = true
		}
	}
}

// repeatsWhileOthersPass is the least that must hold to believe a late denial.
func (o *oracle) repeatsWhileOthersPass(v *verdict) bool {
	return slices.ContainsFunc(o.verdicts, func(first *verdict) bool {
		return first != v && first.subject == v.subject && !first.allow && first.late() && first.process == v.process &&
			slices.ContainsFunc(o.verdicts, func(other *verdict) bool {
				return other.allow && other.person != v.person && !other.arrived.Before(first.arrived) && !other.arrived.After(v.sent)
			})
	})
}

func (o *oracle) reloaded(s settings) {
	defer o.step("settings %+v", s)()
	o.settings = s
	for _, v := range o.verdicts {
		v.contested = v.contested || s.refuses(v.person)
		if !v.arrived.IsZero() {
			v.limit(s)
		}
	}
}

func (o *oracle) purged(q Purge) {
	defer o.step("purge %s %s%s", q, q.User, q.Token)()
	o.purges++
	for _, v := range o.verdicts {
		if q.All || q.Token == v.token || v.allow && q.User == v.name {
			v.purged, v.contested = earlier(v.purged, time.Now()), true
		}
	}
}

// restarted after a crash forgets what only memory held. A purge is not among that.
func (o *oracle) restarted(crash bool) {
	defer o.step("restart, crash: %t", crash)()
	o.process++
	for _, v := range o.verdicts {
		v.freshUntil = earlier(v.freshUntil, time.Now())
		if crash && !v.arrived.IsZero() {
			v.overruled, v.staleUntil, v.contested = time.Time{}, v.firstStaleUntil, true
			v.limit(o.settings)
		}
	}
}
