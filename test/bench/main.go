// Bench measures Breakwater's CPU, memory and latency beside nginx and HAProxy,
// on Linux. It reports each target as met or missed, and fails only when a run
// was not the work it claims to be: a wrong reply, or a hit that was a miss.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/breakwater/breakwater/test/internal/contender"
)

// bench holds the flags, and what every measure shares.
type bench struct {
	contenders contender.Names
	rounds     int
	round      time.Duration
	badTokens  int
	webhook    *webhook
}

type measure struct {
	name  string
	title string
	take  func(*bench, context.Context) ([]row, error)
}

func measures() []measure {
	return []measure{
		{"hit", "CPU for a repeated review, plain HTTP/1.1", (*bench).hit},
		{"miss", "CPU for a new review, plain HTTP/1.1", (*bench).miss},
		{"tls", "CPU with TLS and one HTTP/2 connection, as kube-apiserver calls", (*bench).overTLS},
		{"latency", "Latency of one review at a time, plain HTTP/1.1", (*bench).latency},
		{"scale", "Ten times the users", (*bench).scale},
		{"memory", "Resident memory", (*bench).memory},
		{"headers", "Peak memory beside 2,000 clients with large unfinished headers", (*bench).headers},
	}
}

func main() {
	b := &bench{contenders: contender.Names{contender.Nginx, contender.HAProxy, contender.Breakwater}}
	chosen := measures()
	flag.Func("measures", "a `list` of "+measureNames()+" (default all)", func(list string) (err error) {
		chosen, err = chooseMeasures(list)
		return err
	})
	flag.Var(&b.contenders, "contenders", "a `list` of nginx,haproxy,breakwater")
	flag.IntVar(&b.rounds, "rounds", 5, "turns that each contender takes; the median is reported")
	flag.DurationVar(&b.round, "round", time.Second, "the length of a turn")
	flag.IntVar(&b.badTokens, "bad-tokens", statedBadTokens, "the size of the flood in the memory measure")
	flag.Parse()
	b.contenders = slices.DeleteFunc(b.contenders, func(n contender.Name) bool { return n == contender.None })
	if flag.NArg() > 0 || len(b.contenders) == 0 || b.rounds < 1 || b.round < 100*time.Millisecond || b.badTokens < 1 {
		fmt.Fprintln(os.Stderr, "bench takes only flags, and needs a proxy, a round of 100ms or more, and counts above zero; see -h")
		os.Exit(2)
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := b.run(ctx, chosen)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func (b *bench) run(ctx context.Context, chosen []measure) (err error) {
	if runtime.GOOS != "linux" {
		return fmt.Errorf("CPU and memory are read from Linux's /proc, and this is %s", runtime.GOOS)
	}
	if b.webhook, err = startWebhook(); err != nil {
		return err
	}
	defer b.webhook.stop()

	fmt.Printf("%d CPUs (%s), shared by the proxy, the load and the webhook.\n", runtime.NumCPU(), cpuModel())
	fmt.Printf("Reviews of %d bytes, %d at once. Median (least-most) of %d alternating turns of %v.\n", reviewSize, lanes, b.rounds, b.round)
	for _, m := range chosen {
		fmt.Printf("\n%s: %s\n", m.name, m.title)
		rows, err := m.take(b, ctx)
		if err != nil {
			return fmt.Errorf("%s: %w", m.name, err)
		}
		printTable(os.Stdout, b.contenders, rows)
	}
	return nil
}

func measureNames() string {
	var names []string
	for _, m := range measures() {
		names = append(names, m.name)
	}
	return strings.Join(names, ",")
}

func chooseMeasures(list string) ([]measure, error) {
	all := measures()
	var chosen []measure
	for name := range strings.SplitSeq(list, ",") {
		i := slices.IndexFunc(all, func(m measure) bool { return m.name == name })
		if i < 0 {
			return nil, fmt.Errorf("%q is not one of %s", name, measureNames())
		}
		chosen = append(chosen, all[i])
	}
	return chosen, nil
}
