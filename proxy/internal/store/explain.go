package store

import (
	"maps"
	"slices"
	"time"

	"github.com/breakwater/breakwater/proxy/internal/store/cache"
	"github.com/breakwater/breakwater/proxy/internal/store/ledger"
	"github.com/breakwater/breakwater/proxy/review"
)

// maxExplained bounds the allows in a Finding. Some users have a new token for each command.
const maxExplained = 20

// Finding is what one webhook's memory holds of a user or a token.
type Finding struct {
	Webhook string
	// Allows are those of token reviews, the newest first.
	Allows []HeldAllow
	// DeniedUntil is the end of a token's cached denial.
	DeniedUntil time.Time
	// DeniedAt and PurgedAt are the latest that are remembered, here or from a peer.
	// They hold for every webhook. A denial is found only by its token.
	DeniedAt, PurgedAt time.Time
}

// HeldAllow is an allow in a Finding.
type HeldAllow struct {
	User   string
	Groups []string
	// FreshUntil and StaleUntil are zero once past.
	AllowedAt, FreshUntil, StaleUntil time.Time
	Origin                            cache.Origin
	// Ended means that a denial, a purge or a refuse rule keeps it from being given.
	Ended bool
	// LostGroup is one of its groups that a newer answer lacks, so that it is not given stale.
	LostGroup string
}

// Explain changes nothing, and holds no token. The findings are in order of webhook.
func (s *Store) Explain(subject Subject) (findings []Finding) {
	var keys []cache.Key
	for _, t := range subject.tombstones(s.secrets()) {
		keys = append(keys, keysOf(t.Names)...)
	}
	webhooks := locked(s, func() map[string]*Webhook { return s.webhooks })
	for _, name := range slices.Sorted(maps.Keys(webhooks)) {
		w, f := webhooks[name], Finding{Webhook: name}
		s.walk(w.tokens, func(a *cache.Allow) {
			if slices.Contains(keys, a.Token) || subject.User != "" && foldCase(membership(a.Answer(), a.Owner).Username) == foldCase(subject.User) {
				f.Allows = append(f.Allows, w.describe(a, subject.Token))
				slices.SortStableFunc(f.Allows, func(a, b HeldAllow) int { return b.AllowedAt.Compare(a.AllowedAt) })
				f.Allows = f.Allows[:min(len(f.Allows), maxExplained)]
			}
		}, func() bool { return true })
		s.locked(func() { w.findEndings(&f, keys) })
		findings = append(findings, f)
	}
	return findings
}

func (w *Webhook) describe(a *cache.Allow, token review.Token) HeldAllow {
	s, m, now := w.store, w.tokens.Mark(a), time.Now()
	who := a.Answer().Identity(review.NewToken(token.String()))
	held := HeldAllow{User: who.Username, Groups: who.Groups, AllowedAt: now.Add(m.Sent.Sub(now)), Origin: a.Origin}
	held.LostGroup, _ = w.lostGroup(a)
	held.Ended = s.endedBy(m, nil, nil) != nil
	for rule, lifted := range s.refusals[w.settings.Path] {
		held.Ended = held.Ended || (lifted.IsZero() || m.Sent.Before(lifted)) && refuses(rule, who.Username, token, token.Claims())
	}
	if !held.Ended {
		held.FreshUntil, held.StaleUntil = w.tokens.Until(a, now)
	}
	if held.LostGroup != "" {
		held.StaleUntil = time.Time{}
	}
	return held
}

func (w *Webhook) findEndings(f *Finding, keys []cache.Key) {
	s, now := w.store, time.Now()
	for _, m := range w.tokens.Denials(func(m cache.Mark) bool { return slices.Contains(keys, m.Token) }) {
		f.DeniedUntil = later(f.DeniedUntil, w.tokens.DeniedUntil(m.Key, now))
	}
	for _, set := range [...]*ledger.Set{&s.kept, &s.passing, &s.unchecked} {
		for t := range set.About(0, append(keys, cache.Key{})...) {
			if at := now.Add(t.At.Sub(now)); t.Purge || t.AnyCase {
				f.PurgedAt = later(f.PurgedAt, at)
			} else {
				f.DeniedAt = later(f.DeniedAt, at)
			}
		}
	}
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
