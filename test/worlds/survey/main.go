// Survey plays many worlds on fake time, through Breakwater and with no proxy, and
// fails if Breakwater misses a target. `make worlds` runs it.
package main

import (
	"flag"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"sync"
	"testing"

	"github.com/breakwater/breakwater/test/worlds"
)

func main() {
	o, err := parse(os.Args[1:])
	if err != nil {
		fmt.Fprintln(os.Stderr, "worlds:", err)
		os.Exit(2)
	}
	// Fake time runs fastest with a processor for each world, and few collections.
	runtime.GOMAXPROCS(o.parallel)
	debug.SetGCPercent(800)
	debug.SetMemoryLimit(1 << 30)

	// Package synctest needs a *testing.T, and this is how a program gets one.
	testing.Init()
	_ = flag.CommandLine.Parse(nil)
	testing.Main(func(_, _ string) (bool, error) { return true, nil }, []testing.InternalTest{{Name: "worlds", F: func(t *testing.T) {
		played := o.playAll(t)
		if t.Failed() {
			return
		}
		if err := o.report(played); err != nil {
			fmt.Fprintln(os.Stderr, "worlds:", err)
			os.Exit(1)
		}
		os.Exit(0)
	}}}, nil, nil)
}

// outcome is one world, played by each contender. The first is no proxy.
type outcome struct {
	world  worlds.World
	scores []worlds.Score
	// results is kept for named worlds only, to bound the memory.
	results []worlds.Result
}

func (o options) playAll(t *testing.T) []outcome {
	played, turns := make([]outcome, len(o.worlds)), make(chan int, len(o.worlds))
	for i := range o.worlds {
		turns <- i
	}
	close(turns)
	var players sync.WaitGroup
	for range o.parallel {
		players.Go(func() {
			t.Run("play", func(t *testing.T) {
				for i := range turns {
					played[i] = o.play(t, o.worlds[i])
				}
			})
		})
	}
	players.Wait()
	return played
}

func (o options) play(t *testing.T, w worlds.World) outcome {
	out := outcome{world: w}
	for _, c := range o.contenders {
		result := worlds.Simulate(t, w, c.Contender)
		out.scores = append(out.scores, result.Score())
		if o.named {
			out.results = append(out.results, result)
		}
		if o.trace {
			printTrace(c.name, result)
		}
	}
	return out
}
