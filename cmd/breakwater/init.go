package main

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/breakwater/breakwater/cmd/breakwater/internal/apiserver"
	"github.com/breakwater/breakwater/cmd/breakwater/internal/distro"
	"github.com/breakwater/breakwater/cmd/breakwater/internal/setup"
	"github.com/breakwater/breakwater/config"
)

func newInitCommand() *cobra.Command {
	options, printConfig := setup.Options{Version: version}, false
	cmd := &cobra.Command{
		Use:   "init (--config FILE | --from-kubeconfig FILE --out DIR)",
		Short: "Set this node up from a config, or from how the webhook is called today",
		Long: `Write what this node needs to run a config: certificates, copies of the
credentials that it names, a manifest, and kube-apiserver's new settings. Then
print the next steps and the way back. It starts nothing and contacts nothing.

It writes only what differs, so run it again after each change. With no
--config, it starts from the config in --out, if any, and applies the flags.

Run it as root on each control-plane node: the files are used where they are
written. For a sidecar, run it anywhere; it writes a kustomize component.`,
		Example: `  breakwater init --config breakwater.yaml

  # Write a first config from the webhook's kubeconfig, and keep it for Git:
  breakwater init --from-kubeconfig /etc/kubernetes/authn-webhook.yaml \
    --out /etc/breakwater --state-dir /var/lib/breakwater
  breakwater init --out /etc/breakwater --print-config > breakwater.yaml`,
		Args: func(cmd *cobra.Command, args []string) error {
			if cmd.Flags().Changed("peer") { // --peer A B C
				return nil
			}
			return cobra.NoArgs(cmd, args)
		},
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			options.Peers = append(options.Peers, args...)
			return runInit(cmd, options, printConfig)
		},
	}
	cmd.AddCommand(newRefreshCommand())
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&options.Config, "config", "", "the config `FILE`, which is the same for every node")
	flags.StringVar(&options.Kubeconfig, "from-kubeconfig", "", "the webhook kubeconfig `FILE` that kube-apiserver uses today")
	flags.StringVar(&options.WebhookConfig, "from-webhook-config", "", "for admission, a `FILE` with the Validating- or MutatingWebhookConfiguration")
	flags.StringVar(&options.Dir, "out", "", "the `DIR` to write to (default with --config: "+setup.DefaultDir+")")
	flags.StringVar(&options.APIServer, "apiserver-manifest", "", "the `FILE` of kube-apiserver's flags, as for doctor (default: the distribution's usual one)")
	choiceVar(cmd, &options.Mode, "mode", "set the webhook's `MODE`: observe (a new one's) or enforce", config.ModeObserve, config.ModeEnforce)
	flags.StringVar(&options.Canary, "canary-token-file", "", "a `FILE` with a token that must always pass")
	choiceVar(cmd, &options.Kind, "kind", "the webhook's `KIND`: authentication (the default), authorization, admission, image-policy or audit", apiserver.Kinds()...)
	choiceVar(cmd, &options.Distribution, "distribution", "the `NAME` to write steps for: kubeadm, k3s, rke2, charmed or other (default: the one found, else kubeadm for a static pod, else other)", distro.Names()...)
	choiceVar(cmd, &options.Form, "form", "the `FORM` to run in: static-pod, systemd or sidecar (default: systemd for k3s and charmed, else static-pod)", setup.StaticPod, setup.Systemd, setup.Sidecar)
	flags.BoolVar(&options.Add, "add", false, "add a webhook, or peers, to the folder of an earlier run")
	flags.StringVar(&options.Name, "name", "", "the webhook's `NAME` (default: webhook, or with --add its kind)")
	flags.StringVar(&options.StateDir, "state-dir", "", "the `DIR` for saved allows and the admin socket (default: state under --out, or /var/lib/breakwater with --config and the default --out)")
	flags.TextVar(&options.Listen, "listen", netip.AddrPort{}, "the loopback `IP:PORT` for kube-apiserver (default "+setup.DefaultListen+")")
	flags.TextVar(&options.Admin, "admin-listen", netip.AddrPort{}, "the `IP:PORT` for probes and metrics; use the node's IP to scrape it from elsewhere (default "+setup.DefaultAdmin+")")
	flags.StringVar(&options.Image, "image", "", "the image of the static pod or sidecar (default "+setup.Image(version)+")")
	choiceVar(cmd, &options.DNSPolicy, "dns-policy", "the static pod's DNS `POLICY`: Default is the node's resolver, ClusterFirstWithHostNet the cluster's", "Default", "ClusterFirstWithHostNet")
	flags.StringVar(&options.User, "user", "", "the user that runs the systemd service (default "+setup.DefaultUser+")")
	flags.StringVar(&options.KubeconfigOwner, "kubeconfig-owner", "", "the `USER[:GROUP]` that kube-apiserver runs as, if it is not root")
	flags.Uint16Var(&options.WebhookPort, "webhook-port", 0, "for a sidecar, the `PORT` that the webhook's container listens on")
	flags.StringSliceVar(&options.Peers, "peer", nil, "share verdicts with the node at each `ADDRESS` (default port 9442); the list may include this one")
	flags.StringVar(&options.PeerKey, "peer-key", "", "the first node's key `FILE`; without it, a new key is made")
	flags.StringVar(&options.PeerAddress, "peer-address", "", "this node's `IP[:PORT]` for its peers (default: found from --peer)")
	flags.BoolVar(&options.NoAggregatedAPIs, "no-aggregated-apis", false, "no aggregated API server calls the admission webhook")
	flags.BoolVar(&printConfig, "print-config", false, "print the config without what belongs to this node, and write nothing")
	flags.BoolVar(&options.Force, "force", false, "go ahead where a refusal names this flag; the CA and the state are kept")
	cobra.CheckErr(errors.Join(cmd.MarkFlagDirname("out"), cmd.MarkFlagDirname("state-dir")))
	return cmd
}

