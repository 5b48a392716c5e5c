package store

import (
	"encoding/hex"
	"slices"
	"time"

	"github.com/breakwater/breakwater/proxy/internal/store/cache"
	"github.com/breakwater/breakwater/proxy/internal/store/ledger"
	"github.com/breakwater/breakwater/proxy/review"
)

// membership is a user and their groups. A name that holds its token is told from
// others by that token's key.
func membership(answer review.Answer, owner cache.Owner) review.Identity {
	return answer.Identity(review.NewToken(hex.EncodeToString(owner.Token[:])))
}

// compareGroups sets a token's allow beside the latest that is known of its user. Each
// group that only the older of the two holds gets a tombstone.
func (w *Webhook) compareGroups(r cache.Record) {
	s, newest := w.store, w.tokens.Newest(r.User)
	if newest == nil {
		return
	}
	held := newest.Answer()
	if string(held.Body) == r.Body {
		return
	}
	older, at := membership(held, newest.Owner), r.Sent
	newer := membership(review.Answer{Verdict: review.Allow, Reply: review.Reply{Body: []byte(r.Body)}}, r.Owner)
	if sent := w.tokens.Mark(newest).Sent; sent.After(r.Sent) {
		older, newer, at = newer, older, sent
	}
	slices.Sort(newer.Groups)
	for _, group := range older.Groups {
		if _, kept := slices.BinarySearch(newer.Groups, group); !kept && !s.lostSince(at, older.Username, group) {
			s.bury(ledger.Tombstone{At: at, Dated: true, Names: s.secrets().names(cache.OfGroup, older.Username, group)})
		}
	}
}

func (s *Store) lostSince(then time.Time, user, group string) bool {
	for t := range s.kept.About(0, keysOf(s.secrets().names(cache.OfGroup, user, group))...) {
		if !t.At.Before(then) {
			return true
		}
	}
	return false
}

// lostGroup returns a group of an allow that a newer answer about its user lacks, or "".
func (w *Webhook) lostGroup(a *cache.Allow) string {
	if w.store.kept.Len() == 0 {
		return ""
	}
	who := membership(a.Answer(), a.Owner)
	for _, group := range who.Groups {
		if w.store.lostSince(w.tokens.Mark(a).Sent, who.Username, group) {
			return group
		}
	}
	return ""
}
