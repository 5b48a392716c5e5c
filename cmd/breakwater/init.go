package main

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/spf13/cobra"

	"github.com/breakwater/breakwater/cmd/breakwater/internal/setup"
)

func newInitCommand() *cobra.Command {
	var options setup.Options
	cmd := &cobra.Command{
		Use:   "init --from-kubeconfig FILE --out DIR",
		Short: "Write everything a rollout needs, from how the webhook is called today",
		Long: `Write a config in observe mode, a private CA with serving and client
certificates, kube-apiserver's new settings, and a manifest. Then print the
next steps and the way back. It starts nothing and contacts nothing.

Run it as root on each control-plane node: the files are used where they are
written. For a sidecar, run it anywhere; it writes a kustomize component.`,
		Example: `  breakwater init --from-kubeconfig /etc/kubernetes/authn-webhook.yaml \
    --out /etc/breakwater --state-dir /var/lib/breakwater

  # Later, a second webhook beside the first:
  breakwater init --add --kind authorization \
    --from-kubeconfig /etc/kubernetes/authz-webhook.yaml --out /etc/breakwater`,
		Args: func(cmd *cobra.Command, args []string) error {
			if cmd.Flags().Changed("peer") { // --peer A B C
				return nil
			}
			return cobra.NoArgs(cmd, args)
		},
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			options.Peers = append(options.Peers, args...)
			return runInit(cmd, options)
		},
	}
	cmd.AddCommand(newRefreshCommand())
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&options.Kubeconfig, "from-kubeconfig", "", "the webhook kubeconfig `FILE` that kube-apiserver uses today")
	flags.StringVar(&options.WebhookConfig, "from-webhook-config", "", "for admission, a `FILE` with the Validating- or MutatingWebhookConfiguration")
	flags.StringVar(&options.Dir, "out", "", "the `DIR` to write to")
	flags.StringVar((*string)(&options.Kind), "kind", "", "the webhook's `KIND`: authentication (the default), authorization, admission, image-policy or audit")
	flags.StringVar((*string)(&options.Distribution), "distribution", "", "the `NAME` to write steps for: kubeadm, k3s, rke2, charmed or other (default: kubeadm for a static pod, else other)")
	flags.StringVar((*string)(&options.Form), "form", "", "the `FORM` to run in: static-pod, systemd or sidecar (default: systemd for k3s and charmed, else static-pod)")
	flags.BoolVar(&options.Add, "add", false, "add a webhook, or peers, to the folder of an earlier run")
	flags.StringVar(&options.Name, "name", "", "the webhook's `NAME` (default: webhook, or with --add its kind)")
	flags.StringVar(&options.StateDir, "state-dir", "", "the `DIR` for saved allows and the admin socket (default: state, under --out)")
	flags.TextVar(&options.Listen, "listen", netip.MustParseAddrPort(setup.DefaultListen), "the loopback `IP:PORT` for kube-apiserver")
	flags.TextVar(&options.Admin, "admin-listen", netip.MustParseAddrPort(setup.DefaultAdmin), "the `IP:PORT` for probes and metrics; use the node's IP to scrape it from elsewhere")
	flags.StringVar(&options.Image, "image", setup.Image(version), "the image of the static pod or sidecar")
	flags.StringVar((*string)(&options.DNSPolicy), "dns-policy", "Default", "the static pod's DNS `POLICY`: Default is the node's resolver, ClusterFirstWithHostNet the cluster's")
	flags.StringVar(&options.User, "user", setup.DefaultUser, "the user that runs the systemd service")
	flags.StringVar(&options.KubeconfigOwner, "kubeconfig-owner", "", "the `USER[:GROUP]` that kube-apiserver runs as, if it is not root")
	flags.Uint16Var(&options.WebhookPort, "webhook-port", 0, "for a sidecar, the `PORT` that the webhook's container listens on")
	flags.StringSliceVar(&options.Peers, "peer", nil, "share verdicts with the node at each `ADDRESS` (default port 9442); the list may include this one")
	flags.StringVar(&options.PeerKey, "peer-key", "", "the first node's key `FILE`; without it, a new key is made")
	flags.StringVar(&options.PeerAddress, "peer-address", "", "this node's `IP[:PORT]` for its peers (default: found from --peer)")
	flags.BoolVar(&options.Force, "force", false, "replace the files of an earlier run, keeping its CA")
	for _, err := range []error{
		cmd.MarkFlagRequired("out"), cmd.MarkFlagDirname("out"), cmd.MarkFlagDirname("state-dir"),
		completeFrom(cmd, "form", setup.StaticPod, setup.Systemd, setup.Sidecar),
		completeFrom(cmd, "kind", setup.Kinds()...),
		completeFrom(cmd, "distribution", setup.Distributions()...),
		completeFrom(cmd, "dns-policy", "Default", "ClusterFirstWithHostNet"),
	} {
		cobra.CheckErr(err)
	}
	return cmd
}

func completeFrom[T ~string](cmd *cobra.Command, flag string, values ...T) error {
	var words []string
	for _, value := range values {
		words = append(words, string(value))
	}
	return cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp))
}

// refuseUnused names a flag that would be ignored.
func refuseUnused(cmd *cobra.Command, options setup.Options) error {
	unused := map[setup.Form][]string{
		setup.StaticPod: {"user", "webhook-port"},
		setup.Systemd:   {"image", "dns-policy", "webhook-port"},
		setup.Sidecar:   {"state-dir", "listen", "admin-listen", "user", "dns-policy", "kubeconfig-owner", "distribution", "name", "peer"},
	}[options.Form]
	with := "--form " + string(options.Form)
	if options.Add {
		unused, with = []string{"form", "state-dir", "listen", "admin-listen", "image", "user", "dns-policy", "webhook-port"}, "--add, which keeps the first run's"
	}
	if i := slices.IndexFunc(unused, cmd.Flags().Changed); i >= 0 {
		return fmt.Errorf("--%s has no effect with %s", unused[i], with)
	}
	return nil
}

func runInit(cmd *cobra.Command, options setup.Options) error {
	options, err := options.Resolve()
	if err == nil {
		err = refuseUnused(cmd, options)
	}
	if err != nil {
		return usageError{err}
	}
	plan, err := setup.New(options)
	if err != nil {
		return err
	}
	if err := plan.Write(); err != nil {
		return err
	}
	if _, err := fmt.Fprint(cmd.OutOrStdout(), plan.Steps); err != nil {
		return err
	}
	if len(plan.Warnings) > 0 {
		cmd.PrintErrln()
	}
	for _, warning := range slices.Compact(plan.Warnings) {
		cmd.PrintErrln("warning:", warning)
	}
	return nil
}
