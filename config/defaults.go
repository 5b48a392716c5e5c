package config

import (
	"crypto/tls"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
)

// defaultGrowTo applies only where the operator has set no cap.
const defaultGrowTo = 256

func defaultConfig() *Config {
	return &Config{
		Listen:    Listen{Address: "127.0.0.1:9440"},
		Handshake: Handshake{MinVersion: tls.VersionTLS12},
		Admin:     Admin{Address: "127.0.0.1:9441"},
		Log:       Log{Level: LevelInfo, Format: FormatJSON},
		Shutdown:  Shutdown{Delay: 5 * time.Second, Timeout: 30 * time.Second},
	}
}

func defaultWebhook() Webhook {
	return Webhook{
		Path: "/",
		Mode: ModeEnforce,
		Upstream: Upstream{
			Timeout:      time.Minute,
			DenyStatuses: []int{http.StatusBadRequest, http.StatusUnauthorized, http.StatusForbidden},
			Attempts:     5,
		},
		Deadline: 3 * time.Second,
		Limits: Limits{
			MaxConcurrent: 8, GrowTo: defaultGrowTo, MaxQueue: maxHeld,
			MaxQueueWait: 2 * time.Second, QueueWaitAdapts: true, MaxBodySize: DefaultMaxBodySize,
		},
		Breaker: Breaker{Failures: 5, FailuresAdapts: true, OpenFor: 2 * time.Second},
		Cache: Cache{
			AllowTTL: time.Minute, DenyTTL: 10 * time.Second, DenyTTLAdapts: true, StaleFor: 10 * time.Minute,
			MaxAllows: 50_000, MaxDenials: 20_000,
		},
		Authorization: Authorization{OnFailure: OnFailureError, AllowTTL: 30 * time.Second, DenyTTL: 10 * time.Second},
		Admission:     Admission{OnFailure: OnFailureError},
	}
}

// deriveDefaults moves each default out of the way of the values that were given.
func (d *decoder) deriveDefaults(c *Config) {
	for i := range c.Webhooks {
		w := &c.Webhooks[i]
		d.deriveTimers(element("webhooks", i), w)
		d.deriveBudgets(element("webhooks", i), w)
		if w.Name == "" {
			w.Name = nameFor(w.Path, c.Webhooks)
		}
		if !d.has("shutdown.timeout") {
			c.Shutdown.Timeout = max(c.Shutdown.Timeout, w.Deadline)
		}
	}
}

// deriveBudgets lets a cap that was set hold exactly, unless growTo was set too.
func (d *decoder) deriveBudgets(at string, w *Webhook) {
	capGiven, growthGiven := d.has(at+".limits.maxConcurrent"), d.has(at+".limits.growTo")
	if capGiven && !growthGiven {
		w.Limits.GrowTo = w.Limits.MaxConcurrent
	}
	if !capGiven {
		w.Limits.MaxConcurrent = min(w.Limits.MaxConcurrent, w.Limits.GrowTo)
	}
	if !d.has(at + ".cache.maxBytes") {
		w.Cache.MaxBytes = max(4<<20, w.Cache.MaxAllows*(2<<10))
	}
}

// deriveTimers keeps maxQueueWait <= deadline <= upstream.timeout wherever a default can.
func (d *decoder) deriveTimers(at string, w *Webhook) {
	waitGiven, timeoutGiven := d.has(at+".limits.maxQueueWait"), d.has(at+".upstream.timeout")
	if !w.DeadlineSet && waitGiven {
		w.Deadline = min(max(w.Deadline, w.Limits.MaxQueueWait+time.Second), maxWait)
	}
	if !w.DeadlineSet && timeoutGiven {
		w.Deadline = min(w.Deadline, w.Upstream.Timeout)
	}
	if !waitGiven {
		w.Limits.MaxQueueWait = min(w.Limits.MaxQueueWait, (w.Deadline * 2 / 3).Round(time.Millisecond))
	}
	if !timeoutGiven {
		w.Upstream.Timeout = min(max(w.Upstream.Timeout, 2*w.Deadline), maxWait)
	}
}

// nameFor names a webhook after its path rather than its place in the list:
// the cache follows the name across reloads, and must survive a reordering.
func nameFor(path string, others []Webhook) string {
	base := strings.ReplaceAll(strings.TrimPrefix(path, "/"), "/", "-")
	if !namePattern.MatchString(base + "-99") {
		base = "default"
	}
	name := base
	for n := 2; slices.ContainsFunc(others, func(w Webhook) bool { return w.Name == name }); n++ {
		name = base + "-" + strconv.Itoa(n)
	}
	return name
}
