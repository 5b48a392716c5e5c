package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/breakwater/breakwater/config"
	"github.com/breakwater/breakwater/proxy/memory"
	"github.com/breakwater/breakwater/proxy/server"
)

func newCheckCommand() *cobra.Command {
	var (
		file              string
		strict, skipFiles bool
	)
	cmd := &cobra.Command{
		Use:   "check --config FILE",
		Short: "Validate a config offline and print the settings in effect",
		Long: `Validate a config and the files it names, without using the network.

Standard output is a config with every default filled in, and ends with the
time for which a revoked token can keep working. Warnings go to standard error.
With -o json it is the problems and warnings, each with its line and key.`,
		Args: onlyFlags,
	}
	output := outputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		cfg, report := checkConfig(file, skipFiles)
		var err error
		if *output == outputJSON {
			err = writeJSON(cmd.OutOrStdout(), report, "  ")
		} else if report.Valid {
			err = printSettings(cmd, cfg, report)
		}
		switch {
		case err != nil:
			return err
		case !report.Valid:
			return report.Problems
		case strict && len(report.Warnings) > 0:
			return fmt.Errorf("%s is valid, but --strict allows no warning", file)
		}
		cmd.PrintErrln(file, "is valid")
		return nil
	}
	requireConfigFlag(cmd, &file)
	cmd.Flags().BoolVar(&strict, "strict", false, "exit 1 on a warning too")
	cmd.Flags().BoolVar(&skipFiles, "skip-files", false, "do not open the files that the config names, as in CI")
	return cmd
}

func newSchemaCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "schema",
		Short: "Print the config's JSON Schema, for editors and CI",
		Long: `Print the JSON Schema of the config, with each key's meaning and default.

A schema cannot compare one value with another, so run check as well.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return writeJSON(cmd.OutOrStdout(), config.Schema(), "  ")
		},
	}
}

// checkReport is the output of check -o json.
type checkReport struct {
	Valid       bool            `json:"valid"`
	Fingerprint string          `json:"fingerprint,omitempty"`
	Problems    config.Problems `json:"problems"`
	Warnings    config.Problems `json:"warnings"`
}

func checkConfig(file string, skipFiles bool) (*config.Config, checkReport) {
	report := checkReport{Problems: config.Problems{}, Warnings: config.Problems{}}
	source, err := config.Open(file)
	if err != nil {
		if !errors.As(err, &report.Problems) {
			report.Problems = config.Problems{{File: file, Message: printable(err.Error())}}
		}
		return nil, report
	}
	report.Fingerprint = source.Config.Fingerprint()
	report.Warnings = append(report.Warnings, source.Warnings...)
	if !skipFiles {
		warnings, err := server.Check(source.Config, memory.OfProcess())
		for _, warning := range warnings {
			if !slices.Contains(source.Config.Warnings, warning) {
				report.Warnings = append(report.Warnings, source.Locate(printable(warning)))
			}
		}
		for _, cause := range unjoin(err) {
			report.Problems = append(report.Problems, source.Locate(printable(strings.ReplaceAll(cause.Error(), "\n", "; "))))
		}
	}
	report.Valid = len(report.Problems) == 0
	return source.Config, report
}

// unjoin undoes errors.Join.
func unjoin(err error) []error {
	if err == nil {
		return nil
	}
	joined, ok := err.(interface{ Unwrap() []error }) // a join that is wrapped has one cause
	if !ok {
		return []error{err}
	}
	var causes []error
	for _, part := range joined.Unwrap() {
		causes = append(causes, unjoin(part)...)
	}
	return causes
}

func printSettings(cmd *cobra.Command, cfg *config.Config, report checkReport) error {
	settings, err := cfg.YAML()
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(cmd.OutOrStdout(), "%s\n%s", settings, revocationBounds(cfg.Webhooks))
	for _, warning := range report.Warnings {
		cmd.PrintErrln("warning:", printable(warning.String()))
	}
	cmd.PrintErrln("fingerprint:", report.Fingerprint)
	return err
}

func requireConfigFlag(cmd *cobra.Command, file *string) {
	cmd.Flags().StringVar(file, "config", "", "the config `FILE`")
	_ = cmd.MarkFlagRequired("config") // fails only for a flag that does not exist
}

// revocationBounds is YAML comments, so that the whole output still loads.
func revocationBounds(webhooks []config.Webhook) string {
	var b strings.Builder
	b.WriteString("# Revocation bound: how long Breakwater can go on allowing what the webhook no longer does.\n")
	for _, w := range webhooks {
		when := ""
		if w.Mode == config.ModeObserve {
			when = " (0s while it observes; once it enforces)"
		}
		tokens, access := w.Cache, w.Authorization
		fmt.Fprintf(&b, "#   %s%s\n", w.Name, when)
		fmt.Fprintf(&b, "#     tokens: %s = allowTTL %s + staleFor %s\n", tokens.AllowTTL+tokens.StaleFor, tokens.AllowTTL, tokens.StaleFor)
		fmt.Fprintf(&b, "#     access: %s = allowTTL %s + staleFor %s\n", access.AllowTTL+access.StaleFor, access.AllowTTL, access.StaleFor)
		if w.Deadline.Value > min(tokens.AllowTTL+tokens.StaleFor, access.AllowTTL+access.StaleFor) {
			fmt.Fprintf(&b, "#     but never under the deadline, %s, for which equal reviews share a call\n", w.Deadline.Value)
		}
	}
	b.WriteString(`# Add kube-apiserver's own cache: by default 2m10s for tokens and 5m for access.
# A kubelet remembers a token for 2m more, for calls to its own API.
# "breakwater doctor --apiserver-manifest FILE" gives the sum. Open watches outlive it.
`)
	return b.String()
}
