package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/breakwater/breakwater/test/internal/contender"
)

type options struct {
	suite      suite
	rows       string
	list       bool
	contenders []contender.Contender

	rounds    int
	round     time.Duration
	badTokens int
	length    time.Duration
	rate      int

	json, chart string
	from        []string
}

func parse(ctx context.Context, args []string) (o options, err error) {
	i := slices.IndexFunc(suites(), func(s suite) bool { return len(args) > 0 && s.name == args[0] })
	if i < 0 {
		return o, errors.New("the first argument must be incident, faults, cost, memory, peers or soak")
	}
	o.suite = suites()[i]
	flags := flag.NewFlagSet(o.suite.name, flag.ExitOnError)
	var (
		quick   = flags.Bool("quick", false, "run only the rows "+o.suite.quickRows+", and only the rivals that a target needs")
		names   = flags.String("contenders", "", fmt.Sprint("a list from ", contender.All(), " (default: each that suits the row)"))
		against = flags.String("against", "", "a list of other builds of Breakwater to compare: git commits, or paths of binaries")
		from    = flags.String("from", "", "run nothing, and report on this list of -json files; a later row replaces an earlier one")
	)
	flags.StringVar(&o.rows, "rows", "", "a list of rows, or of patterns such as 'burst-*' (default "+o.suite.rows+")")
	flags.BoolVar(&o.list, "list", false, "list the chosen rows, and run nothing")
	flags.StringVar(&o.json, "json", "", "write the results to this `file`")
	flags.StringVar(&o.chart, "chart", "", "draw the main figures in this SVG `file`")
	flags.IntVar(&o.rounds, "rounds", 9, "cost and peers: the turns that each contender takes; the median is reported")
	flags.DurationVar(&o.round, "round", time.Second, "cost and peers: the length of a turn")
	flags.IntVar(&o.badTokens, "bad-tokens", 1_000_000, "cost and peers: the size of a flood")
	flags.DurationVar(&o.length, "length", 10*time.Minute, "soak: how long the load lasts")
	flags.IntVar(&o.rate, "rate", 300, "soak: reviews a second, at most")
	_ = flags.Parse(args[1:]) // It exits on an error.
	if flags.NArg() > 0 || o.rounds < 1 || o.round < 100*time.Millisecond || o.badTokens < 1 {
		return o, errors.New("a suite takes only flags, with counts above zero and a -round of 100ms or more; see -h")
	}
	if *quick {
		o.rows, *names = cmp.Or(o.rows, o.suite.quickRows), cmp.Or(*names, string(contender.Breakwater))
	}
	o.rows, o.from = cmp.Or(o.rows, o.suite.rows), words(*from)
	o.contenders, err = chooseContenders(ctx, words(*names), words(*against))
	return o, err
}

func words(list string) []string {
	if list == "" {
		return nil
	}
	return strings.Split(list, ",")
}

func chooseContenders(ctx context.Context, names, builds []string) (chosen []contender.Contender, err error) {
	for _, name := range names {
		if !slices.Contains(contender.All(), contender.Name(name)) {
			return nil, fmt.Errorf("%q is not one of %v", name, contender.All())
		}
	}
	for _, name := range contender.All() {
		if names == nil || slices.Contains(names, string(name)) {
			chosen = append(chosen, contender.Contender{Name: name})
		}
	}
	for _, build := range builds {
		other, err := contender.OtherBuild(ctx, build)
		if err != nil {
			return nil, err
		}
		if slices.ContainsFunc(chosen, func(c contender.Contender) bool { return c.Title() == other.Title() }) {
			return nil, fmt.Errorf("two contenders would both be called %s; rename one", other.Title())
		}
		chosen = append(chosen, other)
	}
	return chosen, nil
}

// among returns the chosen contenders that have one of the names.
func (o options) among(names ...contender.Name) []contender.Contender {
	return slices.DeleteFunc(slices.Clone(o.contenders), func(c contender.Contender) bool { return !slices.Contains(names, c.Name) })
}
