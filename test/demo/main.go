// Command demo replays a webhook outage twice at once, with no proxy and with
// the real breakwater binary, and prints the two results side by side.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/breakwater/breakwater/test/internal/harness"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	_, err := run(ctx, os.Stdout, timeline{before: 2, outage: 15, after: 11, stall: 12 * time.Second})
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

// results holds the outcome of both replays.
type results struct{ direct, protected summary }

func run(ctx context.Context, out io.Writer, plan timeline) (results, error) {
	fmt.Fprintf(out, introduction, workers, plan.outage, plan.stall.Seconds(), nodes, badPerSecond, loginsPerSecond, patience.Seconds())
	dir, err := os.MkdirTemp("", "breakwater-demo")
	if err != nil {
		return results{}, err
	}
	defer func() { _ = os.RemoveAll(dir) }()

	direct, err := newCluster()
	if err != nil {
		return results{}, err
	}
	defer direct.hook.Close()
	protected, err := newCluster()
	if err != nil {
		return results{}, err
	}
	defer protected.hook.Close()

	fmt.Fprintf(out, "Starting breakwater with maxConcurrent: %d, allowTTL: 5s and the rest at its defaults.\n\n", workers)
	config := harness.Simple(protected.hook.URL, fmt.Sprintf("limits: {maxConcurrent: %d}", workers), "cache: {allowTTL: 5s}")
	proxy, err := harness.Launch(harness.Options{Dir: dir, Config: config.YAML()})
	if err != nil {
		return results{}, err
	}
	defer proxy.Kill()
	protected.url = proxy.URL

	if err := errors.Join(direct.join(ctx), protected.join(ctx)); err != nil {
		return results{}, err
	}
	printProgressHeading(out)
	ended, err := replay(ctx, plan, []*cluster{direct, protected}, func(second int, phase string) {
		printProgress(out, second, phase, direct, protected)
	})
	if err != nil {
		return results{}, err
	}
	r := results{direct: direct.summarize(ended), protected: protected.summarize(ended)}
	printResults(out, r)
	return r, nil
}

const introduction = `A token webhook with %d synchronous workers loses its backend for %d s. A review
that took 20 ms now takes %.0f s and ends in a denial, even for a good token.
Every second brings %d node requests, %d bad tokens and %d new logins, each of
which gives up after %.0f s. They stand in for a kube-apiserver whose own cache
has run out. Two copies of this run at once, one of them behind Breakwater.

`
