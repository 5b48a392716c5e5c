package main

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

const (
	// heapFloor is how far the heap may grow before it is collected. With Go's own
	// floor, a busy proxy with a small cache collects dozens of times a second.
	heapFloor = 24 << 20
	// goHeapFloor is Go's own at GOGC=100. It scales with GOGC.
	goHeapFloor = 4 << 20
)

// keepHeapFloor sets the collector's pace anew after each collection, unless the
// operator has set GOGC. The runtime puts GOMEMLIMIT before any pace.
func keepHeapFloor() {
	if os.Getenv("GOGC") != "" {
		return
	}
	sizes := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/stack:bytes"}, {Name: "/gc/scan/globals:bytes"}}
	metrics.Read(sizes)
	debug.SetGCPercent(gcPercent(sizes[0].Value.Uint64(), sizes[1].Value.Uint64()+sizes[2].Value.Uint64()))
	// The next collection finds this unreachable. With no pointer in it, it might
	// share its memory with something that lives on.
	runtime.AddCleanup(new(*byte), func(struct{}) { keepHeapFloor() }, struct{}{})
}

// gcPercent is the GOGC at which the next collection comes at heapFloor, or Go's
// default if that comes later. The runtime aims for live + (live+roots)*GOGC/100.
func gcPercent(live, roots uint64) int {
	room := heapFloor - min(live, heapFloor)
	return int(min(max(100*room/max(live+roots, 1), 100), 100*heapFloor/goHeapFloor))
}
