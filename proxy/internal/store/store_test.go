package store

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"

	"github.com/breakwater/breakwater/proxy/internal/store/cache"
	"github.com/breakwater/breakwater/proxy/internal/store/ledger"
	"github.com/breakwater/breakwater/proxy/internal/store/state"
	"github.com/breakwater/breakwater/proxy/internal/telemetry/audit"
	"github.com/breakwater/breakwater/proxy/internal/telemetry/history"
	"github.com/breakwater/breakwater/proxy/review"
)

// node is a store with one webhook.
type node struct {
	*Store
	hook *Webhook
	life cache.Settings
	// name and url make the upstream's identity.
	name, url string
}

func startNode(dir string, staleFor time.Duration, common ...cache.Secret) *node {
	n := &node{Store: Open(dir, 0, cache.NewSecret, &audit.Trail{History: history.New()}, zap.NewNop()), url: "a"}
	n.life = cache.Settings{AllowTTL: time.Minute, StaleFor: staleFor, MaxAllows: 1 << 20, MaxDenials: 10, MaxBytes: 1 << 30}
	n.reload(common...)
	n.Heard()
	return n
}

func (n *node) reload(common ...cache.Secret) {
	webhooks := map[string]Settings{"hook": {Tokens: n.life, Access: n.life, Path: "/", Upstream: "same"}}
	n.hook = n.Configure(Config{Webhooks: webhooks, Common: common, Fingerprint: "f"})["hook"]
}

func (n *node) question(token string) (Question, review.Review) {
	r, body := review.NewTokenReview(review.TokenV1, review.NewToken(token))
	return Question{Identity: n.url, Name: n.name, Path: "/", Body: body}, r
}

func (n *node) inquire(token string) *Inquiry {
	q, r := n.question(token)
	return n.hook.Inquire(q, r, review.Claims{})
}

// call returns the allow of a call that is sent now.
func call(i *Inquiry) Verdict {
	body := fmt.Appendf(nil, `{"status":{"authenticated":true,"user":{"username":%q}}}`, strings.ToUpper(i.review.Token.Reveal()))
	answer, _ := i.review.Read(review.Reply{Status: 200, Body: body}, nil)
	return Verdict{Answer: answer, Sent: time.Now(), After: i.History().Serial}
}

func (n *node) allow(token string) {
	i := n.inquire(token)
	i.Allow(call(i), 0)
}

func (n *node) expect(t *testing.T, token string, want bool) {
	t.Helper()
	q, _ := n.question(token)
	kind, _ := n.hook.Lookup(&q)
	if _, got := n.inquire(token).Stale(t.Context()); got != want || !want && kind != review.Unknown {
		t.Errorf("%s has a stale allow: %t, and a hit: %t", token, got, kind != review.Unknown)
	}
}

func (n *node) takeFrom(other *node) {
	for cursor, more := (Cursor{}), true; more; {
		piece := other.Offer(n.Profile(), cursor, false)
		n.Accept("peer", piece, time.Now(), time.Now())
		cursor, more = piece.Next, piece.MoreTombstones || piece.MoreAllows
	}
}

func TestEndingBeatsAnOlderAllowInAnyOrder(t *testing.T) {
	for name, end := range map[string]func(*node){
		"a denial":         func(n *node) { n.inquire("ann").Deny(time.Now()) },
		"a purge by token": func(n *node) { _, _, _ = n.Purge(Subject{Token: review.NewToken("ann")}) },
		"a purge by user":  func(n *node) { _, _, _ = n.Purge(Subject{User: "Ann"}) },
		"a purge of all":   func(n *node) { _, _, _ = n.Purge(Subject{All: true}) },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				start := func() *node { return startNode("", time.Hour, cache.Secret{1}) }
				origin, ender, first, second := start(), start(), start(), start()
				origin.allow("ann")
				waiting := first.inquire("ann")
				underWay := call(waiting)
				time.Sleep(time.Second)
				end(ender)
				first.takeFrom(origin)
				first.takeFrom(ender)
				second.takeFrom(ender)
				second.takeFrom(origin)
				origin.takeFrom(ender)
				waiting.Allow(underWay, 0)
				if !waiting.Ended(underWay) {
					t.Error("the allow of a call under way stands")
				}
				for _, n := range []*node{origin, first, second} {
					n.expect(t, "ann", false)
				}
				time.Sleep(time.Second)
				origin.allow("ann")
				second.takeFrom(origin)
				second.expect(t, "ann", true)
			})
		})
	}
}

