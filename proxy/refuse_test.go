package proxy

import (
	"crypto/sha256"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/breakwater/breakwater/proxy/internal/telemetry/event"
)

func TestRefusalByUserOrHashEndsEverySortOfAllow(t *testing.T) {
	for _, rule := range []string{"user: ANN", fmt.Sprintf("tokenSHA256: %x", sha256.Sum256([]byte("ann")))} {
		rules := "refuse: [{" + rule + "}]"
		for name, prepare := range map[string]func(*rig){
			"a new one":   func(*rig) {},
			"a fresh one": func(r *rig) { r.expect("ann", event.Allowed) },
			"a stale one": func(r *rig) { r.signIn("ann"); r.hook.set(broken()) },
			"a restored one": func(r *rig) {
				r.signIn("ann")
				r.start()
				r.hook.set(broken())
			},
			"one on its way": func(r *rig) {
				r.hook.set(allows(time.Second))
				r.beginAsking(tokenReview("ann"))
			},
		} {
			t.Run(rule+", "+name, func(t *testing.T) {
				onFakeTime(t, func(r *rig) {
					r.stateDir = filepath.Join(r.TempDir(), "state")
					r.start()
					prepare(r)
					r.reload(rules)
					if got := r.check(r.ask(tokenReview("ann")), event.Refused); !strings.Contains(got.Body.String(), `"authenticated":false`) {
						r.Errorf("the refusal is %s", got.Body)
					}
					r.hook.set(allows(quick))
					pass(time.Second)
					r.expect("ann", event.Refused, event.Refused)
					r.expect("bob", event.Allowed, event.CachedAllow)
					r.reload()
					r.expect("ann", event.Allowed)
				})
			})
		}
	}
}
