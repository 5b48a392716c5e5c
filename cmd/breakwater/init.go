package main

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/spf13/cobra"

	"github.com/breakwater/breakwater/cmd/breakwater/internal/rollout"
)

func newInitCommand() *cobra.Command {
	var options rollout.Options
	cmd := &cobra.Command{
		Use:   "init --from-kubeconfig FILE --out DIR",
		Short: "Write everything a rollout needs, from today's webhook kubeconfig",
		Long: `Write a config in observe mode, a private CA with serving and client
certificates, a new kubeconfig for kube-apiserver, and a manifest. Then print
the next steps and the way back. It starts nothing and contacts nothing.

Run it as root on each control-plane node: the files are used where they are
written. For a sidecar, run it anywhere; it writes a kustomize component.`,
		Example: `  breakwater init --from-kubeconfig /etc/kubernetes/authn-webhook.yaml \
    --out /etc/breakwater --state-dir /var/lib/breakwater`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              func(cmd *cobra.Command, _ []string) error { return runInit(cmd, options) },
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&options.Kubeconfig, "from-kubeconfig", "", "the webhook kubeconfig `FILE` that kube-apiserver uses today")
	flags.StringVar(&options.Dir, "out", "", "the `DIR` to write to")
	flags.StringVar((*string)(&options.Form), "form", string(rollout.StaticPod), "static-pod, systemd or sidecar")
	flags.StringVar(&options.StateDir, "state-dir", "", "the `DIR` for saved allows and the admin socket (default: state, under --out)")
	flags.TextVar(&options.Listen, "listen", netip.MustParseAddrPort(rollout.DefaultListen), "the loopback `IP:PORT` for kube-apiserver")
	flags.TextVar(&options.Admin, "admin-listen", netip.MustParseAddrPort(rollout.DefaultAdmin), "the `IP:PORT` for probes and metrics; use the node's IP to scrape it from elsewhere")
	flags.StringVar(&options.Image, "image", rollout.Image(version), "the image of the static pod or sidecar")
	flags.StringVar(&options.User, "user", rollout.DefaultUser, "the user that runs the systemd service")
	flags.Uint16Var(&options.WebhookPort, "webhook-port", 0, "for a sidecar, the `PORT` that the webhook's container listens on")
	flags.BoolVar(&options.Force, "force", false, "replace the files of an earlier run, keeping its CA")
	forms := []string{string(rollout.StaticPod), string(rollout.Systemd), string(rollout.Sidecar)}
	for _, err := range []error{
		cmd.MarkFlagRequired("from-kubeconfig"), cmd.MarkFlagRequired("out"),
		cmd.MarkFlagDirname("out"), cmd.MarkFlagDirname("state-dir"),
		cmd.RegisterFlagCompletionFunc("form", cobra.FixedCompletions(forms, cobra.ShellCompDirectiveNoFileComp)),
	} {
		cobra.CheckErr(err)
	}
	return cmd
}

func runInit(cmd *cobra.Command, options rollout.Options) error {
	options, err := options.Resolve()
	if err != nil {
		return usageError{err}
	}
	for _, flag := range []struct {
		name   string
		unused []rollout.Form
	}{
		{"state-dir", []rollout.Form{rollout.Sidecar}},
		{"listen", []rollout.Form{rollout.Sidecar}},
		{"admin-listen", []rollout.Form{rollout.Sidecar}},
		{"image", []rollout.Form{rollout.Systemd}},
		{"user", []rollout.Form{rollout.StaticPod, rollout.Sidecar}},
		{"webhook-port", []rollout.Form{rollout.StaticPod, rollout.Systemd}},
	} {
		if cmd.Flags().Changed(flag.name) && slices.Contains(flag.unused, options.Form) {
			return usageError{fmt.Errorf("--%s has no effect with --form %s", flag.name, options.Form)}
		}
	}
	plan, err := rollout.New(options)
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
	for _, warning := range plan.Warnings {
		cmd.PrintErrln("warning:", warning)
	}
	return nil
}
