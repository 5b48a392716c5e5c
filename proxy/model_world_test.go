package proxy

import (
	"fmt"
	"strings"
	"time"
)

// The model's world: who holds tokens, how the proxy is set, and what the webhook does.

// person holds a token. One with no name holds junk.
type person struct {
	name, token string
	expiry      time.Time
	revoked     bool
}

type settings struct {
	host                        string
	cap                         int
	allowTTL, denyTTL, staleFor time.Duration
	refuse                      string
	observe                     bool
}

func (s settings) yaml() []string {
	lines := []string{
		fmt.Sprint("deadline: ", modelDeadline),
		fmt.Sprintf("limits: {maxConcurrent: %d, maxQueue: 3}", s.cap),
		"breaker: {failures: 3}",
		fmt.Sprintf("cache: {allowTTL: %s, denyTTL: %s, staleFor: %s}", s.allowTTL, s.denyTTL, s.staleFor),
	}
	if s.refuse != "" {
		lines = append(lines, "refuse: [{prefix: "+s.refuse+"}]")
	}
	if s.observe {
		lines = append(lines, "mode: observe")
	}
	return lines
}

func (s settings) refuses(p *person) bool {
	return s.refuse != "" && strings.HasPrefix(p.token, s.refuse)
}

type fault string

const (
	healthy     fault = "healthy"
	sluggish    fault = "correct, but late"
	sick        fault = "denying everyone, late"
	failing     fault = "replying 500"
	hanging     fault = "never replying"
	unreachable fault = "dropping connections"
)

func (o *oracle) setFault(to fault, latency time.Duration) {
	defer o.step("the webhook is %s (%s)", to, latency)()
	o.fault, o.latency = to, latency
}

func (o *oracle) setRevoked(p *person, revoked bool) {
	defer o.step("%s revoked: %t", p.token, revoked)()
	p.revoked = revoked
}

// webhook numbers each reply, so that whatever a caller is told can be traced to
// the call it came from. It echoes the token wherever a real one might.
func (o *oracle) webhook(q question) reaction {
	defer o.step("call for %s at %s", q.token, q.Host)()
	p := o.people[q.token]
	v := &verdict{subject: subject{p, q.Host}, sent: time.Now(), process: o.process}
	v.allow = p.name != "" && !p.revoked && o.fault != sick
	if q.UserAgent() == "breakwater" { // observe mode passes on the caller's
		o.checkCap()
	}
	o.verdicts = append(o.verdicts, v)

	ended := func() {
		defer o.step("call for %s failed", q.token)()
		v.ended = true
	}
	switch o.fault {
	case failing:
		return reaction{after: o.latency, status: 500, body: "no such token " + q.token, then: ended}
	case hanging:
		return reaction{after: 2 * modelTimeout, hangUp: true}
	case unreachable:
		return reaction{hangUp: true, then: ended}
	default:
	}
	status := fmt.Sprintf(`{"authenticated":false,"error":"no such token %s"}`, q.token)
	if v.allow {
		status = fmt.Sprintf(`{"authenticated":true,"user":{"username":%q}}`, p.name)
	}
	body := fmt.Sprintf(`{"serial":%d,"spec":{"token":%q},"status":%s}`, len(o.verdicts), q.token, status)
	return reaction{after: o.latency, body: body, then: func() { o.answered(v) }}
}
