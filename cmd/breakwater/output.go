package main

import (
	"errors"
	"io"

	"github.com/spf13/cobra"

	"github.com/breakwater/breakwater/proxy/status"
)

func writeJSON[T any](w io.Writer, value T, indent string) error {
	_, err := w.Write(status.JSON(value, indent))
	return err
}

// outputFormat is the value of -o.
type outputFormat string

const (
	outputText outputFormat = "text"
	outputJSON outputFormat = "json"
)

func (f *outputFormat) String() string { return string(*f) }
func (f *outputFormat) Type() string   { return "FORMAT" }

func (f *outputFormat) Set(s string) error {
	if s != string(outputText) && s != string(outputJSON) {
		return errors.New("use text or json")
	}
	*f = outputFormat(s)
	return nil
}

func outputFlag(cmd *cobra.Command) *outputFormat {
	format := outputText
	cmd.Flags().VarP(&format, "output", "o", "text or json")
	cobra.CheckErr(completeFrom(cmd, "output", outputText, outputJSON))
	return &format
}
