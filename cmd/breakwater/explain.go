package main

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/breakwater/breakwater/config"
	"github.com/breakwater/breakwater/proxy/status"
)

func newExplainCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "explain --config FILE (--user NAME | --token-stdin)",
		Short: "Say why a user or a token is in or out, and until when",
		Long: `Say when a user or a token was last allowed, how long a stale allow would carry
them, and their last denial or failure. It asks the process on this host through
admin.socket. It changes nothing, and does not call the webhook.`,
		Args: onlyFlags,
	}
	format, subject := outputFlag(cmd), addSubjectFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := subject.prepare(cmd); err != nil {
			return err
		}
		known, err := askAbout[status.Explanation](cmd, subject)
		if err != nil {
			return err
		}
		if *format == outputJSON {
			return writeJSON(cmd.OutOrStdout(), known, "  ")
		}
		var s screen
		s.explanation(known, subject.tokenStdin)
		_, err = s.WriteTo(cmd.OutOrStdout())
		return err
	}
	return cmd
}

// explanation does not repeat the name that was asked for, in case it was a token.
func (s *screen) explanation(known status.Explanation, byToken bool) {
	for _, standing := range known.Webhooks {
		s.standing(standing)
	}
	unknown := "A token that was never allowed has no user name, so its denials and failures are not shown here. Try --token-stdin."
	if byToken {
		unknown = "If nothing is known, the token went to another node, was answered by kube-apiserver itself, or was forgotten in a flood."
	}
	s.say("", "This node knows of failures only since it started, %s ago. %s", distance(known.Started), unknown)
}

func (s *screen) standing(at status.Standing) {
	s.line("%s:", at.Webhook)
	s.sayIf(at.Refused, "  ", "OUT: a refuse rule in the config matches.")
	switch {
	case len(at.Allows) > 0:
		s.say("  ", "Last allowed at %s, as %s, with the groups [%s].", when(at.Allows[0].At), at.Allows[0].User, strings.Join(at.Allows[0].Groups, ", "))
	case !at.LastAllowed.IsZero():
		s.say("  ", "Last allowed at %s. That allow is no longer held, nor are its groups.", when(at.LastAllowed))
	default:
		s.say("  ", "No allow is known.")
	}
	switch end := at.CarriedUntil(); {
	case at.Mode == config.ModeObserve:
		s.say("  ", "In observe mode, no stale allow would carry them.")
	case end.After(time.Now()) && !at.Refused:
		s.say("  ", "If the webhook fails, a stale allow carries them until %s.", when(end))
	case len(at.Allows) > 0:
		s.say("  ", "No stale allow would carry them: %s.", cmp.Or(at.Allows[0].Withheld, "it has run out"))
	}
	s.sayIf(!at.PurgedAt.IsZero(), "  ", "Purged at %s.", when(at.PurgedAt))
	if last := at.Setback; last != nil {
		s.say("  ", "Last denial or failure: a %s at %s; %s.", last.Kind, when(last.At), last.Meaning())
	} else {
		s.say("  ", "No denial or failure is known.")
	}
	fmt.Fprintln(s)
}

func when(t time.Time) string {
	if t.After(time.Now()) {
		return fmt.Sprintf("%s (in %s)", t.Local().Format(time.DateTime), distance(t))
	}
	return fmt.Sprintf("%s (%s ago)", t.Local().Format(time.DateTime), distance(t))
}
