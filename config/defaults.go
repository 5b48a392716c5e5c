package config

import (
	"slices"
	"strconv"
	"strings"
	"time"
)

// deriveDefaults moves each default out of the way of the values that were given.
func (d *decoder) deriveDefaults(c *Config) {
	for i := range c.Webhooks {
		w := &c.Webhooks[i]
		deriveAuto(w)
		if !d.has(element("webhooks", i) + ".upstream.timeout") {
			w.Upstream.Timeout = min(max(w.Upstream.Timeout, 2*w.Deadline.Value), time.Hour)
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
