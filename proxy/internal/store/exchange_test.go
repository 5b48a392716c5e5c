package store

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"

	"github.com/breakwater/breakwater/proxy/internal/store/cache"
	"github.com/breakwater/breakwater/proxy/review"
)

type instance struct {
	*Store
	hook *Webhook
	// identity and name are the upstream's.
	identity, name string
}

func open(common ...cache.Secret) *instance {
	in := &instance{Store: Open("", cache.NewSecret, zap.NewNop()), identity: "http://hook"}
	in.rekey(common...)
	in.Heard()
	return in
}

func (in *instance) rekey(common ...cache.Secret) {
	life := cache.Settings{AllowTTL: time.Minute, DenyTTL: time.Second, StaleFor: time.Hour, MaxAllows: 100, MaxDenials: 100}
	in.hook = in.Configure(map[string]Settings{"hook": {Tokens: life}}, common)["hook"]
}

func (in *instance) lookUp(token string) (review.Review, cache.Key, bool) {
	r, body := review.NewTokenReview(review.TokenV1, review.NewToken(token))
	key, kind, _ := in.hook.Lookup(Question{Identity: in.identity, Name: in.name, Body: body})
	return r, key, kind != review.Unknown
}

// call sends a review, and returns what stores its answer.
func (in *instance) call(token string) func(review.Verdict) {
	time.Sleep(time.Second)
	r, key, _ := in.lookUp(token)
	origin := cache.Call{Key: key, Epoch: in.hook.tokens.Epoch(), Sent: time.Now()}
	return func(verdict review.Verdict) {
		answer := review.Answer{Verdict: verdict, User: token}
		answer.Status, answer.Body = 200, fmt.Appendf(nil, `{"status":{"user":{"username":%q}}}`, token)
		origin.Owner = in.hook.Owner(r, answer)
		in.hook.Keep(review.TokenReview, origin, cache.Entry{Answer: answer})
		time.Sleep(time.Second)
	}
}

func (in *instance) offer() Piece {
	profile, _ := in.Profile()
	return in.Offer(profile, Cursor{}, false)
}

func (in *instance) expect(t *testing.T, token string, want bool) {
	t.Helper()
	_, key, _ := in.lookUp(token)
	if _, got := in.hook.Stale(t.Context(), review.TokenReview, key); got != want {
		t.Errorf("%s is allowed: %t, want %t", token, got, want)
	}
}

func TestTombstoneBeatsOlderAllowsInAnyOrder(t *testing.T) {
	endings := map[string]func(*instance){
		"denial":      func(in *instance) { in.call("ann")(review.Deny) },
		"user purge":  func(in *instance) { _, _, _ = in.Purge(Subject{User: "ann"}) },
		"token purge": func(in *instance) { _, _, _ = in.Purge(Subject{Token: review.NewToken("ann")}) },
		"purge":       func(in *instance) { _, _, _ = in.Purge(Subject{All: true}) },
	}
	for name, end := range endings {
		for _, secret := range []cache.Secret{{1}, {2}} {
			t.Run(fmt.Sprint(name, " under secret ", secret[0]), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					giver, ender, calling := open(cache.Secret{1}), open(secret), open(cache.Secret{1})
					land := calling.call("ann")
					giver.call("ann")(review.Allow)
					ender.call("ann")(review.Allow)
					end(ender)
					allow, tombstone := giver.offer(), ender.offer()
					for _, order := range [][]Piece{{allow, tombstone}, {tombstone, allow}, {allow, tombstone, allow}} {
						third := open(cache.Secret{1})
						for _, piece := range order {
							third.Accept(piece)
						}
						third.expect(t, "ann", false)
					}
					calling.Accept(tombstone)
					land(review.Allow)
					calling.expect(t, "ann", false)

					giver.call("ann")(review.Allow)
					ender.Accept(giver.offer())
					time.Sleep(time.Second)
					ender.expect(t, "ann", true)
				})
			})
		}
	}
}

func TestPurgeUnderAnotherSecretReachesAReviewThatIsWaiting(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		here, there := open(cache.Secret{1}), open(cache.Secret{2})
		here.call("ann")(review.Allow)
		here.call("bob")(review.Allow)
		_, key, _ := here.lookUp("ann")
		_, _, _ = there.Purge(Subject{User: "ann"})
		here.Accept(there.offer())
		if _, ok := here.hook.Stale(t.Context(), review.TokenReview, key); ok {
			t.Error("the waiting review got its allow")
		}
		for token, want := range map[string]bool{"ann": false, "bob": true} {
			if _, _, fresh := here.lookUp(token); fresh != want {
				t.Errorf("%s is fresh: %t", token, fresh)
			}
		}
	})
}

func TestNamingTheUpstreamKeepsItsAllowsAndFreesThemFromItsURL(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in := open()
		in.call("ann")(review.Allow)
		in.name = "legacy"
		in.expect(t, "ann", true)
		in.identity = "http://elsewhere"
		in.expect(t, "ann", true)
		in.name = "other"
		in.expect(t, "ann", false)
	})
}

func TestTooManyTombstonesCostAllowsNotSafety(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		giver, here := open(cache.Secret{1}), open(cache.Secret{1})
		giver.call("ann")(review.Allow)
		_, _, _ = here.Purge(Subject{User: "ann"})
		var flood Piece
		for i := range maxTombstones {
			time.Sleep(time.Microsecond)
			name := cache.Name{Under: cache.Secret{1}.ID(), Key: cache.Key{1, byte(i), byte(i >> 8), byte(i >> 16)}}
			flood.Tombstones = append(flood.Tombstones, cache.Tombstone{ID: cache.TombstoneID(i), At: time.Now(), Names: []cache.Name{name}})
		}
		here.Accept(flood)
		giver.call("bob")(review.Allow)
		here.Accept(giver.offer())
		here.expect(t, "ann", false)
		here.expect(t, "bob", true)
		if piece, n := here.offer(), here.ledger.tombstones.Len(); n > maxTombstones/2 || !piece.MoreTombstones || len(piece.Allows) > 0 {
			t.Errorf("%d tombstones are left, and the first piece has %d of them and %d allows", n, len(piece.Tombstones), len(piece.Allows))
		}
	})
}

func TestOldSecretsAndTombstonesAreForgotten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in := open(cache.Secret{1})
		in.call("ann")(review.Allow)
		_, _, _ = in.Purge(Subject{User: "bob"})
		in.rekey(cache.Secret{2})
		go in.KeepSaving(t.Context())
		time.Sleep(grace + 2*time.Hour)
		if snap := in.snapshot(); len(snap.Secrets) != 1 || len(snap.Tombstones) != 0 {
			t.Errorf("%d secrets and %d tombstones are kept", len(snap.Secrets), len(snap.Tombstones))
		}
	})
}