func TestPurgeUnderAnotherSecretReachesAHitAndAReviewThatIsWaiting(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		here, there := startNode("", time.Hour, cache.Secret{1}), startNode("", time.Hour, cache.Secret{2})
		here.allow("ann")
		here.allow("bob")
		waiting := here.inquire("ann")
		underWay := call(waiting)
		_, _, _ = there.Purge(Subject{Token: review.NewToken("ann")})
		here.takeFrom(there)
		here.expect(t, "ann", false)
		here.expect(t, "bob", true)
		if q, _ := here.question("bob"); !waiting.Ended(underWay) || first(here.hook.Lookup(&q)) != review.TokenReview {
			t.Error("the call's allow stands, or Bob has lost his hits")
		}
	})
}

func first(kind review.Kind, _ cache.Entry) review.Kind { return kind }

func TestNamingTheUpstreamKeepsItsAllowsAndFreesThemFromItsURL(t *testing.T) {
	n := startNode("", time.Hour)
	n.allow("ann")
	n.name = "corp"
	n.expect(t, "ann", true)
	n.url = "b"
	n.expect(t, "ann", true)
	n.name = "other"
	n.expect(t, "ann", false)
}

// The first release hashed a body as it came, and such a key may arrive at any time from a peer's disk.
func TestFirstReleasesKeysAreWorkedOutOnlyWhileItsAllowsMayLast(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n, peer := startNode("", time.Hour, cache.Secret{1}), startNode("", time.Hour, cache.Secret{1})
		n.tidy()
		q, r := n.question("ann")
		q.Body = append(q.Body, ' ')
		waiting := n.hook.Inquire(q, r, review.Claims{})
		if len(waiting.reviews) != 1 {
			t.Errorf("a miss costs %d keys", len(waiting.reviews))
		}
		old := cache.Record{Mark: waiting.mark("ANN", time.Now()), Status: 200, Body: string(call(waiting).Answer.Body), StaleUntil: time.Now().Add(time.Hour)}
		old.Key, old.Unsure = waiting.under.Sum(cache.OfReview, q.Body, q.Identity, q.Path, "", ""), true
		peer.locked(func() { peer.hook.tokens.Adopt(old, cache.FromDisk) })
		n.takeFrom(peer)
		time.Sleep(59 * time.Minute)
		n.tidy()
		if _, ok := waiting.Stale(t.Context()); !ok {
			t.Error("the allow was not found")
		}
		time.Sleep(n.life.Life() + time.Second)
		n.tidy()
		if got := len(n.inquire("bob").reviews); got != 1 {
			t.Errorf("once it has run out, a miss costs %d keys", got)
		}
	})
}

func TestPeerWithLongerLivesMissesNoPurge(t *testing.T) {
	for name, forget := range map[string]func(*node){
		"too many": func(n *node) {
			time.Sleep(time.Hour)
			for i := range maxKept {
				n.locked(func() {
					n.add(&n.kept, ledger.Tombstone{At: time.Now().Add(-30 * time.Minute), Names: []ledger.Name{{Under: cache.Secret{1}.ID(), Key: cache.Key{1, byte(i), byte(i >> 8)}}}})
				})
			}
			n.secure()
		},
		"too old": func(*node) { time.Sleep(48 * time.Hour) },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				short, long := startNode("", time.Minute, cache.Secret{1}), startNode("", 100*time.Hour, cache.Secret{1})
				short.takeFrom(long)
				long.allow("ann")
				_, _, _ = short.Purge(Subject{Token: review.NewToken("ann")})
				forget(short)
				short.tidy()
				long.allow("bob")
				long.takeFrom(short)
				long.expect(t, "ann", false)
				long.expect(t, "bob", true)
				if short.kept.Len() > maxKept {
					t.Errorf("%d tombstones are kept", short.kept.Len())
				}
			})
		})
	}
}

func TestFloodOfDenialsCannotHideOneFromACallUnderWay(t *testing.T) {
	n := startNode("", time.Hour)
	waiting := n.inquire("ann")
	underWay := call(waiting)
	n.inquire("ann").Deny(time.Now())
	junk := n.inquire("junk")
	for range maxPassing + 1 {
		junk.Deny(time.Now())
	}
	if !waiting.Ended(underWay) || waiting.Ended(call(waiting)) || n.passing.Len() > maxPassing || n.kept.Len() > 0 {
		t.Errorf("the older allow has ended: %t, with %d denials held", waiting.Ended(underWay), n.passing.Len())
	}
}

