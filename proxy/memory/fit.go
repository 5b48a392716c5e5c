package memory

import (
	"fmt"

	"github.com/breakwater/breakwater/config"
)

// entrySize is what a verdict takes with an identity of ordinary length.
const entrySize = 400

// Warnings name the sizes that were set and cannot fit. They hold all the same.
func (l Limit) Warnings(webhooks []config.Webhook) (warnings []string) {
	const remedy = "lower that, or raise the memory limit and GOMEMLIMIT"
	var caches int64
	for _, w := range webhooks {
		caches += setCacheSize(w.Cache)
		if size := w.Limits.MaxBodySize; !size.Auto && int64(size.Value) > l.Held() {
			warnings = append(warnings, fmt.Sprintf("webhook %q: limits.maxBodySize is %s, but a memory limit of %s leaves %s for all bodies; %s",
				w.Name, Limit(size.Value), l, Limit(l.Held()), remedy))
		}
	}
	if caches > l.Caches() {
		warnings = append(warnings, fmt.Sprintf("cache.maxAllows, maxDenials and maxBytes add up to about %s, but a memory limit of %s leaves %s for all caches; %s",
			Limit(caches), l, Limit(l.Caches()), remedy))
	}
	return warnings
}

// setCacheSize is what a full cache takes, as far as the operator has sized it.
func setCacheSize(c config.Cache) (size int64) {
	switch {
	case !c.MaxBytes.Auto:
		size = int64(c.MaxBytes.Value)
	case !c.MaxAllows.Auto:
		size = int64(c.MaxAllows.Value) * entrySize
	}
	if !c.MaxDenials.Auto {
		size += int64(c.MaxDenials.Value) * entrySize
	}
	return size
}
