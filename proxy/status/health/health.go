// Package health turns single passes and failures into conditions that one blip
// does not turn False.
package health

import (
	"cmp"
	"crypto/x509"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/breakwater/breakwater/proxy/upstream"
)

// Type names a condition.
type Type string

// The conditions.
const (
	Resolves          Type = "Resolves"
	Connects          Type = "Connects"
	Handshakes        Type = "Handshakes"
	Answers           Type = "Answers"
	CertificatesValid Type = "CertificatesValid"
	CanaryPasses      Type = "CanaryPasses"
)

// Status is a condition's state.
type Status string

// The statuses.
const (
	True        Status = "True"
	Progressing Status = "Progressing"
	False       Status = "False"
	Unknown     Status = "Unknown"
)

// grace is how long failures must go on, with no pass between, to turn a
// condition False.
const grace = 10 * time.Second

// Condition is one aspect of health.
type Condition struct {
	Type    Type   `json:"type"`
	Status  Status `json:"status"`
	Reason  string `json:"reason"`
	Message string `json:"message"`
	// Since is when Status last changed.
	Since time.Time `json:"since"`
	// Failures counts every failure, whatever the status.
	Failures uint64 `json:"-"`
}

// Failing reports whether a condition is Progressing or False.
func (c Condition) Failing() bool { return c.Status == Progressing || c.Status == False }

// OurSetup marks the conditions that can fail for weeks, and so say nothing of an incident.
func (c Condition) OurSetup() bool {
	return c.Type == CertificatesValid || c.Type == CanaryPasses && c.Reason == "NeverPassed"
}

// Find returns the zero Condition if none has the name.
func Find(conditions []Condition, name Type) Condition {
	if i := index(conditions, name); i >= 0 {
		return conditions[i]
	}
	return Condition{}
}

func index(conditions []Condition, name Type) int {
	return slices.IndexFunc(conditions, func(c Condition) bool { return c.Type == name })
}

// Tracker holds one webhook's conditions. It is safe for concurrent use.
type Tracker struct {
	onChange func(from Status, to Condition)

	// certificate is the last that the webhook showed.
	certificate atomic.Pointer[x509.Certificate]

	mu         sync.Mutex
	conditions []Condition
}

// NewTracker returns a tracker with no conditions. onChange hears of each change
// of status, under the tracker's lock.
func NewTracker(onChange func(from Status, to Condition)) *Tracker {
	return &Tracker{onChange: onChange}
}

// Track sets which conditions apply. Reports on any other are dropped.
func (t *Tracker) Track(types ...Type) {
	t.mu.Lock()
	defer t.mu.Unlock()
	var conditions []Condition
	for _, name := range types {
		fresh := Condition{Type: name, Status: Unknown, Reason: "NotChecked", Message: "nothing has tested this yet", Since: time.Now()}
		conditions = append(conditions, cmp.Or(Find(t.conditions, name), fresh))
	}
	t.conditions = conditions
}

// Pass turns a condition True.
func (t *Tracker) Pass(name Type, reason, message string) { t.report(name, True, reason, message) }

// Fail turns a condition Progressing, and False if it goes on failing.
func (t *Tracker) Fail(name Type, reason, message string) { t.report(name, False, reason, message) }

// Forget turns a condition Unknown.
func (t *Tracker) Forget(name Type, reason, message string) { t.report(name, Unknown, reason, message) }

func (t *Tracker) report(name Type, status Status, reason, message string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	i := index(t.conditions, name)
	if i < 0 {
		return
	}
	c := &t.conditions[i]
	if status == False {
		c.Failures++
		if c.Status != False && (c.Status != Progressing || time.Since(c.Since) < grace) {
			status = Progressing
		}
	}
	from := c.Status
	c.Status, c.Reason, c.Message = status, reason, message
	if status != from {
		c.Since = time.Now()
		t.onChange(from, *c)
	}
}

// Conditions returns a copy of each condition.
func (t *Tracker) Conditions() []Condition {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.conditions)
}

// Failing reports whether any of the named conditions is failing.
func (t *Tracker) Failing(names ...Type) bool {
	return slices.ContainsFunc(t.Conditions(), func(c Condition) bool { return slices.Contains(names, c.Type) && c.Failing() })
}

const unreachable = "Unreachable"

// stages has the condition of each upstream.Stage, as it reads once it has passed.
var stages = [...]Condition{
	upstream.DNS:    {Type: Resolves, Reason: "Resolved", Message: "the webhook's address is known"},
	upstream.TCP:    {Type: Connects, Reason: "Connected", Message: "the webhook accepts connections"},
	upstream.TLS:    {Type: Handshakes, Reason: "Completed", Message: "the TLS handshake succeeds"},
	upstream.Review: {Type: Answers, Reason: "Answered", Message: "the webhook answers reviews in time"},
}

// Reached records that every stage up to and including last has passed.
func (t *Tracker) Reached(last upstream.Stage) {
	for _, c := range stages[:last+1] {
		t.Pass(c.Type, c.Reason, c.Message)
	}
}

// Reconnected records a check that passed without sending a review. It proves
// nothing of answers, except that their last failure no longer applies.
func (t *Tracker) Reconnected(last upstream.Stage) {
	t.Reached(last)
	if Find(t.Conditions(), Answers).Reason == unreachable {
		t.Forget(Answers, "NoTraffic", "the webhook is reachable again, and has had no review since")
	}
}

// Failed records a failure at one stage, and so a pass of those before it.
func (t *Tracker) Failed(err *upstream.Error) {
	if err.Rejected != nil {
		t.SawCertificate(err.Rejected)
	}
	for stage, c := range stages {
		switch {
		case stage < int(err.Stage):
			t.Pass(c.Type, c.Reason, c.Message)
		case stage == int(err.Stage):
			t.Fail(c.Type, err.Reason, err.Message)
		case c.Type == Answers:
			t.Fail(c.Type, unreachable, err.Message)
		default:
			t.Forget(c.Type, unreachable, "an earlier stage fails")
		}
	}
}
