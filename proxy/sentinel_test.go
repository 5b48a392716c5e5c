package proxy

import (
	"fmt"
	"io"
	"runtime"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/breakwater/breakwater/breaker"
	"github.com/breakwater/breakwater/proxy/internal/telemetry/event"
)

func TestSentinelPassesAFullGate(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.start("limits: {maxConcurrent: 1, maxQueue: 1}")
		r.hook.set(allows(time.Hour))
		for i := range 100 { // through upstream.timeout and beyond
			r.beginAsking(tokenReview(fmt.Sprint("junk-", i)))
			r.beginAsking(admissionReview(0))
			began := time.Now()
			if err := r.proxy.Sentinel(); err != nil || time.Since(began) > 0 {
				r.Fatalf("the sentinel took %s: %v", time.Since(began), err)
			}
			pass(time.Second)
		}
	})
}

func TestSentinelReportsALeakedSlot(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.start()
		r.parts().Caller.Gate.Force(breaker.Request{Hold: time.Minute})
		pass(2 * time.Minute)
		if r.proxy.Sentinel() == nil {
			r.Error("a slot held a minute past its time-out went unreported")
		}
	})
}

// The gate logs a circuit's opening under its lock, so a log that blocks wedges it.
func TestSentinelIsStuckInAWedgedGate(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		wedged, unwedge := make(chan struct{}), make(chan struct{})
		r.onLog("circuit opened", func() {
			close(wedged)
			<-unwedge
		})
		r.start("breaker: {failures: 1}")
		r.hook.set(replies(0, 500, ""))
		r.beginAsking(tokenReview("ann"))
		<-wedged
		defer close(unwedge)

		back := make(chan error, 1)
		go func() { back <- r.proxy.Sentinel() }()
		// synctest cannot wait for a goroutine that is blocked on a mutex.
		for !blockedOnALock("(*Proxy).Sentinel") {
			if runtime.Gosched(); len(back) > 0 {
				r.Fatal("the sentinel came back from a wedged gate")
			}
		}
	})
}

func blockedOnALock(function string) bool {
	stacks := make([]byte, 1<<20)
	for stack := range strings.SplitSeq(string(stacks[:runtime.Stack(stacks, true)]), "\n\n") {
		if strings.Contains(stack, "[sync.Mutex.Lock") && strings.Contains(stack, function) {
			return true
		}
	}
	return false
}

// onLog runs do inside the code that logs a message.
func (r *rig) onLog(snippet string, do func()) {
	r.log = r.log.WithOptions(zap.Hooks(func(entry zapcore.Entry) error {
		if strings.Contains(entry.Message, snippet) {
			do()
		}
		return nil
	}))
}

type panickingReader struct{}

func (panickingReader) Read([]byte) (int, error) { panic(marker) }

func TestPanicCostsOneReview(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.start("limits: {maxConcurrent: 1}")

		inRequest := post(r.Context(), "/", "{}")
		inRequest.Body = io.NopCloser(panickingReader{})
		r.check(r.serve(inRequest), event.InternalError)

		canary := r.parts().Canary
		r.parts().Canary = nil // which the shared call tells of an allow
		first, merged := r.beginAsking(tokenReview("ann")), r.beginAsking(tokenReview("ann"))
		r.check(<-first, event.InternalError)
		r.check(<-merged, event.InternalError)

		r.parts().Canary = canary
		r.expect("ann", event.Allowed)
		r.expectNothingHeld()
		panics := r.logs.FilterMessageSnippet("panic").All()
		if len(panics) != 2 || strings.Contains(fmt.Sprint(panics), marker) {
			r.Errorf("want two panics logged, without their values: %v", panics)
		}
	})
}