func TestOldSecretsAndTombstonesAreForgotten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := startNode("", time.Hour, cache.Secret{1})
		n.allow("ann")
		_, _, _ = n.Purge(Subject{User: "bob"})
		n.reload(cache.Secret{2})
		n.tidy()
		n.expect(t, "ann", true)
		time.Sleep(grace + 2*time.Hour)
		n.tidy()
		if len(n.secrets()) != 1 || n.kept.Len() != 0 {
			t.Errorf("%d secrets and %d tombstones are left", len(n.secrets()), n.kept.Len())
		}
	})
}

func TestDenialDuringASaveNeitherWaitsNorIsLost(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "state")
	n := startNode(dir, time.Hour)
	for i := range 3 * stride {
		n.allow(fmt.Sprint("user", i))
	}
	snapshot, taken := n.snapshot()
	err := n.file.dir.Draft(func(yield func(state.Record) bool) {
		for r := range snapshot {
			if r.Token != nil && strings.Contains(r.Token.Body, `"USER0"`) {
				n.inquire("user0").Deny(time.Now())
			}
			if !yield(r) {
				return
			}
		}
	})
	since, _ := n.since(taken)
	if err := errors.Join(err, n.file.dir.Commit(since)); err != nil {
		t.Fatal(err)
	}
	n = startNode(dir, time.Hour)
	n.expect(t, "user0", false)
	n.expect(t, fmt.Sprint("user", 3*stride-1), true)
}

// BenchmarkHitDuringASave reports how long a hit takes while 500,000 allows are being saved.
func BenchmarkHitDuringASave(b *testing.B) {
	n := startNode(filepath.Join(b.TempDir(), "state"), time.Hour)
	for i := range 500_000 {
		n.allow(fmt.Sprint("user", i))
	}
	q, _ := n.question("user499999")
	var took []time.Duration
	for b.Loop() {
		var saved atomic.Bool
		go func() { n.save(); saved.Store(true) }()
		for !saved.Load() {
			began := time.Now()
			n.hook.Lookup(&q)
			took = append(took, time.Since(began))
			time.Sleep(200 * time.Microsecond)
		}
	}
	slices.Sort(took)
	b.ReportMetric(float64(took[len(took)*99/100].Microseconds()), "p99-µs")
	b.ReportMetric(float64(took[len(took)-1].Microseconds()), "max-µs")
}

func TestDelayAgesAnAllowAndNotATombstone(t *testing.T) {
	asked := time.Now()
	answered := asked.Add(2 * time.Second)
	r, buried := Allow{Age: 5 * time.Second, Left: time.Minute}.record(asked), Tombstone{Age: 5 * time.Second}.tombstone(answered)
	if r.Sent.Sub(asked) != -5*time.Second || r.StaleUntil.Sub(asked) != time.Minute || buried.At.Sub(asked) != -3*time.Second {
		t.Errorf("got %+v and %+v", r, buried)
	}
}

// A user may have a token for each project, with other groups in each.
func TestOneUsersTokensInTurnCostOthersNoAllow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const groups = 500
		n, peer := startNode("", time.Hour, cache.Secret{1}), startNode("", time.Hour, cache.Secret{1})
		n.allow("bob")
		for turn := range maxKept/groups + 2 {
			time.Sleep(time.Second)
			project, names := fmt.Sprint("project", turn%2), make([]string, groups)
			for i := range names {
				names[i] = fmt.Sprintf(`"role-%d-%d"`, turn%2, i)
			}
			i := n.inquire(project)
			v := call(i)
			v.Answer, _ = i.review.Read(review.Reply{Status: 200, Body: []byte(
				`{"status":{"authenticated":true,"user":{"username":"ann","groups":[` + strings.Join(names, ",") + `]}}}`)}, nil)
			i.Allow(v, 0)
		}
		time.Sleep(time.Minute)
		peer.takeFrom(n)
		for _, each := range []*node{n, peer} {
			each.expect(t, "bob", true)
			each.expect(t, "project0", false)
			each.expect(t, "project1", true)
		}
		if n.kept.Len() > 10*groups {
			t.Errorf("%d tombstones are kept", n.kept.Len())
		}
	})
}
