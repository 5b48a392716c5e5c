package memory

import (
	"fmt"
	"math"
	"runtime/debug"

	"github.com/KimMachineGun/automemlimit/memlimit"

	"github.com/breakwater/breakwater/config"
)

// Limit is the most bytes that the Go runtime should use.
type Limit int64

// Default stands in for a limit where the process has none. The shipped manifests
// give the same.
const Default Limit = 400 << 20

// OfProcess returns GOMEMLIMIT, or else what fits in the process's cgroup, or else Default.
func OfProcess() Limit {
	if limit, ok := imposed(); ok {
		return limit
	}
	return Default
}

// OfContainer returns the limit for a container or a unit of this size. The rest is
// for the binary, the kernel's socket buffers and the collector's lag.
func OfContainer(size int64) Limit { return Limit(size / 5 * 4) }

// TellCollector has the garbage collector keep to the container's limit as it does to GOMEMLIMIT.
func TellCollector() {
	if limit, ok := imposed(); ok {
		debug.SetMemoryLimit(int64(limit))
	}
}

func imposed() (Limit, bool) {
	if set := debug.SetMemoryLimit(-1); set < math.MaxInt64 { // a negative one only asks
		return Limit(set), true
	}
	size, err := memlimit.FromCgroup()
	return OfContainer(int64(min(size, math.MaxInt64))), err == nil
}

// Caches is the bytes for all webhooks' verdicts. With Held, it leaves a fifth
// for connections, telemetry and garbage.
func (l Limit) Caches() int64 { return int64(l) / 100 * 50 }

// Held is the bytes for all webhooks' requests, bodies and replies.
func (l Limit) Held() int64 { return int64(l) / 100 * 30 }

func (l Limit) String() string { return fmt.Sprintf("%d MiB", l>>20) }

// Connections is how many callers' connections may be open. An idle one takes about
// 20 KiB, so these take about what the shares leave.
func (l Limit) Connections() int { return int(l / (80 << 10)) }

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
