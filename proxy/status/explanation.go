package status

import (
	"cmp"
	"time"

	"github.com/breakwater/breakwater/config"
	"github.com/breakwater/breakwater/proxy/internal/telemetry/event"
	"github.com/breakwater/breakwater/proxy/review"
)

// Explanation is the reply to POST /explain: what one node knows of a user or a token.
type Explanation struct {
	// Started is how far back failures can be known.
	Started  time.Time  `json:"started"`
	Webhooks []Standing `json:"webhooks"`
}

// Standing is how a user or a token stands with one webhook.
type Standing struct {
	Webhook string      `json:"webhook"`
	Mode    config.Mode `json:"mode"`
	// Refused means that a refuse rule keeps them out now.
	Refused bool `json:"refused,omitempty"`
	// Allows are those that are held for their tokens, newest first.
	Allows   []Allow   `json:"allows,omitempty"`
	PurgedAt time.Time `json:"purgedAt,omitzero"`
	Past
}

// CarriedUntil is when the last of the allows runs out, or zero.
func (s Standing) CarriedUntil() (end time.Time) {
	for _, a := range s.Allows {
		if a.Withheld == "" && a.StaleUntil.After(end) {
			end = a.StaleUntil
		}
	}
	return end
}

// Allow is one that is held.
type Allow struct {
	User   string    `json:"user"`
	Groups []string  `json:"groups"`
	At     time.Time `json:"at"`
	// Origin is process, disk or peer.
	Origin string `json:"origin"`
	// StaleUntil is how long it is given if asking fails.
	StaleUntil time.Time `json:"staleUntil,omitzero"`
	// Withheld says why it would not be given stale, if it has not simply run out.
	Withheld string `json:"withheld,omitempty"`
}

// Past is what this process has seen happen.
type Past struct {
	LastAllowed time.Time `json:"lastAllowed,omitzero"`
	Setback     *Setback  `json:"lastSetback,omitempty"`
}

// Setback is a denial or a failure.
type Setback struct {
	At      time.Time         `json:"at"`
	Kind    Word[review.Kind] `json:"kind"`
	Outcome event.Outcome     `json:"outcome"`
	// Cause is the failure that a stale allow stood in for.
	Cause  event.Outcome `json:"cause,omitempty"`
	Detail string        `json:"detail,omitempty"`
}

// Merge keeps the later of each.
func (p Past) Merge(other Past) Past {
	if other.LastAllowed.After(p.LastAllowed) {
		p.LastAllowed = other.LastAllowed
	}
	if p.Setback == nil || other.Setback != nil && !other.Setback.At.Before(p.Setback.At) {
		p.Setback = other.Setback
	}
	return p
}

// Meaning is a setback in words.
func (s Setback) Meaning() string {
	meanings := map[event.Outcome]string{
		event.Denied:           "the webhook denied it",
		event.Refused:          "a refuse rule in Breakwater's config denied it",
		event.Deadline:         "the webhook did not answer in time",
		event.CircuitOpen:      "the webhook had stopped answering, so it was not asked",
		event.UpstreamError:    "the call to the webhook failed",
		event.UnbelievedDenial: "the webhook denied it, but late or while denying the canary too, so that counted as a failure",
		event.QueueFull:        "Breakwater shed it, since too many reviews were waiting",
		event.QueueTimeout:     "Breakwater shed it, since its turn did not come in time",
		event.RateLimited:      "Breakwater shed it, because of limits.maxPerSecond",
		event.AtCapacity:       "Breakwater shed it, since it held too many requests",
		event.CallerLeft:       "kube-apiserver or the user gave up before the webhook answered",
	}
	text := cmp.Or(meanings[cmp.Or(s.Cause, s.Outcome)], string(s.Outcome))
	if s.Detail != "" {
		text += " (" + s.Detail + ")"
	}
	if s.Outcome == event.StaleAllow {
		text += "; a stale allow let them in"
	}
	return text
}
