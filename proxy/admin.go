package proxy

import (
	"context"
	"errors"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/breakwater/breakwater/config"
	"github.com/breakwater/breakwater/proxy/internal/peers"
	"github.com/breakwater/breakwater/proxy/internal/store"
	"github.com/breakwater/breakwater/proxy/internal/telemetry/event"
	"github.com/breakwater/breakwater/proxy/review"
	"github.com/breakwater/breakwater/proxy/status"
)

// Subject is whom a purge or an explanation is about. Exactly one field is set.
type Subject struct {
	User  string `json:"user,omitempty"`
	Token string `json:"token,omitempty"`
	All   bool   `json:"all,omitempty"`
}

// String names the sort of purge, never the token.
func (q Subject) String() string {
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
func (q Subject) Validate() error {
	if given := []bool{q.User != "", q.Token != "", q.All}; len(slices.DeleteFunc(given, func(set bool) bool { return !set })) != 1 {
		return errors.New("a purge needs exactly one of user, token and all")
	}
	return nil
}

func (q Subject) stored() store.Subject {
	return store.Subject{User: q.User, Token: review.NewToken(q.Token), All: q.All}
}

// Purge drops verdicts from every webhook's cache, and from the state file. An
// error means that they are gone from memory, but a restart could bring them back.
// Peers hear of it within a second or two; ConfirmPurges waits for that.
func (p *Proxy) Purge(q Subject) (allows, denials int, err error) {
	allows, denials, err = p.verdicts.Purge(q.stored())
	p.audit.Purge(event.Purge{User: q.User, Token: review.NewToken(q.Token), All: q.All, Allows: allows, Denials: denials})
	p.log.Info("purged", zap.Stringer("by", q), zap.Int("allows", allows), zap.Int("denials", denials))
	return allows, denials, err
}

// Peers describes the other instances. It is nil if peers are off.
func (p *Proxy) Peers() *status.Peers { return p.peers.Status() }

// ConfirmPurges waits a few seconds at most for the peers to carry out every purge
// made so far. It returns nil if peers are off.
func (p *Proxy) ConfirmPurges(ctx context.Context) *status.Receipts { return p.peers.Confirm(ctx) }

// ErrUnreadable marks a probe that was not made, since a file that the config names cannot be used.
var ErrUnreadable = errors.New("a file that the config names cannot be used")

// ProbePeers greets each peer that a config lists, as an instance with that config would.
func ProbePeers(ctx context.Context, cfg *config.Config, timeout time.Duration) ([]status.Peer, error) {
	if cfg.Peers.Address == "" {
		return nil, nil
	}
	plan, err := Prepare(cfg)
	if err != nil {
		return nil, errors.Join(ErrUnreadable, err)
	}
	return peers.Probe(ctx, plan.peers, plan.store.Profile(), timeout)
}
