package store

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/breakwater/breakwater/proxy/internal/store/cache"
	"github.com/breakwater/breakwater/proxy/internal/store/ledger"
	"github.com/breakwater/breakwater/proxy/internal/telemetry/event"
	"github.com/breakwater/breakwater/proxy/review"
	"github.com/breakwater/breakwater/proxy/status"
)

// Subject is whom a purge or an explanation is about. Exactly one field is set.
type Subject struct {
	User  string
	Token review.Token
	All   bool
}

// tombstones returns what a purge leaves. It only forgets, so it also takes in what the
// operator may have meant: the name in any case, the token without what was pasted around it.
func (sub Subject) tombstones(ring keyring) (all []ledger.Tombstone) {
	switch {
	case sub.All:
		return []ledger.Tombstone{{Purge: true}}
	case sub.User != "":
		return []ledger.Tombstone{
			{Purge: true, Names: ring.names(cache.OfUser, sub.User)},
			{AnyCase: true, Dated: true, Names: ring.names(cache.OfAnyCase, foldCase(sub.User))},
		}
	}
	const wrapping = " \t\r\n\"'`“”‘’,"
	bare := strings.Trim(sub.Token.Reveal(), wrapping)
	if scheme, rest, ok := strings.Cut(bare, " "); ok && strings.EqualFold(scheme, "Bearer") {
		bare = strings.Trim(rest, wrapping)
	}
	for _, text := range slices.Compact([]string{sub.Token.Reveal(), bare, review.NewToken(bare).Canonical().Reveal()}) {
		all = append(all, ledger.Tombstone{Purge: true, Names: ring.names(cache.OfToken, text)})
	}
	return all
}

func foldCase(name string) string { return strings.ToLower(strings.ToUpper(name)) }

// spellings returns each other way in which a token's allow spells the user's name. Only
// with those can access allows be counted, and older releases find theirs.
func (s *Store) spellings(user string) (names []string) {
	s.walkAll(func(c *cache.Cache, a *cache.Allow) {
		if name, ok := spelling(user, c, a); ok && name != user && !slices.Contains(names, name) {
			names = append(names, name)
		}
	})
	return names
}

// spelling returns the name in a token's allow, and whether that is the user's in any case.
func spelling(user string, c *cache.Cache, a *cache.Allow) (string, bool) {
	if user == "" || c.Kind != review.TokenReview {
		return "", false
	}
	name := membership(a.Answer(), a.Owner).Username
	return name, foldCase(name) == foldCase(user)
}

// Purge ends a subject's verdicts, those of calls under way included. An error means
// that they are gone from memory, but a restart could bring them back.
func (s *Store) Purge(subject Subject) (allows, denials int, err error) {
	var purges []*ledger.Tombstone
	spellings := s.spellings(subject.User)
	s.locked(func() {
		all := subject.tombstones(s.secrets())
		for _, name := range spellings {
			all = append(all, ledger.Tombstone{Purge: true, Names: s.secrets().names(cache.OfUser, name)})
		}
		for _, t := range all {
			t.At = time.Now()
			purges = append(purges, s.add(&s.kept, t))
		}
	})
	s.secure()
	for _, done := range s.sweep(purges) {
		allows, denials = allows+done.Allows, denials+done.Denials
	}
	return allows, denials, s.Outdated()
}

// sweep takes what purges have ended out of memory and the state file, and counts it for each.
func (s *Store) sweep(purges []*ledger.Tombstone) (done []event.Purge) {
	if len(purges) == 0 {
		return nil
	}
	allows, denials := map[*ledger.Tombstone]int{}, map[*ledger.Tombstone]int{}
	s.walkAll(func(c *cache.Cache, a *cache.Allow) {
		ending := s.sift(c, a)
		allows[ending]++
	})
	purged := func(m cache.Mark) bool {
		m.Met = purges[0].Serial - 1
		for _, t := range s.endings(m) {
			if t.Purge {
				denials[t]++
				return true
			}
		}
		return false
	}
	for _, w := range locked(s, s.all) {
		s.locked(func() {
			w.tokens.DropDenials(purged)
			w.access.DropDenials(purged)
		})
	}
	s.save()
	for _, t := range purges {
		done = append(done, event.Purge{All: len(t.Names) == 0, Allows: allows[t], Denials: denials[t]})
	}
	return done
}

// maxExplained bounds the allows of one webhook. Some users have a new token for each command.
const maxExplained = 20

// Explain finds what a purge would. It changes nothing, and holds no token. The findings are in order of webhook.
func (s *Store) Explain(subject Subject) (findings []status.Standing) {
	var keys []cache.Key
	for _, t := range subject.tombstones(s.secrets()) {
		keys = append(keys, keysOf(t.Names)...)
	}
	var ended status.Standing
	s.locked(func() {
		for _, t := range slices.Concat(s.kept.About(0, cache.Key{}), s.kept.About(0, keys...), s.passing.About(0, keys...), s.unchecked.About(0, keys...)) {
			if at := onWallClock(t.At); t.Purge || t.AnyCase {
				ended.PurgedAt = later(ended.PurgedAt, at)
			} else {
				ended.Past = ended.Merge(status.Past{Setback: &status.Setback{At: at, Kind: status.WordFor(review.TokenReview), Outcome: event.Denied}})
			}
		}
	})
	webhooks := locked(s, func() map[string]*Webhook { return s.webhooks })
	for _, name := range slices.Sorted(maps.Keys(webhooks)) {
		w, f := webhooks[name], status.Standing{Webhook: name, PurgedAt: ended.PurgedAt, Past: ended.Past}
		s.walk(w.tokens, func(a *cache.Allow) {
			if _, named := spelling(subject.User, w.tokens, a); named || slices.Contains(keys, a.Token) {
				f.Allows = append(f.Allows, w.describe(a, subject.Token))
				slices.SortStableFunc(f.Allows, func(a, b status.Allow) int { return b.At.Compare(a.At) })
				f.Allows = f.Allows[:min(len(f.Allows), maxExplained)]
			}
		}, func() {})
		findings = append(findings, f)
	}
	return findings
}

func (w *Webhook) describe(a *cache.Allow, token review.Token) status.Allow {
	s, r := w.store, w.tokens.Record(a)
	who := a.Answer().Identity(review.NewToken(token.String()))
	held := status.Allow{User: who.Username, Groups: who.Groups, At: r.Sent, Origin: a.Origin.String()}
	lacking, ended := s.lostGroup(w.tokens, a), len(s.endings(r.Mark)) > 0
	for rule, lifted := range s.refusals {
		applies := lifted.IsZero() && rule.Path == w.settings.Path || r.Sent.Before(lifted)
		ended = ended || applies && refuses(rule, w.settings.Path, who.Username, token, token.Claims())
	}
	switch {
	case ended:
		held.Withheld = "a denial, a purge or a refuse rule has ended it"
	case lacking != "":
		held.Withheld = "a newer answer for the user lacks the group " + lacking
	case w.tokens.IsStale(a):
		held.StaleUntil = r.StaleUntil
	}
	return held
}
