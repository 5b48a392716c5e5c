// Bench runs one suite of benchmarks on real sockets, with the real binary, on Linux.
// It prints a table for each row, and exits with 1 if Breakwater misses a target or
// a run is void. Other contenders are measured, not judged.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"syscall"
	"time"

	"github.com/breakwater/breakwater/test/bench/soak"
	"github.com/breakwater/breakwater/test/internal/score"
)

// suite is what one make target runs.
type suite struct {
	name, title string
	// rows and quickRows are the defaults of -rows.
	rows, quickRows string
	run             func(context.Context, *bench) error
}

func suites() []suite {
	return []suite{
		{"incident", "The incident, through a real kube-apiserver and 13 gunicorn workers", "incident", "incident", incidentStage().play},
		{"faults", "An ordinary day, through a real kube-apiserver", "ordinary", "ordinary", faultsStage().play},
		{"cost", "The cost of a review", "all", "plain,tls", eachRow(costRows)},
		{"memory", "One memory budget", "all", "objects-*,users,save", eachRow(memoryRows)},
		{"peers", "Peers", "all", "group", eachRow(peerRows)},
		{"soak", "Mixed load, faults and reloads", "all", "all", eachRow(soakRows)},
	}
}

func soakRows(b *bench) []row {
	return []row{{"soak", fmt.Sprintf("%v of mixed load, faults and reloads", b.length), func(r *rig, s *score.Scenario) error {
		return soak.Run(r.ctx, os.Stderr, b.length, b.rate, s)
	}}}
}

// bench is one run of the program.
type bench struct {
	options
	scenarios []*score.Scenario
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	o, err := parse(ctx, os.Args[1:])
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(2)
	}
	err = (&bench{options: o}).run(ctx)
	stop()
	if err != nil {
		fmt.Fprintf(os.Stderr, "\nFAIL\n%v\n", err)
		os.Exit(1)
	}
}

func (b *bench) run(ctx context.Context) (err error) {
	if b.from != nil {
		err = b.readSaved()
	} else {
		began := time.Now()
		fmt.Printf("%s. %d CPUs, shared by the proxy, the load and the webhook.\n", b.suite.title, runtime.NumCPU())
		err = b.suite.run(ctx, b)
		fmt.Printf("\nIt took %v.\n", time.Since(began).Round(time.Second))
	}
	// What was measured before a failure is still worth having.
	if b.json != "" && b.scenarios != nil {
		data, encodeErr := json.MarshalIndent(b.scenarios, "", "  ")
		err = errors.Join(err, encodeErr, os.WriteFile(b.json, data, 0o644))
	}
	if b.chart != "" && err == nil {
		err = os.WriteFile(b.chart, score.Chart(b.suite.title, "Shorter bars are better.", b.scenarios), 0o644)
	}
	for _, s := range b.scenarios {
		err = errors.Join(err, s.Misses())
	}
	return err
}

func (b *bench) report(s *score.Scenario) {
	s.Print(os.Stdout)
	b.scenarios = append(b.scenarios, s)
}

// readSaved lets a later file's row take the place of an earlier one's.
func (b *bench) readSaved() error {
	var all []*score.Scenario
	for _, file := range b.from {
		data, err := os.ReadFile(file)
		if err != nil {
			return err
		}
		var saved []*score.Scenario
		if err := json.Unmarshal(data, &saved); err != nil {
			return fmt.Errorf("%s is not the output of -json: %w", file, err)
		}
		for _, s := range saved {
			if i := slices.IndexFunc(all, func(earlier *score.Scenario) bool { return earlier.Name == s.Name }); i >= 0 {
				all[i] = s
			} else {
				all = append(all, s)
			}
		}
	}
	for _, s := range all {
		b.report(s)
	}
	return nil
}
