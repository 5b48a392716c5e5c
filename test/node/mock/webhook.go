package main

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"os"
	"time"

	"github.com/breakwater/breakwater/test/internal/certs"
	"github.com/breakwater/breakwater/test/internal/fakehook"
)

// outageFile is on disk, so that an outage outlasts a reboot.
const outageFile = "/var/lib/webhook-outage"

// serveWebhook stops dead when told to, so that a pod which stops it too early fails reviews.
// With --drain it first serves for that long, and asks each caller to connect afresh.
func serveWebhook(ctx context.Context, args []string) error {
	flags := flag.NewFlagSet("webhook", flag.ExitOnError)
	address := flags.String("listen", ":8443", "address to listen on")
	certFile := flags.String("tls-cert-file", "", "serving certificate")
	keyFile := flags.String("tls-key-file", "", "its key")
	drain := flags.Duration("drain", 0, "how long to serve after SIGTERM")
	if err := flags.Parse(args); err != nil {
		return err
	}
	cert, certErr := os.ReadFile(*certFile)
	key, keyErr := os.ReadFile(*keyFile)
	if err := errors.Join(certErr, keyErr); err != nil {
		return err
	}
	hook, err := fakehook.Listen(fakehook.Options{Address: *address, Cert: &certs.Pair{CertPEM: cert, KeyPEM: key}}, answer)
	if err != nil {
		return err
	}
	defer hook.Close()
	<-ctx.Done()
	hook.Set(func(call fakehook.Call) fakehook.Reply { return answer(call).WithHeader("Connection", "close") })
	time.Sleep(*drain)
	return nil
}

// answer allows the token good-NAME, and admits any object but one named "forbidden".
// In an outage it answers nothing.
func answer(call fakehook.Call) fakehook.Reply {
	if _, err := os.Stat(outageFile); err == nil {
		return fakehook.Hung(call)
	}
	if call.Kind == "AdmissionReview" {
		return call.Admit(!bytes.Contains(call.Body, []byte(`"name":"forbidden"`)))
	}
	return fakehook.Healthy(call)
}
