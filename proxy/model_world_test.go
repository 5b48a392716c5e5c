package proxy

import (
	"fmt"
	"hash/crc32"
	"strings"
	"time"
)

// The model's world: who asks, how the proxy is set, and what the webhook does.

type reviewKind string

const (
	login     reviewKind = "TokenReview"
	access    reviewKind = "SubjectAccessReview"
	admission reviewKind = "AdmissionReview"
)

// person sends one review, always the same. A login with no name is junk.
type person struct {
	kind reviewKind
	name string
	// token is an access review's verb, or an admission review's uid.
	token   string
	expiry  time.Time
	revoked bool
	// asked counts this person's reviews, and called the webhook's calls for them.
	asked, called int
}

// everyone begins with the six who hold good tokens.
func everyone(expiry time.Time) []*person {
	return []*person{
		{kind: login, name: "ann", token: "a-" + marker},
		{kind: login, name: "bob", token: "b-" + marker},
		{kind: login, name: "cy", token: "c-" + marker},
		{kind: login, name: "ann", token: "a2-" + marker},
		{kind: login, name: "echo:e-" + marker, token: "e-" + marker},
		{kind: login, name: "jo", token: jwt(fmt.Sprintf(`{"exp":%d}`, expiry.Unix()), marker), expiry: expiry},
		{kind: login, token: "junk-" + marker},
		{kind: login, token: jwt(`{"iss":"kubernetes/serviceaccount"}`, marker)},
		{kind: access, name: "ann", token: "get"},
		{kind: access, name: "ann", token: "delete", revoked: true},
		{kind: access, name: "bob", token: "list", revoked: true},
		{kind: access, name: "system:anonymous", token: "watch"},
	}
}

func (p *person) review() string {
	switch p.kind {
	case access:
		return fmt.Sprintf(`{"kind":"SubjectAccessReview","apiVersion":"authorization.k8s.io/v1",`+
			`"spec":{"user":%q,"resourceAttributes":{"verb":%q,"resource":"pods"}}}`, p.name, p.token)
	case admission:
		return fmt.Sprintf(`{"kind":"AdmissionReview", "apiVersion":"admission.k8s.io/v1","request":{"uid":%q,"userInfo":{"username":%q}}}`, p.token, p.name)
	default:
		return tokenReview(p.token)
	}
}

type lifetimes struct{ allowTTL, denyTTL, staleFor time.Duration }

func (l lifetimes) String() string {
	return fmt.Sprintf("allowTTL: %s, denyTTL: %s, staleFor: %s", l.allowTTL, l.denyTTL, l.staleFor)
}

type settings struct {
	host string
	// growBy is how far growTo is above the cap. At zero it is left unset.
	cap, growBy               int
	deadline                  time.Duration
	tokens, access            lifetimes
	denyAccess, denyAdmission bool
	refuse                    string
	observe, canary           bool
}

func (s settings) yaml(canaryFile string) []string {
	onFailure := map[bool]string{false: "onFailure: error", true: "onFailure: deny"}
	growTo := ""
	if s.growBy > 0 {
		growTo = fmt.Sprint(", growTo: ", s.cap+s.growBy)
	}
	lines := []string{
		fmt.Sprint("deadline: ", s.deadline),
		fmt.Sprintf("limits: {maxConcurrent: %d, maxQueue: 3%s}", s.cap, growTo),
		"breaker: {failures: 3}",
		fmt.Sprintf("cache: {%s}", s.tokens),
		fmt.Sprintf("authorization: {%s, %s}", s.access, onFailure[s.denyAccess]),
		fmt.Sprintf("admission: {%s}", onFailure[s.denyAdmission]),
	}
	if s.refuse != "" {
		lines = append(lines, "refuse: [{prefix: "+s.refuse+"}]")
	}
	if s.observe {
		lines = append(lines, "mode: observe")
	}
	if s.canary {
		lines = append(lines, fmt.Sprintf("canary: {tokenFile: %q}", canaryFile))
	}
	return lines
}

func (s settings) lifetimes(kind reviewKind) lifetimes {
	return map[reviewKind]lifetimes{login: s.tokens, access: s.access}[kind]
}

func (s settings) failsClosed(kind reviewKind) bool {
	return kind == access && s.denyAccess || kind == admission && s.denyAdmission
}

func (s settings) refuses(p *person) bool {
	return p.kind == login && s.refuse != "" && strings.HasPrefix(p.token, s.refuse)
}

type fault string

const (
	healthy     fault = "healthy"
	sluggish    fault = "correct, but late"
	sick        fault = "denying everyone, late"
	denying     fault = "denying everyone, in time"
	unsure      fault = "adding an evaluationError"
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
	o.mu.Lock()
	defer o.mu.Unlock()
	p := o.people[q.body]
	if q.token == o.canary.token {
		p = o.canary.person
	}
	if p == nil {
		o.broke(promiseUnchanged, "nobody sent %s", q.body)
		return reaction{status: 400}
	}
	o.note("call for %s at %s", p.token, q.Host)
	v := &verdict{subject: subject{p, q.Host}, sent: time.Now(), process: o.process, transient: p.kind == access && o.fault == unsure}
	v.allow = p.name != "" && !p.revoked && o.fault != sick && o.fault != denying
	if v.observed = q.UserAgent() != "breakwater"; !v.observed { // observe mode passes on the caller's
		o.checkCap()
	}
	if p.called++; p.kind == admission && p.called > p.asked {
		o.broke(promiseOnce, "%s was asked %d times and sent %d", p.token, p.asked, p.called)
	}
	o.verdicts = append(o.verdicts, v)

	// Calls that are sent together must not end together, or the scheduler would
	// choose their order and a seed would not repeat.
	own := time.Duration(crc32.ChecksumIEEE([]byte(p.token)) % 10_000)
	ended := func() {
		defer o.step("call for %s failed", p.token)()
		v.ended = true
	}
	switch o.fault {
	case failing:
		return reaction{after: o.latency + own, status: 500, body: "no such token " + q.token, then: ended}
	case hanging:
		return reaction{after: 2 * modelTimeout, hangUp: true}
	case unreachable:
		return reaction{after: own, hangUp: true, then: ended}
	default:
		v.reply = fmt.Sprintf(`{"serial":%d, %s}`, len(o.verdicts), v.fields())
		return reaction{after: o.latency + own, body: v.reply, then: func() { o.answered(v) }}
	}
}

// fields are a verdict on the wire. Of access that is not allowed, ann's is denied
// and the others' gets no opinion.
func (v *verdict) fields() string {
	switch {
	case v.kind == admission:
		return fmt.Sprintf(`"response":{"uid":%q,"allowed":%t}`, v.token, v.allow)
	case v.kind == access:
		problem := map[bool]string{true: "a policy did not load"}[v.transient]
		return fmt.Sprintf(`"status":{"allowed":%t,"denied":%t,"evaluationError":%q}`, v.allow, !v.allow && v.name == "ann", problem)
	case v.allow:
		return fmt.Sprintf(`"spec":{"token":%q},"status":{"authenticated":true,"user":{"username":%q}}`, v.token, v.name)
	default:
		return fmt.Sprintf(`"spec":{"token":%q},"status":{"authenticated":false,"error":"no such token %[1]s"}`, v.token)
	}
}
