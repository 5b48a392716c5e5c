package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/breakwater/breakwater/test/worlds"
)

// report returns an error if a target is missed.
func (o options) report(played []outcome) error {
	if err := errors.Join(o.writeJSON(played), o.writePicture(played)); err != nil {
		return err
	}
	var misses []string
	if o.named {
		misses = o.reportNamed(played)
	} else {
		misses = o.reportDrawn(played)
	}
	if misses != nil {
		return errors.New("targets were missed:\n  " + strings.Join(misses, "\n  "))
	}
	return nil
}

func (o options) reportDrawn(played []outcome) (misses []string) {
	for _, p := range played {
		for i, s := range p.scores {
			none := p.scores[0]
			if i > 0 && (len(played) == 1 || o.harmed && (s.Harms(none) || s.KnownServed < s.Known || s.Denied > 0)) {
				fmt.Printf("seed %d, %s, %s: %.0f%% against %.0f%%, peak %d against %d, %d known lost, %d denied\n    %s\n", p.world.Seed, p.world.Name,
					o.contenders[i].name, s.Share(), none.Share(), s.Peak, none.Peak, s.Known-s.KnownServed, s.Denied, p.world.Story)
			}
		}
	}
	fmt.Printf("%-12s %-22s %s\n", "fault", "contender", worlds.Columns)
	for _, fault := range append(o.faults, "all") {
		for i, c := range o.contenders {
			if sum := tally(played, fault, i); sum.Worlds > 0 {
				fmt.Printf("%-12s %-22s %s\n", fault, c.name, sum.Row())
			}
		}
	}
	fmt.Printf("\nOver %d worlds:\n", len(played))
	for i, c := range o.contenders[1:] {
		fmt.Printf("%-22s %s\n", c.name, tally(played, "all", i+1).Standing())
	}
	return tally(played, "all", 1).Standing().Misses(worlds.Promised())
}

func tally(played []outcome, fault string, contender int) (sum worlds.Tally) {
	for _, p := range played {
		if fault == "all" || fault == p.world.Name {
			sum.Add(p.world, p.scores[contender], p.scores[0])
		}
	}
	return sum
}

func (o options) reportNamed(played []outcome) (misses []string) {
	fmt.Printf("%-30s %-22s %s\n", "world", "contender", worlds.Columns)
	for _, p := range played {
		for i, c := range o.contenders {
			fmt.Printf("%-30s %-22s %s\n", p.world.Name, c.name, tally(played, p.world.Name, i).Row())
			if i > 1 {
				for _, miss := range worlds.Misses(p.results[i], p.results[0]) {
					fmt.Println("    would miss:", miss)
				}
			}
		}
		for _, miss := range worlds.Misses(p.results[1], p.results[0]) {
			misses = append(misses, fmt.Sprintf("%s (%s): %s", p.world.Name, p.world.Story, miss))
		}
	}
	return misses
}

func (o options) writeJSON(played []outcome) error {
	if o.json == "" {
		return nil
	}
	var lines bytes.Buffer
	for _, p := range played {
		line := struct {
			Name   string                  `json:"name"`
			Seed   uint64                  `json:"seed"`
			Story  string                  `json:"story"`
			Harmed bool                    `json:"harmed"`
			Scores map[string]worlds.Score `json:"scores"`
		}{p.world.Name, p.world.Seed, p.world.Story, p.scores[1].Harms(p.scores[0]), map[string]worlds.Score{}}
		for i, c := range o.contenders {
			line.Scores[c.name] = p.scores[i]
		}
		if err := json.NewEncoder(&lines).Encode(line); err != nil {
			return err
		}
	}
	return os.WriteFile(o.json, lines.Bytes(), 0o644)
}

// printTrace shows what became of the good reviews that arrived in each second.
func printTrace(contender string, r worlds.Result) {
	type second struct {
		calls, served, failed int
		longest               time.Duration
	}
	var seconds []second
	at := func(moment time.Duration) *second {
		for len(seconds) <= int(moment.Seconds()) {
			seconds = append(seconds, second{})
		}
		return &seconds[int(moment.Seconds())]
	}
	for _, c := range r.Calls {
		at(c.At).calls++
	}
	for _, t := range r.Tries {
		s := at(t.At)
		switch {
		case t.Bad:
			continue
		case t.Served():
			s.served++
		default:
			s.failed++
		}
		s.longest = max(s.longest, t.Took)
	}
	fmt.Printf("%s, %s (trouble from %v to %v)\nsecond  calls served failed longest\n", r.World.Name, contender, r.World.Start, r.World.End)
	for i, s := range seconds {
		fmt.Printf("%6d %6d %6d %6d %7.2f\n", i, s.calls, s.served, s.failed, s.longest.Seconds())
	}
}
