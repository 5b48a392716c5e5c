package main

import (
	"flag"
	"fmt"
	"slices"
	"strings"

	"github.com/breakwater/breakwater/breaker"
	"github.com/breakwater/breakwater/test/worlds"
)

type options struct {
	worlds []worlds.World
	named  bool
	// faults are the table's rows.
	faults []string
	// contenders begin with no proxy. The second is held to the targets.
	contenders []contender

	parallel      int
	harmed, trace bool
	json, svg     string
}

type contender struct {
	name string
	worlds.Contender
}

func parse(args []string) (o options, err error) {
	flags := flag.NewFlagSet("worlds", flag.ExitOnError)
	var (
		from    = flags.Uint64("from", 0, "the first seed")
		count   = flags.Uint64("n", 240, "how many seeds")
		draw    = flags.String("draw", string(worlds.Wide), "the faults to draw from: ten or wide")
		faults  = flags.String("faults", "", "play only the seeds with these faults, separated by commas")
		names   = flags.String("named", "", "play these named worlds and no drawn ones: names, patterns, all, or the sets "+worlds.Sets)
		without = flags.String("without", "", "also play with each of these rules of the gate left out, separated by commas; or each")
		ours    worlds.Contender
	)
	flags.Func("set", "a setting of the webhook, such as 'deadline: 3s'; may be repeated", appendTo(&ours.Settings.Webhook))
	flags.Func("set-upstream", "the same, under its upstream key", appendTo(&ours.Settings.Upstream))
	flags.BoolVar(&ours.Settings.Observe, "observe", false, "run Breakwater in observe mode")
	flags.IntVar(&o.parallel, "parallel", 1, "how many worlds to play at once")
	flags.BoolVar(&o.harmed, "harmed", false, "list the worlds that were harmed, or lost a known user, or had a good token denied")
	flags.BoolVar(&o.trace, "trace", false, "print each second of each world; best with -n 1")
	flags.StringVar(&o.json, "json", "", "write each world's scores to this `file`, one line each")
	flags.StringVar(&o.svg, "svg", "", "draw one mark for each world in this `file`")
	_ = flags.Parse(args) // It exits on an error.
	if flags.NArg() > 0 || o.parallel < 1 {
		return o, fmt.Errorf("takes flags only, and a -parallel of at least 1; see -h")
	}
	if o.contenders, err = contenders(ours, *without); err != nil {
		return o, err
	}
	if *names != "" {
		o.named = true
		o.worlds, err = worlds.Named(*names)
		return o, err
	}
	return o, o.draw(worlds.Draw(*draw), *faults, *from, *count)
}

func appendTo(list *[]string) func(string) error {
	return func(value string) error {
		*list = append(*list, value)
		return nil
	}
}

func (o *options) draw(draw worlds.Draw, faults string, from, count uint64) (err error) {
	if draw != worlds.Ten && draw != worlds.Wide {
		return fmt.Errorf("-draw is %q, and must be ten or wide", draw)
	}
	o.faults = draw.Faults()
	if faults != "" {
		if o.faults, err = choose("fault", faults, o.faults); err != nil {
			return err
		}
	}
	for i := range count {
		if w := draw.World(from + i); slices.Contains(o.faults, w.Name) {
			o.worlds = append(o.worlds, w)
		}
	}
	if o.worlds == nil {
		return fmt.Errorf("none of the %d seeds from %d has such a fault", count, from)
	}
	return nil
}

func contenders(ours worlds.Contender, without string) (all []contender, err error) {
	all = []contender{{"no proxy", worlds.Contender{NoProxy: true}}, {"breakwater", ours}}
	var rules []breaker.Rule
	switch without {
	case "":
	case "each":
		rules = worlds.Rules()
	default:
		rules, err = choose("rule", without, worlds.Rules())
	}
	for _, rule := range rules {
		ours.Without = rule
		all = append(all, contender{"without " + string(rule), ours})
	}
	return all, err
}

func choose[Name ~string](what, list string, known []Name) (chosen []Name, err error) {
	for word := range strings.SplitSeq(list, ",") {
		if !slices.Contains(known, Name(word)) {
			return nil, fmt.Errorf("no %s is called %q; there are %v", what, word, known)
		}
		chosen = append(chosen, Name(word))
	}
	return chosen, nil
}
