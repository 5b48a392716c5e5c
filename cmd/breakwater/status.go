package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/breakwater/breakwater/cmd/breakwater/internal/setup"
	"github.com/breakwater/breakwater/proxy/status"
)

const (
	statusTimeout = 5 * time.Second
	clearScreen   = "\x1b[H\x1b[2J"
)

// statusReport is /status with the diagnoses brought to the front.
type statusReport struct {
	Diagnoses []namedDiagnosis `json:"verdicts"`
	status.Page
}

type namedDiagnosis struct {
	Webhook string `json:"webhook"`
	status.Diagnosis
}

// view is how to print a report.
type view struct {
	format *outputFormat
	// details adds every table, and busiest only that of the busiest callers.
	details, busiest, watch bool
	interval                time.Duration
}

func newStatusCommand() *cobra.Command {
	var file, address, socket string
	cmd := &cobra.Command{
		Use:   "status [--config FILE]",
		Short: "Say what the running process sees, and where the trouble is",
		Long: `Say whether the trouble is the webhook, a flood of bad tokens or Breakwater's
own limits, and who would stay in if the webhook died now.
It needs neither kubectl nor a valid config, and with no flag it
asks ` + setup.DefaultAdmin + `. Only the admin socket, which --config or --socket
finds, tells who is sending the most reviews.

It exits 0 whenever the process answered, whatever the diagnosis.`,
		Args: onlyFlags,
	}
	how := view{format: outputFlag(cmd)}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := requirePositive("interval", how.interval); err != nil {
			return err
		}
		endpoints, err := statusEndpoints(cmd, file, address, socket)
		if err != nil {
			return err
		}
		if how.watch {
			return watchStatus(cmd, endpoints, how)
		}
		return showStatus(cmd.Context(), cmd.OutOrStdout(), endpoints, how)
	}
	flags := cmd.Flags()
	flags.StringVar(&file, "config", "", "the config `FILE` that names the admin address; it need not be valid")
	flags.StringVar(&address, "address", "", "the admin `HOST:PORT`, in place of the config's")
	flags.StringVar(&socket, "socket", "", "the admin socket's `PATH`, in place of the config's")
	flags.BoolVarP(&how.watch, "watch", "w", false, "repeat until interrupted; with -o json, one object a line")
	flags.BoolVar(&how.details, "details", false, "add the tables: conditions, calls, the cache, flows, the busiest callers and peers")
	flags.BoolVar(&how.busiest, "busiest", false, "list ten each of the busiest token families, users and paths")
	flags.DurationVar(&how.interval, "interval", 2*time.Second, "the pause between repeats")
	cmd.MarkFlagsMutuallyExclusive("address", "socket")
	return cmd
}

// statusEndpoints puts the socket first, since it can only be this config's
// process, and the address after it, since that needs no privilege.
func statusEndpoints(cmd *cobra.Command, file, address, socket string) ([]adminEndpoint, error) {
	switch {
	case socket != "":
		return []adminEndpoint{socketEndpoint(socket)}, nil
	case address != "":
		address = strings.TrimSuffix(strings.TrimPrefix(address, "http://"), "/")
		if _, _, err := net.SplitHostPort(address); err != nil {
			return nil, usageError{errors.New("--address takes HOST:PORT, such as " + setup.DefaultAdmin)}
		}
		return []adminEndpoint{tcpEndpoint(address)}, nil
	case file == "":
		return []adminEndpoint{tcpEndpoint(setup.DefaultAdmin)}, nil
	}
	admin, err := adminSettings(cmd, file)
	if err != nil {
		return nil, fmt.Errorf("%w; pass --address or --socket instead", err)
	}
	var endpoints []adminEndpoint
	if admin.Socket != "" {
		endpoints = append(endpoints, socketEndpoint(admin.Socket))
	}
	if !strings.HasSuffix(admin.Address, ":0") {
		endpoints = append(endpoints, tcpEndpoint(admin.Address))
	}
	if len(endpoints) == 0 {
		return nil, fmt.Errorf("%s leaves the admin port to chance; pass --address with the one in the \"serving\" log line", file)
	}
	return endpoints, nil
}

func fetchStatus(ctx context.Context, endpoints []adminEndpoint) (status.Page, error) {
	var failures []error
	for _, endpoint := range endpoints {
		ctx, cancel := context.WithTimeout(ctx, statusTimeout)
		page, err := callAdmin[status.Page](ctx, endpoint, http.MethodGet, "/status", nil)
		cancel()
		if err == nil && len(page.Webhooks) == 0 {
			err = endpoint.foreign()
		}
		if err == nil {
			return page, nil
		}
		failures = append(failures, err)
	}
	return status.Page{}, errors.Join(failures...)
}

func showStatus(ctx context.Context, out io.Writer, endpoints []adminEndpoint, how view) error {
	page, err := fetchStatus(ctx, endpoints)
	if err != nil {
		return err
	}
	if *how.format == outputText {
		var s screen
		s.status(page, how)
		_, err = s.WriteTo(out)
		return err
	}
	report := statusReport{Page: page}
	for _, w := range page.Webhooks {
		report.Diagnoses = append(report.Diagnoses, namedDiagnosis{w.Name, w.Diagnosis})
	}
	if how.watch {
		return writeJSON(out, report, "")
	}
	return writeJSON(out, report, "  ")
}

// watchStatus outlasts failures, so that it can be left running through a restart.
func watchStatus(cmd *cobra.Command, endpoints []adminEndpoint, how view) error {
	ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	before := "\n"
	if term.IsTerminal(int(os.Stdout.Fd())) {
		before = clearScreen
	}
	for {
		var frame bytes.Buffer
		if *how.format == outputText {
			fmt.Fprintf(&frame, "%sEvery %s, at %s\n", before, how.interval, time.Now().Format(time.TimeOnly))
		}
		failure := showStatus(ctx, &frame, endpoints, how)
		if ctx.Err() != nil {
			return nil
		}
		if _, err := frame.WriteTo(cmd.OutOrStdout()); err != nil {
			return err
		}
		if failure != nil {
			cmd.PrintErrln(failure)
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(how.interval):
		}
	}
}
