package proxy

import (
	"errors"

	"go.uber.org/zap"

	"github.com/breakwater/breakwater/proxy/internal/cache"
)

// Purge says which cached verdicts to drop. Exactly one field is set.
type Purge struct {
	User  string `json:"user,omitempty"`
	Token string `json:"token,omitempty"`
	All   bool   `json:"all,omitempty"`
}

// String names the sort of purge, never the token.
func (q Purge) String() string {
	switch {
	case q.All:
		return "all"
	case q.User != "":
		return "user"
	default:
		return "token"
	}
}

// Validate says whether exactly one field is set.
func (q Purge) Validate() error {
	if count(q.User != "")+count(q.Token != "")+count(q.All) != 1 {
		return errors.New("a purge needs exactly one of user, token and all")
	}
	return nil
}

// Purge drops verdicts from every webhook's cache, and from the state file. An
// error means that they are gone from memory, but a restart could bring them back.
func (p *Proxy) Purge(q Purge) (allows, denials int, err error) {
	user, token := p.hasher.Sum(cache.OfUser, nil, q.User), p.hasher.Sum(cache.OfToken, nil, q.Token)
	match := func(owner cache.Owner) bool {
		return q.All || q.User != "" && owner.User == user || q.Token != "" && owner.Token == token
	}
	for _, pol := range p.current() {
		h := pol.hook
		// Calls under way may not store their answers, and nobody who comes after
		// the purge may share them.
		h.flights.mu.Lock()
		clear(h.flights.byKey)
		for _, store := range []*cache.Cache{h.tokens, h.access} {
			a, d := store.Purge(match)
			allows, denials = allows+a, denials+d
		}
		h.flights.mu.Unlock()
	}
	p.log.Info("purged", zap.Stringer("by", q), zap.Int("allows", allows), zap.Int("denials", denials))
	return allows, denials, p.save(true)
}
