package proxy

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/breakwater/breakwater/proxy/internal/telemetry/event"
)

// oracle keeps the history of the webhook's verdicts, and what has happened to
// each since. It shares no code with the proxy, and knows nothing of its queues,
// circuits or cache.
type oracle struct {
	began time.Time

	mu sync.Mutex
	history
	// people holds everyone by the body of their review.
	people   map[string]*person
	canary   canaryRecord
	settings settings
	fault    fault
	latency  time.Duration
	// process counts restarts; purges counts purges.
	process, purges int
	verdicts        []*verdict
	// owed is the allow that the proxy is known to hold for each subject.
	owed map[subject]*verdict
}

// history is what one run of the model leaves.
type history struct {
	trace []string
	seen  map[sighting]bool
	// broken is the first promise that did not hold, and evidence says how.
	broken   promise
	evidence string
}

type sighting struct {
	kind    reviewKind
	outcome event.Outcome
}

// subject is what a verdict is about: a review, at one upstream.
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
	// reply is what the webhook sent, and given how many callers it went to.
	reply string
	given int
	// observed marks a call made in observe mode; transient, a verdict that must not be kept.
	observed, transient bool
	// arrived is when the reply reached the proxy, or zero if none did.
	arrived time.Time
	// settled is arrived, or for a denial the last time that the canary bore it out.
	settled time.Time
	// The ends of fresh and stale use. A crash may undo a reload that shortened them.
	freshUntil, staleUntil, firstStaleUntil time.Time
	// skew is how much younger steps of the wall clock have made an allow seem.
	skew time.Duration
	// When an allow was overruled by a timely denial, or purged.
	overruled, purged time.Time
	// believable marks a denial that may be given; contested, an allow that the
	// proxy had some cause to drop.
	believable, contested bool
	// shielded marks a denial that only the canary can make believable.
	shielded bool
}

func newOracle() *oracle {
	o := &oracle{began: time.Now(), fault: healthy, latency: quick, people: map[string]*person{}, owed: map[subject]*verdict{}}
	o.seen = map[sighting]bool{}
	o.canary = canaryRecord{person: &person{kind: login, name: "canary", token: "canary-" + marker}, passedAt: map[string]bool{}}
	return o
}

// step locks the oracle and notes an event. The caller defers what it returns.
func (o *oracle) step(format string, args ...any) (unlock func()) {
	o.mu.Lock()
	o.note(format, args...)
	return o.mu.Unlock
}

func (o *oracle) note(format string, args ...any) {
	o.trace = append(o.trace, fmt.Sprintf("%15.9f ", time.Since(o.began).Seconds())+fmt.Sprintf(format, args...))
}

func (o *oracle) broke(p promise, format string, args ...any) {
	if o.broken == "" {
		o.broken, o.evidence = p, fmt.Sprintf(format, args...)+"\n"+strings.Join(o.trace[max(0, len(o.trace)-40):], "\n")
	}
}

func (o *oracle) expect(holds bool, p promise, format string, args ...any) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !holds {
		o.broke(p, format, args...)
	}
}

func (o *oracle) content() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.broken == ""
}

func earlier(a, b time.Time) time.Time {
	if b.IsZero() || !a.IsZero() && a.Before(b) {
		return a
	}
	return b
}

// limit applies lifetimes to a verdict that has arrived.
func (v *verdict) limit(all settings) {
	s := all.lifetimes(v.kind)
	if v.transient {
		s = lifetimes{}
	}
	if !v.allow {
		v.freshUntil = earlier(v.freshUntil, v.settled.Add(s.denyTTL))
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

// extend is a reload that raises staleFor. It is of no use to an allow that has run out.
func (v *verdict) extend(by time.Duration) {
	end := v.staleUntil
	if v.freshUntil.After(end) {
		// With no stale use so far, its end is the jittered one that only the proxy knows.
		end, v.contested = v.freshUntil, v.contested || by > 0
	}
	if v.allow && by > 0 && time.Now().Before(end) {
		v.staleUntil = end.Add(by)
		if v.staleUntil.After(v.firstStaleUntil) {
			v.firstStaleUntil = v.staleUntil
		}
	}
}

func (v *verdict) late() bool { return v.arrived.Sub(v.sent) > modelDeadline }

func (o *oracle) answered(v *verdict) {
	took := time.Since(v.sent)
	defer o.step("verdict for %s at %s: %t, after %s", v.token, v.host, v.allow, took)()
	if v.ended = true; v.process != o.process {
		return
	}
	v.arrived, v.settled = time.Now(), time.Now()
	v.limit(o.settings)
	v.firstStaleUntil = v.staleUntil
	if v.person == o.canary.person {
		o.canaryAnswered(v)
		return
	}
	// Only a token's denial is ever doubted.
	timely := v.kind != login || !v.late()
	v.shielded = o.shields(v)
	v.believable = !v.allow && !v.shielded && (timely || o.repeatsWhileOthersPass(v))
	for _, other := range o.verdicts {
		if other.subject != v.subject || other == v || !other.allow {
			continue
		}
		// An allow that is both asked for and answered after this call is the newer word.
		if !v.allow && timely && !o.canaryMayJudge(v) && (other.ended || other.sent.Before(v.sent)) {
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
				return other.allow && other.kind == login && other.person != v.person && !other.arrived.Before(first.arrived) && !other.arrived.After(v.sent)
			})
	})
}

func (o *oracle) reloaded(s settings) {
	defer o.step("settings %+v", s)()
	o.canary.reloaded(o.settings, s)
	before := o.settings
	o.settings = s
	for _, v := range o.verdicts {
		v.contested = v.contested || s.refuses(v.person)
		if !v.arrived.IsZero() {
			v.extend(s.lifetimes(v.kind).staleFor - before.lifetimes(v.kind).staleFor)
			v.limit(s)
		}
	}
}

func (o *oracle) purged(q Subject) {
	defer o.step("purge %s %s%s", q, q.User, q.Token)()
	o.purges++
	for _, v := range o.verdicts {
		if q.All || q.Token == v.token || (v.allow || v.kind == access) && q.User == v.name {
			v.purged, v.contested = earlier(v.purged, time.Now()), true
		}
	}
}

// restarted after a crash forgets what only memory held. A purge is not among that.
func (o *oracle) restarted(crash bool) {
	defer o.step("restart, crash: %t", crash)()
	o.process++
	if crash {
		o.canary.armed = time.Time{}
	}
	for _, v := range o.verdicts {
		v.freshUntil = earlier(v.freshUntil, time.Now())
		if crash && !v.arrived.IsZero() {
			v.overruled, v.staleUntil, v.contested = time.Time{}, v.firstStaleUntil, true
			v.limit(o.settings)
		}
	}
}
