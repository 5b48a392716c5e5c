package status

import "github.com/breakwater/breakwater/proxy/internal/pipeline/family"

// Busiest names who sent the most reviews that missed the cache, busiest first.
// The names come from requests, so they are for the admin socket only.
type Busiest struct {
	Seconds  float64  `json:"seconds"`
	Families []Caller `json:"families"`
	Users    []Caller `json:"users"`
	// Paths are those of admission reviews, and of other kinds that are never cached.
	Paths []Caller `json:"paths"`
}

// Caller is one family, user or path.
type Caller struct {
	// By is set for a family.
	By   family.By `json:"by,omitempty"`
	Name string    `json:"name"`
	Tally
	// Refuse is a rule, in YAML, for a family that has never passed while others do.
	Refuse string `json:"refuse,omitempty"`
}

// Tally counts reviews by how they ended.
type Tally struct {
	Passed uint64 `json:"passed"`
	// Denied is by the webhook, and Refused by a rule.
	Denied  uint64 `json:"denied"`
	Refused uint64 `json:"refused"`
	Stale   uint64 `json:"stale"`
	// Failed is the webhook's doing, and Shed is ours.
	Failed uint64 `json:"failed"`
	Shed   uint64 `json:"shed"`
}

// Total is the number of reviews.
func (t Tally) Total() uint64 { return t.Passed + t.Denied + t.Refused + t.Stale + t.Failed + t.Shed }

// Add counts more reviews.
func (t *Tally) Add(more Tally) {
	t.Passed += more.Passed
	t.Denied += more.Denied
	t.Refused += more.Refused
	t.Stale += more.Stale
	t.Failed += more.Failed
	t.Shed += more.Shed
}
