package proxy

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"strings"
	"time"
)

// stepClock sets the wall clock forward or back while the proxy is stopped. Fake
// time cannot jump, so the times in the state file move the other way instead.
func (m *model) stepClock(file string) {
	pass(m.upTo(10 * time.Second))
	back := m.upTo(pick(m, 5*time.Second, 5*time.Second, 20*time.Second, time.Hour))
	if pick(m, false, false, true) {
		back = -back
	}
	saved := m.shiftTimes(file, `"\w+"`, back)
	if m.bug.clock != nil {
		m.bug.clock(m, file, back)
	}
	m.oracle.clockSetBack(back, saved)
}

// shiftTimes moves the state file's times whose keys match, mends its checksum,
// and returns the time at which it now claims to have been saved.
func (m *model) shiftTimes(file, keys string, by time.Duration) (saved time.Time) {
	header, payload, _ := strings.Cut(string(m.readFile(file)), "\n")
	shifted := regexp.MustCompile(keys+`:"[12]\d{3}-[^"]+Z"`).ReplaceAllStringFunc(payload, func(field string) string {
		key, value, _ := strings.Cut(field, ":")
		at, err := time.Parse(`"`+time.RFC3339Nano+`"`, value)
		if err != nil {
			m.Fatal(err)
		}
		if at = at.Add(by); key == `"saved"` {
			saved = at
		}
		return fmt.Sprintf("%s:%q", key, at.Format(time.RFC3339Nano))
	})
	sum := func(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text))) }
	if saved.IsZero() || !strings.Contains(header, sum(payload)) {
		m.Fatalf("the model cannot step the clock in a state file that begins %q", header)
	}
	m.writeFile(file, []byte(strings.Replace(header, sum(payload), sum(shifted), 1)+"\n"+shifted))
	return saved
}

// visitRestored has everyone return during an outage, the only time a restored allow is used.
func (m *model) visitRestored() {
	m.changeWebhook(failing)
	for range 3 {
		for _, p := range m.people {
			m.review(p)
		}
		pass(m.upTo(m.now.tokens.allowTTL + m.now.tokens.staleFor/2 + time.Second))
	}
}

// clockSetBack runs just before a start; a negative step is one forward. A clock
// that lands before the last save must end every allow. Any other step moves their
// ends by its size, but never past a whole lifetime from the start.
func (o *oracle) clockSetBack(by time.Duration, saved time.Time) {
	now := time.Now()
	caught := now.Before(saved)
	defer o.step("clock set back by %s, to before the last save: %t", by, caught)()
	o.canary.armed = time.Time{}
	for _, v := range o.verdicts {
		if !v.allow || v.arrived.IsZero() {
			continue
		}
		life, latest := o.settings.lifetimes(v.kind), now
		if !caught {
			latest = now.Add(life.allowTTL + life.staleFor)
		}
		// One that had run out need not be in the file, so nobody is owed it.
		v.contested = v.contested || !now.Before(v.staleUntil)
		v.skew += by
		v.staleUntil = earlier(v.staleUntil.Add(by), latest)
		v.firstStaleUntil = earlier(v.firstStaleUntil.Add(by), latest)
	}
}
