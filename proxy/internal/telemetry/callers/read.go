package callers

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/breakwater/breakwater/proxy/internal/pipeline/family"
	"github.com/breakwater/breakwater/proxy/status"
)

const (
	// maxListed is the length of each list in Busiest.
	maxListed = 10
	// minAsked is how many of a family's reviews must have gone badly before a rule is offered.
	minAsked = 3
	// allowMemory is how long an allow shows that the webhook can give one. It
	// covers our cache and kube-apiserver's, behind which users can be busy unseen.
	allowMemory = 5 * time.Minute
)

// Evidence is what the log knows that names nobody.
type Evidence struct {
	// Proven is the recent reviews of the families that have passed, and Unproven of the rest.
	Proven, Unproven status.Tally
	// AlwaysNew counts the users whose tokens are each used once.
	AlwaysNew int
	Streak    Streak
	// Allowing means that the webhook has lately allowed a token.
	Allowing bool
	// FailingSince is when tokens last began to go without a verdict, or zero.
	FailingSince time.Time
	// Overturned counts the tokens that were lately denied, and then allowed.
	Overturned int
	// FailingSources and FailingPaths are set when so few tokens or users, or
	// paths, account for every recent failure while others are answered.
	FailingSources, FailingPaths int
	Logins                       Logins
}

// Evidence reads the log.
func (l *Log) Evidence() Evidence {
	now := time.Now()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.age(now)
	e := Evidence{
		Streak: l.streak.Streak, Allowing: l.allowing(now), Logins: l.logins,
		FailingSince: l.streak.firstFailure, Overturned: l.streak.overturnedLately(now),
		FailingSources: l.sources.blamed(now), FailingPaths: l.services.blamed(now),
	}
	// The rest is families too small to keep a row, as made-up ones are.
	e.Unproven = l.families.rest.sum()
	for i := range l.families.rows {
		if r := &l.families.rows[i]; l.tracker.History(r.key).Passed {
			e.Proven.Add(r.counts.sum())
		} else {
			e.Unproven.Add(r.counts.sum())
		}
	}
	for _, n := range l.newTokens.Values() {
		if n >= repeats {
			e.AlwaysNew++
		}
	}
	return e
}

func (l *Log) allowing(now time.Time) bool { return now.Sub(l.streak.LastAllow) < allowMemory }

// Busiest reads the log. It offers rules only if the webhook is sound, since one
// in trouble fails good tokens too.
func (l *Log) Busiest(sound bool) status.Busiest {
	now := time.Now()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.age(now)
	return status.Busiest{
		Seconds:  min(now.Sub(l.began), now.Sub(l.spanBegan)+(spans-1)*span).Seconds(),
		Families: top(l.familyRows(sound && l.allowing(now))), Users: top(named(&l.users)), Paths: top(named(&l.paths)),
	}
}

// familyRows merges the families that can only be shown by their shape.
func (l *Log) familyRows(withRules bool) (rows []status.Caller) {
	for i := range l.families.rows {
		r := &l.families.rows[i]
		by, name, exact := r.name.Show()
		shown := status.Caller{By: by, Name: name, Tally: r.counts.sum()}
		if exact && typable(name) && r.name.Tokens() >= family.Many && shown.Denied+shown.Failed >= minAsked && shown.Refused == 0 &&
			withRules && !l.tracker.History(r.key).Passed {
			shown.Refuse = fmt.Sprintf("{%s: %+q}", by, name)
		}
		if same := slices.IndexFunc(rows, func(r status.Caller) bool { return r.By == by && r.Name == name }); same >= 0 {
			rows[same].Add(shown.Tally)
		} else {
			rows = append(rows, shown)
		}
	}
	return rows
}

// typable reports whether a config would accept the text in a rule.
func typable(text string) bool {
	return text == strings.TrimSpace(text) && !strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) })
}

func named(t *table[uint64, string]) (rows []status.Caller) {
	for i := range t.rows {
		rows = append(rows, status.Caller{Name: t.rows[i].name, Tally: t.rows[i].counts.sum()})
	}
	return rows
}

func top(rows []status.Caller) []status.Caller {
	slices.SortFunc(rows, func(a, b status.Caller) int {
		return cmp.Or(cmp.Compare(b.Total(), a.Total()), cmp.Compare(a.Name, b.Name))
	})
	return append([]status.Caller{}, rows[:min(len(rows), maxListed)]...)
}