// choiceVar adds a flag that takes one of some values, and completes them.
func choiceVar[T ~string](cmd *cobra.Command, target *T, flag, usage string, values ...T) {
	cmd.Flags().Func(flag, usage, func(value string) error {
		*target = T(value)
		if value != "" && !slices.Contains(values, *target) {
			return fmt.Errorf("it is not one of %q", values)
		}
		return nil
	})
	cobra.CheckErr(completeFrom(cmd, flag, values...))
}

func completeFrom[T ~string](cmd *cobra.Command, flag string, values ...T) error {
	var words []string
	for _, value := range values {
		words = append(words, string(value))
	}
	return cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp))
}

// refuseUnused names a flag that would be ignored.
func refuseUnused(cmd *cobra.Command, form setup.Form) error {
	unused := map[setup.Form][]string{
		setup.StaticPod: {"user", "webhook-port"},
		setup.Systemd:   {"image", "dns-policy", "webhook-port"},
		setup.Sidecar: {
			"state-dir", "listen", "admin-listen", "user", "dns-policy", "kubeconfig-owner", "distribution", "name",
			"peer", "add", "mode", "canary-token-file", "apiserver-manifest", "print-config", "no-aggregated-apis",
		},
	}[form]
	if i := slices.IndexFunc(unused, cmd.Flags().Changed); i >= 0 {
		return usageError{fmt.Errorf("--%s has no effect with --form %s", unused[i], form)}
	}
	return nil
}

func runInit(cmd *cobra.Command, options setup.Options, printConfig bool) error {
	if !cmd.Flags().Changed("out") {
		if options.Config == "" {
			return usageError{errors.New(`required flag(s) "out" not set`)}
		}
		options.Dir = setup.DefaultDir
	}
	plan, err := setup.New(options)
	if err != nil {
		return err
	}
	if err := refuseUnused(cmd, plan.Form); err != nil {
		return err
	}
	out := cmd.OutOrStdout()
	if printConfig {
		text, err := plan.Portable()
		if err == nil {
			_, err = out.Write(text)
		}
		return err
	}
	changed, err := plan.Write()
	if err != nil {
		return err
	}
	var report strings.Builder
	if len(changed) == 0 {
		report.WriteString("Nothing to change.\n")
	}
	for _, path := range changed {
		fmt.Fprintln(&report, "wrote", printable(path))
	}
	for _, notice := range plan.Notices {
		fmt.Fprintf(&report, "\n%s\n", notice)
	}
	if plan.NeedsSteps(changed) {
		fmt.Fprint(&report, "\n", plan.Steps())
	} else if len(changed) > 0 {
		report.WriteString("\nA running Breakwater takes this up within seconds; doctor says if a setting needs a restart.\n")
	}
	_, err = fmt.Fprint(out, report.String())
	return err
}

func newRefreshCommand() *cobra.Command {
	var dir, name, source string
	var force bool
	cmd := &cobra.Command{
		Use:   "refresh --out DIR",
		Short: "Bring init's copies of the webhooks' credentials up to date",
		Long: `Read each webhook's originals again (its kubeconfig, CA, tokens and client
certificate), and replace the copies that differ. A running Breakwater takes
them up within seconds. Its config is not touched. Files that init makes from
kube-apiserver's own are brought up to date too.

Run it as root after a renewal, or let breakwater-refresh.timer run it.`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if name != "" && source == "" {
			return usageError{errors.New("--name goes with --from-kubeconfig")}
		}
		folder, err := setup.Open(dir)
		if err == nil && source != "" {
			err = folder.SetSource(name, source)
		}
		if err != nil {
			return err
		}
		// It says nothing when all is up to date, since the timer runs it every minute.
		changed, err := folder.Refresh(force)
		for _, path := range changed {
			fmt.Fprintln(cmd.OutOrStdout(), "refreshed", printable(path))
		}
		return err
	}
	flags := cmd.Flags()
	flags.StringVar(&dir, "out", "", "the `DIR` that init wrote to")
	flags.StringVar(&source, "from-kubeconfig", "", "the original kubeconfig `FILE` from now on, if it has moved or init has no record of it")
	flags.StringVar(&name, "name", "", "the `NAME` of the webhook that --from-kubeconfig is for, if there are several")
	flags.BoolVar(&force, "force", false, "also replace a copy that was edited by hand")
	cobra.CheckErr(errors.Join(cmd.MarkFlagRequired("out"), cmd.MarkFlagDirname("out")))
	return cmd
}
