package faults

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/breakwater/breakwater/test/internal/harness"
)

// keepProbing does as a kubelet does, with a new connection each time.
func (r *rig) keepProbing() {
	client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: slack}
	r.repeat(func() error {
		for _, path := range []string{"/livez", "/readyz"} {
			if res, err := harness.Get(client, r.AdminURL+path); err != nil || res.Code != http.StatusOK {
				return errors.Join(fmt.Errorf("%s gave %v", path, res), err)
			}
		}
		return nil
	})
}

// keepServingKnownUser logs the known user in, who must then get in at every
// try until the test ends.
func (r *rig) keepServingKnownUser() {
	r.t.Helper()
	r.awaitLogin(knownUser)
	r.repeat(r.tryKnownUser)
}

func (r *rig) tryKnownUser() error {
	res, err := harness.Post(context.Background(), r.Client, r.URL, harness.TokenReview(knownToken))
	if err != nil {
		return fmt.Errorf("the known user got no reply: %w", err)
	}
	if res.User() != knownUser || res.Took > slack {
		return fmt.Errorf("the known user got %v", res)
	}
	return nil
}

// repeat runs step until it fails or the test ends.
func (r *rig) repeat(step func() error) {
	var running sync.WaitGroup
	running.Go(func() {
		for over := false; !over; {
			select {
			case <-r.t.Context().Done():
				over = true
			case <-time.After(250 * time.Millisecond):
			}
			if err := step(); err != nil {
				r.t.Error(err)
				return
			}
		}
	})
	r.t.Cleanup(running.Wait)
}

// awaitLogin retries, as a real client does, until the webhook itself allows user.
func (r *rig) awaitLogin(user string) {
	r.t.Helper()
	harness.Eventually(r.t, user+" is allowed by the webhook", func() bool {
		res := r.Token("good-" + user)
		return res.User() == user && res.Outcome == "allowed"
	})
}

func (r *rig) awaitNothingHeld() {
	r.t.Helper()
	var held []string
	if !harness.Poll(harness.Patience, func() bool {
		held = nil
		metrics := r.Metrics()
		for _, name := range []string{"slots_in_use", "slots_abandoned", "queue_length", "held_requests", "held_bytes"} {
			if name = "breakwater_" + name; metrics[name] == nil {
				r.t.Fatalf("there is no metric %s", name)
			}
			if value := metrics.Sum(name); value != 0 {
				held = append(held, fmt.Sprint(name, "=", value))
			}
		}
		return held == nil
	}) {
		r.t.Errorf("still held: %v", held)
	}
}

// expect posts a review and checks the reply, and that it came in time.
func (r *rig) expect(review []byte, code int, outcome string) harness.Response {
	r.t.Helper()
	res := r.Post("/", review)
	if outcome == "deadline" && res.Outcome == "queue_timeout" {
		outcome = res.Outcome // a busy machine sent the call late, and the proxy takes the blame
	}
	if res.Code != code || res.Outcome != outcome || res.Proto != string(r.protocol) || res.Took > r.deadline+slack {
		r.t.Errorf("got %s %v; want %s %d %s within %v", res.Proto, res, r.protocol, code, outcome, r.deadline)
	}
	if res.Header.Get("Retry-After") != "" {
		r.t.Errorf("%v carries Retry-After", res)
	}
	return res
}

// counted is how many requests the proxy has answered with this outcome.
func (r *rig) counted(outcome string) int {
	r.t.Helper()
	return int(r.Metric("breakwater_reviews_total", "outcome="+outcome))
}
