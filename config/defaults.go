package config

import (
	"crypto/tls"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
)

func auto[T comparable](value T) Adaptive[T] { return Adaptive[T]{value, true} }

func defaultConfig() *Config {
	return &Config{
		Listen:   Listen{Address: "127.0.0.1:9440", HTTP2: true, TLS: ListenTLS{MinVersion: tls.VersionTLS12}},
		Admin:    Admin{Address: "127.0.0.1:9441"},
		Log:      Log{Level: LevelInfo, Format: FormatJSON},
		Shutdown: Shutdown{Delay: 5 * time.Second, Timeout: 30 * time.Second},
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
		Deadline: auto(3 * time.Second),
		Limits: Limits{
			MaxConcurrent: auto(8), GrowTo: auto(256), MaxQueue: maxHeld,
			MaxQueueWait: auto[time.Duration](0), MaxBodySize: auto(DefaultMaxBodySize),
		},
		Breaker: Breaker{Failures: auto(5), OpenFor: 1250 * time.Millisecond},
		Cache: Cache{
			AllowTTL: time.Minute, DenyTTL: auto(10 * time.Second), StaleFor: 10 * time.Minute,
			MaxAllows: auto(50_000), MaxDenials: auto(20_000), MaxBytes: auto(4 << 20),
		},
		Authorization: Authorization{OnFailure: OnFailureAuto, AllowTTL: 30 * time.Second, DenyTTL: 10 * time.Second},
		Admission:     Admission{OnFailure: OnFailureAuto},
	}
}

// deriveDefaults moves each default out of the way of the values that were given.
func (d *decoder) deriveDefaults(c *Config) {
	for i := range c.Webhooks {
		w := &c.Webhooks[i]
		deriveAuto(w)
		if !d.has(element("webhooks", i) + ".upstream.timeout") {
			w.Upstream.Timeout = min(max(w.Upstream.Timeout, 2*w.Deadline.Value), maxWait)
		}
		if w.Name == "" {
			w.Name = nameFor(w.Path, c.Webhooks)
		}
		if !d.has("shutdown.timeout") {
			c.Shutdown.Timeout = max(c.Shutdown.Timeout, w.Deadline.Value)
		}
	}
}

// deriveAuto fits the figures behind auto to those that were set. So a cap that
// was set holds exactly, unless growTo was set too.
func deriveAuto(w *Webhook) {
	limits, cache := &w.Limits, &w.Cache
	if limits.MaxConcurrent.Auto {
		limits.MaxConcurrent.Value = min(limits.MaxConcurrent.Value, limits.GrowTo.Value)
	} else if limits.GrowTo.Auto {
		limits.GrowTo.Value = limits.MaxConcurrent.Value
	}
	if cache.MaxBytes.Auto {
		cache.MaxBytes.Value = max(cache.MaxBytes.Value, cache.MaxAllows.Value*(2<<10))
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
