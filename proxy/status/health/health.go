// Package health turns single passes and failures into conditions that one blip
// does not turn False.
package health

import (
	"crypto/x509"
	"slices"
	"sync"
	"sync/atomic"
	"time"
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
	conditions := make([]Condition, len(types))
	for i, name := range types {
		conditions[i] = Condition{Type: name, Status: Unknown, Reason: "NotChecked", Message: "nothing has tested this yet", Since: time.Now()}
		if old := t.find(name); old != nil {
			conditions[i] = *old
		}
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
	c := t.find(name)
	if c == nil {
		return
	}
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

func (t *Tracker) find(name Type) *Condition {
	for i := range t.conditions {
		if t.conditions[i].Type == name {
			return &t.conditions[i]
		}
	}
	return nil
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

// Unknown reports whether a condition is tracked, and nothing has tested it.
func (t *Tracker) Unknown(name Type) bool {
	return slices.ContainsFunc(t.Conditions(), func(c Condition) bool { return c.Type == name && c.Status == Unknown })
}

// Failing reports whether a condition is Progressing or False.
func (c Condition) Failing() bool { return c.Status == Progressing || c.Status == False }
