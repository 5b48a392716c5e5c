package soak

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/breakwater/breakwater/test/internal/fakehook"
	"github.com/breakwater/breakwater/test/internal/harness"
)

const stateName = "state/allows"

// inspect checks the probes, and searches what the process shows and stores.
func (r *rig) inspect() error {
	for path, place := range map[string]place{"/livez?verbose": inProbes, "/readyz?verbose": inProbes, "/metrics": inMetrics, "/status": inStatus} {
		res, err := harness.Get(r.proxy.Client, r.proxy.AdminURL+path)
		if err != nil {
			return err
		}
		if res.Code != http.StatusOK {
			return fmt.Errorf("%s gave %v", path, res)
		}
		r.search.scan(place, res.Body)
	}
	return r.searchFile(inState, r.proxy, stateName)
}

func (r *rig) searchFile(where place, p *harness.Process, name string) error {
	data, err := os.ReadFile(filepath.Join(p.Dir, name))
	if errors.Is(err, os.ErrNotExist) {
		return nil // It is not written yet. The search fails if it never is.
	}
	r.search.scan(where, data)
	return err
}

// stillWorks shows, with no other load, that a round has not worn out what the
// load cannot see: that an error is retried, and that the peer's allows arrive.
func (r *rig) stillWorks(round int) error {
	defer r.setAll(healthy)
	serial := 0
	stranger := func() string {
		serial++
		return fmt.Sprintf("%sstranger%d-%d", goodPrefix, round, serial)
	}
	outcome := func(p *harness.Process, token string) string {
		res, _ := harness.Post(context.Background(), p.Client, p.URL+"/"+replicated, harness.TokenReview(token))
		return res.Outcome // With no reply there is none, and the wait reports that.
	}

	if !harness.Poll(harness.Patience, func() bool {
		var failed atomic.Bool
		token := stranger()
		r.setAll(func(c fakehook.Call) fakehook.Reply {
			if c.Token == token && !failed.Swap(true) {
				return fakehook.Broken(c)
			}
			return healthy(c)
		})
		// The plain success refills the budget for retries.
		return outcome(r.proxy, stranger()) == "allowed" && outcome(r.proxy, token) == "allowed" && failed.Load()
	}) {
		return errors.New("a call that gets one 500 is no longer retried")
	}
	r.done[retries]++

	if !harness.Poll(harness.Patience, func() bool {
		token := stranger()
		r.setAll(healthy)
		if outcome(r.peer, token) != "allowed" {
			return false
		}
		r.setAll(fakehook.Broken)
		return harness.Poll(3*time.Second, func() bool { return outcome(r.proxy, token) == "stale_allow" })
	}) {
		return errors.New("the peer's allows no longer arrive")
	}
	r.done[peerAllows]++
	return nil
}
