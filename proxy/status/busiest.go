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
