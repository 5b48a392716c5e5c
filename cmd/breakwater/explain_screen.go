package main

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/breakwater/breakwater/config"
	"github.com/breakwater/breakwater/proxy/review"
	"github.com/breakwater/breakwater/proxy/status"
)

// renderExplanation does not repeat the name that was asked for, in case it was a token.
func renderExplanation(known status.Explanation, byToken bool, now time.Time) string {
	var b strings.Builder
	for _, s := range known.Webhooks {
		fmt.Fprintf(&b, "%s:\n", printable(s.Webhook))
		for _, sentence := range sentencesOf(s, now) {
			writeWrapped(&b, "  ", sentence)
		}
	}
	unknown := "A token that was never allowed has no user name, so its denials and failures are not shown here. Try --token-stdin."
	if byToken {
		unknown = "If nothing is known, the token went to another node, was answered by kube-apiserver itself, or was forgotten in a flood."
	}
	fmt.Fprintln(&b)
	writeWrapped(&b, "", fmt.Sprintf("This node knows of failures only since it started, %s ago. %s", age(now, known.Started), unknown))
	return b.String()
}

func sentencesOf(s status.Standing, now time.Time) (sentences []string) {
	when := func(t time.Time) string {
		if t.After(now) {
			return fmt.Sprintf("%s (in %s)", t.Local().Format(time.DateTime), age(t, now))
		}
		return fmt.Sprintf("%s (%s ago)", t.Local().Format(time.DateTime), age(now, t))
	}
	say := func(format string, args ...any) { sentences = append(sentences, fmt.Sprintf(format, args...)) }
	if s.Refused {
		say("OUT: a refuse rule in the config matches.")
	}
	switch {
	case len(s.Allows) > 0:
		say("Last allowed at %s, as %s, with the groups [%s].", when(s.Allows[0].At), s.Allows[0].User, strings.Join(s.Allows[0].Groups, ", "))
	case !s.LastAllowed.IsZero():
		say("Last allowed at %s. That allow is no longer held, nor are its groups.", when(s.LastAllowed))
	default:
		say("No allow is known.")
	}
	switch end := s.CarriedUntil(); {
	case s.Mode == config.ModeObserve:
		say("In observe mode, no stale allow would carry them.")
	case end.After(now) && !s.Refused:
		say("If the webhook fails, a stale allow carries them until %s.", when(end))
	case len(s.Allows) > 0:
		say("No stale allow would carry them: %s.", cmp.Or(s.Allows[0].Withheld, "it has run out"))
	}
	if s.DeniedUntil.After(now) {
		say("A denial is cached until %s.", when(s.DeniedUntil))
	}
	if !s.PurgedAt.IsZero() {
		say("Purged at %s.", when(s.PurgedAt))
	}
	switch last := s.Setback; {
	case last == nil:
		say("No denial or failure is known.")
	case last.Kind.Is(review.AccessReview):
		say("Last denial or failure: an access review at %s; %s.", when(last.At), last.Meaning())
	default:
		say("Last denial or failure: a token review at %s; %s.", when(last.At), last.Meaning())
	}
	return sentences
}
