package main

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/breakwater/breakwater/cmd/breakwater/internal/apiserver"
	"github.com/breakwater/breakwater/cmd/breakwater/internal/doctor"
	"github.com/breakwater/breakwater/config"
	"github.com/breakwater/breakwater/proxy/review"
	"github.com/breakwater/breakwater/proxy/status"
)

func newDoctorCommand() *cobra.Command {
	var (
		file               string
		options            doctor.Options
		tokenStdin, strict bool
	)
	cmd := &cobra.Command{
		Use:   "doctor --config FILE",
		Short: "Try the real webhook stage by stage and say what to fix",
		Long: `Try each webhook, and each of its replicas, stage by stage (DNS, TCP, TLS, then
trial reviews) and say what to fix. Breakwater need not be running. The few
calls go straight to the webhook, one at a time, outside maxConcurrent.

It exits 0 if no check failed, 1 if one did, and 2 on a mistake in the command.`,
		Example: `  breakwater doctor --config breakwater.yaml --token-stdin < token.txt
  breakwater doctor --config breakwater.yaml \
    --apiserver-manifest /etc/kubernetes/manifests/kube-apiserver.yaml`,
		Args: onlyFlags,
	}
	format := outputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		cfg, err := config.Load(file)
		if err != nil {
			return err
		}
		if err := validateDoctor(cfg, options, tokenStdin); err != nil {
			return usageError{err}
		}
		if tokenStdin {
			token, err := readToken(cmd)
			if err != nil {
				return err
			}
			options.GoodToken = new(review.NewToken(token))
		}
		options.Status = func() (status.Page, error) {
			endpoints, err := statusEndpoints(cmd, file, "", "")
			if err != nil {
				return status.Page{}, err
			}
			return fetchStatus(cmd.Context(), endpoints)
		}
		var findings []doctor.Finding
		doctor.Run(cmd.Context(), cfg, options, func(f doctor.Finding) {
			if *format == outputText { // as it comes, since a sick webhook makes each step slow
				writeFinding(cmd.OutOrStdout(), f, findings)
			}
			findings = append(findings, f)
		})
		return concludeDoctor(cmd.OutOrStdout(), *format, findings, strict)
	}
	requireConfigFlag(cmd, &file)
	flags := cmd.Flags()
	flags.BoolVar(&tokenStdin, "token-stdin", false, "also try the token on standard input, which should be allowed")
	flags.StringVar(&options.APIServer, "apiserver-manifest", "", "also check kube-apiserver, from the `FILE` of its flags: a Pod, a kubeadm, k3s or RKE2 config, a unit, a snap's args or /proc/PID")
	flags.StringVar(&options.Patches, "kubeadm-patches", "", "also check kube-apiserver as kubeadm makes it with the patches in `DIR`; give its config as --apiserver-manifest")
	flags.StringArrayVar(&options.WebhookConfigs, "webhook-config", nil, "also check the Validating- or MutatingWebhookConfigurations in `FILE`; may be repeated")
	flags.StringVar(&options.Manifest, "breakwater-manifest", "", "the pod or unit `FILE` that runs Breakwater, or none (default: the one installed, else the running process, else init's)")
	flags.StringVar(&options.Webhook, "webhook", "", "try only the webhook with this `NAME`")
	flags.Func("review", "the `KIND` to send: token, access, admission, image, audit or none (default: what the webhook is known to get, else token)", func(name string) error {
		for _, kind := range append(apiserver.Kinds(), doctor.NoReview, "") {
			if kind.Review() == name {
				options.Kind = kind
				return nil
			}
		}
		return errors.New("--review takes admission, image, audit, token, access or none")
	})
	flags.StringVar(&options.Path, "path", "", "the `PATH` that kube-apiserver calls, for a webhook that serves several")
	flags.DurationVar(&options.Timeout, "timeout", 20*time.Second, "the longest wait for each step")
	flags.BoolVar(&strict, "strict", false, "exit 1 on a warning too")
	return cmd
}

func validateDoctor(cfg *config.Config, options doctor.Options, tokenStdin bool) error {
	var names []string
	for _, w := range cfg.Webhooks {
		names = append(names, w.Name)
	}
	switch {
	case options.Patches != "" && options.APIServer == "":
		return errors.New("--kubeadm-patches needs kubeadm's config, as --apiserver-manifest")
	case options.Path != "" && !strings.HasPrefix(options.Path, "/"):
		return errors.New("--path must start with /")
	case options.Webhook != "" && !slices.Contains(names, options.Webhook):
		return fmt.Errorf("--webhook names none of the config's: %s", strings.Join(names, ", "))
	case tokenStdin && options.Webhook == "" && len(names) > 1:
		return fmt.Errorf("a token must go only to its own webhook; add --webhook with one of: %s", strings.Join(names, ", "))
	case tokenStdin && options.Kind != "" && options.Kind != apiserver.Authentication:
		return errors.New("--token-stdin needs --review token")
	}
	return requirePositive("timeout", options.Timeout)
}

func writeFinding(out io.Writer, f doctor.Finding, earlier []doctor.Finding) {
	if len(earlier) == 0 || earlier[len(earlier)-1].Subject != f.Subject {
		fmt.Fprintln(out, f.Subject)
	}
	result := string(f.Result)
	if f.Result == doctor.Fail || f.Result == doctor.Warn {
		result = strings.ToUpper(result)
	}
	label := fmt.Sprintf("  %-4s  %-10s  ", result, f.Check)
	writeWrapped(out, label, f.Message)
	if f.Remedy != "" {
		writeWrapped(out, strings.Repeat(" ", len(label))+"-> ", f.Remedy)
	}
}

func concludeDoctor(out io.Writer, format outputFormat, findings []doctor.Finding, strict bool) (err error) {
	tally := map[doctor.Result]int{}
	for _, f := range findings {
		tally[f.Result]++
	}
	passed := tally[doctor.Fail] == 0 && (!strict || tally[doctor.Warn] == 0)
	summary := status.Count(tally[doctor.Fail], "failure") + ", " + status.Count(tally[doctor.Warn], "warning")
	if format == outputJSON {
		err = writeJSON(out, struct {
			Passed   bool             `json:"passed"`
			Findings []doctor.Finding `json:"findings"`
		}{passed, findings}, "  ")
	} else if passed {
		fmt.Fprintln(out, "Passed: "+summary)
	}
	if !passed {
		return errors.New("Failed: " + summary)
	}
	return err
}
