package main

import (
	"github.com/spf13/cobra"

	"github.com/breakwater/breakwater/config"
)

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
