package proxy

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/breakwater/breakwater/proxy/internal/store/cache"
	"github.com/breakwater/breakwater/proxy/internal/store/state"
	"github.com/breakwater/breakwater/proxy/internal/telemetry/event"
)

func TestRestoredAllowIsStaleOnlyAndKeepsItsBound(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.stateDir = filepath.Join(r.TempDir(), "state")
		r.start("cache: {allowTTL: 1m, staleFor: 1m}")
		r.expect("ann", event.Allowed)
		r.hook.set(broken())
		r.start("cache: {allowTTL: 10m, staleFor: 1h}")
		r.expect("ann", event.StaleAllow)
		pass(2 * time.Minute)
		r.expect("ann", event.UpstreamError)
	})
}

func TestStateIsSavedOnATimerOnlyIfChanged(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.stateDir = filepath.Join(r.TempDir(), "state")
		file := filepath.Join(r.stateDir, "allows")
		r.start()
		r.expect("ann", event.Allowed)
		pass(30 * time.Second)
		saved := r.readFile(file)
		if !bytes.Contains(saved, []byte("ANN")) {
			r.Errorf("the allow is not in %s", saved)
		}
		r.expect("ann", event.CachedAllow)
		if pass(time.Minute); !bytes.Equal(r.readFile(file), saved) {
			r.Error("the file was rewritten with nothing changed")
		}
	})
}

// Each fake clock starts at the same moment, so the second one has been set back.
func TestUnusableStateFileMeansAColdStart(t *testing.T) {
	for name, spoil := range map[string]func(*rig, string){
		"the clock was set back": func(*rig, string) {},
		"the file was cut short": func(r *rig, file string) {
			pass(expired + time.Second)
			if err := os.Truncate(file, 200); err != nil {
				r.Fatal(err)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			dir := filepath.Join(t.TempDir(), "state")
			onFakeTime(t, func(r *rig) {
				r.stateDir = dir
				r.start()
				r.signIn("ann")
			})
			onFakeTime(t, func(r *rig) {
				r.stateDir = dir
				spoil(r, filepath.Join(dir, "allows"))
				r.start()
				r.expectStanding("ann", false)
				if r.logged("starting cold") != 1 {
					r.Error("the cold start was not logged")
				}
			})
		})
	}
}

func spelt(metadata string) string {
	return `{"kind":"TokenReview","apiVersion":"authentication.k8s.io/v1beta1","metadata":` + metadata +
		`,"spec":{"token":"ann","audiences":["https://kubernetes.default.svc"]},"status":{"user":{}}}`
}

func TestAllowOutlastsAnUpgradeOfKubeAPIServer(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.start()
		r.check(r.ask(spelt(`{"creationTimestamp":null}`)), event.Allowed)
		r.check(r.ask(spelt(`{}`)), event.CachedAllow)
		r.check(r.ask(spelt(`{"labels":{"tenant":"b"}}`)), event.Allowed)
	})
}

// The first release keyed an allow by the exact bytes of its review.
func TestAllowSavedUnderItsExactBytesIsFoundInEitherSpelling(t *testing.T) {
	spellings := []string{spelt(`{"creationTimestamp":null}`), spelt(`{}`)}
	for i := range 8 {
		end := []string{"", "\n"}[i/4]
		saved, asked := spellings[i%2]+end, spellings[i/2%2]+end
		onFakeTime(t, func(r *rig) {
			r.stateDir = filepath.Join(r.TempDir(), "state")
			hasher, now := &cache.Hasher{Secret: cache.Secret{1}}, time.Now()
			allow := cache.Record{Status: 200, Body: `{"status":{"authenticated":true}}`, StaleUntil: now.Add(time.Minute)}
			allow.Key, allow.Sent = hasher.Sum(cache.OfReview, []byte(saved), r.plan().routes[0].target.Client.Identity(), "/", "", ""), now
			allow.Under = hasher.Secret.ID()
			records := []state.Record{{Start: &state.Start{Secret: hasher.Secret, Saved: now}}, {Webhook: &state.Webhook{Name: "old-name"}}, {Token: &allow}}
			if err := errors.Join(state.Dir(r.stateDir).Draft(slices.Values(records)), state.Dir(r.stateDir).Commit(nil)); err != nil {
				r.Fatal(err)
			}
			r.hook.set(broken())
			r.start("name: default")
			r.check(r.ask(asked), event.StaleAllow)
			r.hook.set(denies(quick))
			r.check(r.ask(saved), event.Denied)
			if left := r.status().Cache.Allows; left != 0 {
				r.Errorf("the denial left %d allows", left)
			}
		})
	}
}

func (r *rig) readFile(name string) []byte {
	r.Helper()
	data, err := os.ReadFile(name)
	if err != nil {
		r.Fatal(err)
	}
	return data
}
