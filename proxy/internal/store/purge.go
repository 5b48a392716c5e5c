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

// spellings returns each other way in which a token's allow spells a user's name. Only
// with those can access allows be counted, and older releases find theirs.
func (s *Store) spellings(user string) []string {
	folded, found := foldCase(user), map[string]bool{}
	s.walkAll(func(_ *Webhook, kind review.Kind, a *cache.Allow) {
		if kind == review.TokenReview {
			if name := membership(a.Answer(), a.Owner).Username; name != user && foldCase(name) == folded {
				found[name] = true
			}
		}
	})
	return slices.Sorted(maps.Keys(found))
}

// Purge ends a subject's verdicts, those of calls under way included. An error means
// that they are gone from memory, but a restart could bring them back.
func (s *Store) Purge(subject Subject) (allows, denials int, err error) {
	subjects := []Subject{subject}
	if subject.User != "" {
		for _, name := range s.spellings(subject.User) {
			subjects = append(subjects, Subject{User: name})
		}
	}
	var purges []*ledger.Tombstone
	s.locked(func() {
		for n, sub := range subjects {
			for _, t := range sub.tombstones(s.secrets()) {
				t.At = time.Now()
				if t.Purge || n == 0 {
					purges = append(purges, s.bury(t))
				}
			}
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
	allows, denials := map[*ledger.Tombstone]int{}, map[*ledger.Tombstone]int{}
	s.walkAll(func(w *Webhook, kind review.Kind, a *cache.Allow) {
		if t := s.endedBy(w.cache(kind).Mark(a), nil, nil); t != nil {
			w.cache(kind).Drop(a.Key)
			allows[t]++
		}
	})
	for _, w := range locked(s, s.all) {
		for _, kind := range kinds() {
			s.locked(func() {
				for m := range w.cache(kind).Denials() {
					m.Met, m.Vetted = purges[0].Serial-1, s.serial
					if t := s.endedBy(m, nil, nil); t != nil && t.Purge {
						w.cache(kind).DropDenial(m.Key)
						denials[t]++
					}
				}
			})
		}
	}
	s.save()
	for _, t := range purges {
		done = append(done, event.Purge{All: len(t.Names) == 0, Allows: allows[t], Denials: denials[t]})
	}
	return done
}
