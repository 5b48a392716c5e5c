package store

import (
	"maps"
	"slices"
	"time"

	"github.com/breakwater/breakwater/proxy/internal/store/cache"
	"github.com/breakwater/breakwater/proxy/internal/store/ledger"
	"github.com/breakwater/breakwater/proxy/internal/telemetry/event"
	"github.com/breakwater/breakwater/proxy/review"
	"github.com/breakwater/breakwater/proxy/status"
)

// maxExplained bounds the allows of one webhook. Some users have a new token for each command.
const maxExplained = 20

// Explain changes nothing, and holds no token. The findings are in order of webhook.
func (s *Store) Explain(subject Subject) (findings []status.Standing) {
	var keys []cache.Key
	for _, t := range subject.tombstones(s.secrets()) {
		keys = append(keys, keysOf(t.Names)...)
	}
	webhooks := locked(s, func() map[string]*Webhook { return s.webhooks })
	for _, name := range slices.Sorted(maps.Keys(webhooks)) {
		w, f := webhooks[name], status.Standing{Webhook: name}
		s.walk(w.tokens, func(a *cache.Allow) {
			if slices.Contains(keys, a.Token) || subject.User != "" && foldCase(membership(a.Answer(), a.Owner).Username) == foldCase(subject.User) {
				f.Allows = append(f.Allows, w.describe(a, subject.Token))
				slices.SortStableFunc(f.Allows, func(a, b status.Allow) int { return b.At.Compare(a.At) })
				f.Allows = f.Allows[:min(len(f.Allows), maxExplained)]
			}
		}, func() bool { return true })
		s.locked(func() { w.findEndings(&f, keys) })
		findings = append(findings, f)
	}
	return findings
}

func (w *Webhook) describe(a *cache.Allow, token review.Token) status.Allow {
	s, m, now := w.store, w.tokens.Mark(a), time.Now()
	who := a.Answer().Identity(review.NewToken(token.String()))
	held := status.Allow{User: who.Username, Groups: who.Groups, At: now.Add(m.Sent.Sub(now)), Origin: a.Origin.String()}
	lacking := w.lostGroup(a)
	ended := s.endedBy(m, nil, nil) != nil
	for rule, lifted := range s.refusals {
		applies := lifted.IsZero() && rule.Path == w.settings.Path || m.Sent.Before(lifted)
		ended = ended || applies && refuses(rule, w.settings.Path, who.Username, token, token.Claims())
	}
	switch {
	case ended:
		held.Withheld = "a denial, a purge or a refuse rule has ended it"
	case lacking != "":
		held.FreshUntil, _ = w.tokens.Until(a, now)
		held.Withheld = "a newer answer for the user lacks the group " + lacking
	default:
		held.FreshUntil, held.StaleUntil = w.tokens.Until(a, now)
	}
	return held
}

func (w *Webhook) findEndings(f *status.Standing, keys []cache.Key) {
	s, now := w.store, time.Now()
	for m := range w.tokens.Denials() {
		if slices.Contains(keys, m.Token) {
			f.DeniedUntil = later(f.DeniedUntil, w.tokens.DeniedUntil(m.Key, now))
		}
	}
	for _, set := range [...]*ledger.Set{&s.kept, &s.passing, &s.unchecked} {
		for t := range set.About(0, append(keys, cache.Key{})...) {
			if at := now.Add(t.At.Sub(now)); t.Purge || t.AnyCase {
				f.PurgedAt = later(f.PurgedAt, at)
			} else {
				f.Past = f.Merge(status.Past{Setback: &status.Setback{At: at, Kind: status.WordFor(review.TokenReview), Outcome: event.Denied}})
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
