package main

import (
	"io"
	"log"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/breakwater/breakwater/config"
	"github.com/breakwater/breakwater/proxy/memory"
	"github.com/breakwater/breakwater/proxy/server"
)

func newServeCommand() *cobra.Command {
	var (
		file  string
		flags config.Flags
		opts  = server.Options{Version: version}
	)
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run the proxy",
		Long: "Run the proxy, from a config file or with default settings before one webhook.\n\n" +
			"SIGHUP, or a change to any of its files, reloads. SIGTERM drains; a second one ends it at once.",
		Example: "  breakwater serve --config /etc/breakwater/proxy/breakwater.yaml\n" +
			"  breakwater serve --upstream http://127.0.0.1:5000/v1beta1",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			// Before any port opens, so that no signal finds the default handler.
			stop, reload := make(chan os.Signal, 2), make(chan os.Signal, 1)
			signal.Notify(stop, syscall.SIGTERM, syscall.SIGINT)
			signal.Notify(reload, syscall.SIGHUP)
			// A log reader that goes away must not end the process.
			signal.Ignore(syscall.SIGPIPE)
			// net/http logs stray bytes from a webhook here, and they may echo a token.
			log.SetOutput(io.Discard)
			memory.TellCollector()
			keepHeapFloor()
			go raiseStackFloor()

			opts.Load = func() (*config.Config, error) { return config.FromFlags(flags) }
			if cmd.Flags().Changed("config") {
				opts.Load = func() (*config.Config, error) { return config.Load(file) }
			}
			opts.Log, opts.Stop, opts.Reload = cmd.ErrOrStderr(), stop, reload
			return server.Run(opts)
		},
	}
	set := cmd.Flags()
	set.StringVar(&file, "config", "", "the config `file`")
	set.StringVar(&flags.Upstream, "upstream", "", "with no config file: the webhook's `URL`")
	set.StringVar(&flags.UpstreamKubeconfig, "upstream-kubeconfig", "", "with no config file: the webhook kubeconfig `file` that kube-apiserver used until now")
	set.StringVar(&flags.Listen, "listen", "", "with no config file: the `address` for reviews (default 127.0.0.1:9440)")
	set.StringVar(&flags.AdminListen, "admin-listen", "", "with no config file: the `address` for probes, metrics and status (default 127.0.0.1:9441)")
	set.BoolVar(&flags.Insecure, "insecure", false, "with no config file: allow plain HTTP off loopback, and an upstream with credentials without client certificates")
	set.BoolVar(&opts.WaitForCertificate, "wait-for-certificate", false, "while a certificate or key file is missing, empty or for another name, wait unready instead of failing")
	set.BoolVar(&opts.WaitForWebhook, "wait-for-webhook", false, "stay unready until each webhook has accepted one connection")
	cmd.MarkFlagsOneRequired("config", "upstream", "upstream-kubeconfig")
	cmd.MarkFlagsMutuallyExclusive("config", "upstream", "upstream-kubeconfig")
	for _, name := range []string{"listen", "admin-listen", "insecure"} {
		cmd.MarkFlagsMutuallyExclusive("config", name)
	}
	return cmd
}
