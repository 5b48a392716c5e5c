package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"runtime/debug"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/breakwater/breakwater/cmd/breakwater/internal/inject"
	"github.com/breakwater/breakwater/config/userfile"
)

func newInjectCommand() *cobra.Command {
	var options inject.Options
	var overrides string
	cmd := &cobra.Command{
		Use:   "inject --service NAME --image IMAGE",
		Short: "Add the sidecar to a webhook's manifests",
		Long: `Add the sidecar to a webhook's manifests, from standard input to standard output.

It follows the Service to the workload, the serving port and the certificate,
adds the sidecar and its ConfigMap, and leaves everything else as it was. Running
it again changes nothing. It needs no cluster, and works as a Helm post-renderer.`,
		Example: `  breakwater inject --service checker --image "$IMAGE" < webhook.yaml | kubectl apply -f -`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 1 || len(args) == 1 && args[0] != "-" {
				return errors.New("inject takes no arguments; give it the manifests on standard input, as in: < webhook.yaml")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if err := options.Validate(); err != nil {
				return usageError{err}
			}
			if term.IsTerminal(int(os.Stdin.Fd())) {
				return usageError{errors.New("inject reads manifests from standard input, as in: < webhook.yaml")}
			}
			if overrides != "" {
				if options.Overrides, err = userfile.Read(overrides, userfile.Settings); err != nil {
					return fmt.Errorf("--overrides: %w", err)
				}
			}
			return runInject(cmd, options)
		},
	}
	set := cmd.Flags()
	set.SortFlags = false
	set.StringVar(&options.Service, "service", "", "the `NAME` of the Service that kube-apiserver calls")
	set.StringVar(&options.Image, "image", "", "Breakwater's `IMAGE`")
	set.StringVar((*string)(&options.Mode), "mode", "", "the `MODE`: observe or enforce (a new sidecar observes)")
	set.StringVar(&overrides, "overrides", "", "a `FILE` of settings to lay over the sidecar's config")
	set.StringVarP(&options.Namespace, "namespace", "n", "", "the Service's `NAMESPACE`, if the manifests give none or several")
	set.StringVar(&options.Port, "port", "", "the Service's `PORT`, by name or number (default 443, or its only one)")
	set.StringVar(&options.Workload, "workload", "", "the workload's `NAME`, if the Service selects several")
	set.StringVar(&options.Container, "container", "", "the webhook container's `NAME`, if none lists the port")
	set.StringVar(&options.TLSVolume, "tls-volume", "", "the pod's `VOLUME` that holds the serving certificate")
	set.StringVar(&options.TLSSecret, "tls-secret", "", "the `SECRET` that holds it, for a webhook that mounts none")
	set.StringVar(&options.CertFile, "cert-file", "", "the certificate's `NAME` in that volume or Secret")
	set.StringVar(&options.KeyFile, "key-file", "", "the key's `NAME` there")
	set.StringVar(&options.CAFile, "ca-file", "", "the `NAME` there of a CA with which to verify the webhook on loopback")
	set.StringVar(&options.ServerName, "server-name", "", "the `NAME` that the certificate must be valid for (default SERVICE.NAMESPACE.svc)")
	set.Uint16Var(&options.ListenPort, "listen-port", 0, "the sidecar's `PORT` for reviews (default the first free one from 9440)")
	set.Uint16Var(&options.AdminPort, "admin-port", 0, "the sidecar's `PORT` for probes and metrics (default the next)")
	set.Func("requests", "the `AMOUNTS` that the sidecar requests (default cpu=100m,memory=128Mi)", options.Requests.Set)
	set.Func("limits", "the `AMOUNTS` that it is limited to (default memory=512Mi, and cpu=500m if the webhook or a quota limits CPU)", options.Limits.Set)
	set.StringSliceVar(&options.Confirmed, "confirm", nil, "a `FACT` that a refusal asked for: loopback, no-client-cert, reviews-only, port-open or not-running")
	_, _ = cmd.MarkFlagRequired("service"), cmd.MarkFlagRequired("image")
	cmd.MarkFlagsMutuallyExclusive("tls-volume", "tls-secret")
	return cmd
}

func runInject(cmd *cobra.Command, options inject.Options) error {
	manifests, err := userfile.ReadFrom(cmd.InOrStdin(), "standard input", userfile.Manifests)
	if err != nil {
		return err
	}
	debug.SetGCPercent(50) // the parsed input is up to 30 times its text, and lives to the end
	injected, notes, err := inject.Run(string(manifests), options)
	if err != nil {
		return err
	}
	for _, note := range notes {
		fmt.Fprintln(cmd.ErrOrStderr(), "note:", printable(note))
	}
	_, err = io.WriteString(cmd.OutOrStdout(), injected)
	return err
}
