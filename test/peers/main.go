// Peers measures what it costs to remember many users, on Linux: five instances
// that share 50,000 of them and, on request, one that saves and loads very large identities.
// It exits with 1 on a missed target.
package main

import (
	"context"
	"errors"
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
	"github.com/breakwater/breakwater/test/internal/score"
)

var (
	catchUp   = score.Measure{Key: "catchUp", Label: "A new instance holds every user after", Unit: score.Seconds}
	settled   = score.Measure{Key: "settled", Label: "The last record between any two is sent after", Unit: score.Seconds}
	peak      = score.Measure{Key: "peak", Label: "Peak memory of the largest instance", Unit: score.MiB}
	hitCost   = score.Measure{Key: "hitCost", Label: "CPU for a hit, as a multiple of an instance's with no peers", Unit: score.Ratio}
	denied    = score.Measure{Key: "denied", Label: "Bad tokens that the webhook denied"}
	records   = score.Measure{Key: "records", Label: "Allows, denials and purges sent to peers"}
	traffic   = score.Measure{Key: "traffic", Label: "Bytes a second sent to peers, as a multiple of an idle instance's", Unit: score.Ratio}
	stateSize = score.Measure{Key: "stateSize", Label: "State file", Unit: score.MiB}
	saving    = score.Measure{Key: "saving", Label: "Peak memory, with saving", Unit: score.MiB}
	loading   = score.Measure{Key: "loading", Label: "Peak memory after a restart, with saving", Unit: score.MiB}
)

type scenario struct {
	score.Scenario
	run func(*rig) (score.Figures, error)
}

func scenarios(badTokens int) []scenario {
	return []scenario{
		{score.Scenario{
			Name: "group", Story: fmt.Sprintf("%d instances share %d users", instances, users),
			Targets: []score.Target{score.Under(catchUp, 10), score.Under(peak, 200), score.AtMost(hitCost, 1.05)},
		}, (*rig).share},
		{score.Scenario{
			Name: "junk", Story: fmt.Sprintf("%d different bad tokens at one of %d instances; the webhook fails after the first 5%%", badTokens, instances),
			Targets: []score.Target{score.AtMost(records, 0), score.Under(traffic, 1.5)},
		}, func(r *rig) (score.Figures, error) { return r.junk(badTokens) }},
		{score.Scenario{
			Name: "state", Story: fmt.Sprintf("one instance saves and loads %d users with %d groups each", largeUsers, largeGroups),
			Targets: []score.Target{score.Under(saving, 256), score.Under(loading, 256)},
		}, (*rig).largeState},
	}
}

func main() {
	chosen := flag.String("scenarios", "group,junk", "a `list` from group, junk and state")
	badTokens := flag.Int("bad-tokens", 1_000_000, "the size of the flood in the junk scenario")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, scenarios(*badTokens), strings.Split(*chosen, ","))
	stop()
	if err != nil {
		fmt.Fprintf(os.Stderr, "\nFAIL\n%v\n", err)
		os.Exit(1)
	}
}

// run prints each scenario's table as it ends.
func run(ctx context.Context, all []scenario, names []string) (misses error) {
	fmt.Printf("%d CPUs, shared by the instances, the load and the webhook.\n", runtime.NumCPU())
	for _, name := range names {
		i := slices.IndexFunc(all, func(s scenario) bool { return s.Name == name })
		if i < 0 {
			return fmt.Errorf("there is no scenario %q; see -h", name)
		}
		result, began := score.Result{Scenario: name, Contender: contender.Breakwater}, time.Now()
		r, err := newRig(ctx)
		if err == nil {
			result.Figures, err = all[i].run(r)
			r.close()
		}
		if err != nil {
			result.Error = err.Error()
		}
		board := score.Board{
			Measures:  []score.Measure{catchUp, settled, peak, hitCost, denied, records, traffic, stateSize, saving, loading},
			Scenarios: []score.Scenario{all[i].Scenario}, Results: []score.Result{result},
		}
		board.Print(os.Stdout)
		fmt.Printf("  It took %s.\n", time.Since(began).Round(time.Second))
		misses = errors.Join(misses, board.Misses())
	}
	return errors.Join(ctx.Err(), misses)
}
