package proxy

import (
	"slices"

	"github.com/breakwater/breakwater/proxy/match"
	"github.com/breakwater/breakwater/proxy/review"
	"github.com/breakwater/breakwater/proxy/status"
)

// Explain says how a user or a token stands with each webhook. It changes nothing.
func (p *Proxy) Explain(q Subject) (standings []status.Standing) {
	routes := p.current()
	for _, s := range p.verdicts.Explain(q.stored()) {
		i := slices.IndexFunc(routes, func(r *route) bool { return r.Name == s.Webhook })
		if i < 0 { // the store outlives a webhook's removal
			continue
		}
		s.Mode = routes[i].Mode
		rules, token, user := match.NewRules(routes[i].Refuse), review.NewToken(q.Token), q.User
		if len(s.Allows) > 0 {
			user = s.Allows[0].User
		}
		_, s.Refused = rules.User(user)
		if q.Token == "" {
			s.Past = s.Merge(p.audit.History.User(s.Webhook, q.User))
		} else {
			_, refused := rules.Token(token, token.Claims())
			s.Refused, s.Past = s.Refused || refused, s.Merge(p.audit.History.Token(s.Webhook, q.Token))
		}
		standings = append(standings, s)
	}
	return standings
}
